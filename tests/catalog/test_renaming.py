import random

import pytest

from routerapp.catalog.filters import check_pattern, matching_pattern
from routerapp.catalog.renaming import MeaningChangesError, Rename

UP_TO_DOWN = Rename("up", "down", {"up": ["big", "small"]})


@pytest.mark.parametrize(
    ("pattern", "renamed"),
    [
        ("up/big", "down/big"),
        ("up/{up,b*}", "down/{up,b*}"),
        ("up/odd(|", "down/odd(|"),
        *((same, same) for same in ("other/up", "up*", "*/big", "upper/*", "{up,down}/big")),
    ],
)
def test_a_literal_name_follows_the_server_and_other_rules_stay(pattern, renamed):
    assert UP_TO_DOWN.of_pattern(pattern) == renamed


@pytest.mark.parametrize(
    ("pattern", "change"),
    [
        *((each, "would start to match") for each in ("down/big", "d*/*", "{x/a,down/b}")),
        *((each, "would no longer match") for each in ("{up,x}/*", "u?/unlisted")),
    ],
)
def test_a_rule_whose_meaning_would_change_is_refused(pattern, change):
    with pytest.raises(MeaningChangesError, match=change):
        UP_TO_DOWN.of_pattern(pattern)


def test_a_rule_that_is_also_a_tools_own_name_is_refused():
    with pytest.raises(MeaningChangesError, match="the tool up/big of x"):
        Rename("up", "down", {"x": ["up/big"]}).of_pattern("up/big")


def test_any_rules_match_the_same_tools_after_a_rename_or_it_is_refused():
    chance = random.Random(13)
    servers, unlisted = ["up", "u", "upx", "down", "x"], ["big", "b", "up", "*", "down", "a/big"]
    starts = [*servers, "*", "u*", "*p", "d*", "?p", "[ud]*", "[!u]*", "{up,x}", "{u,d}{p,own}", "u\\p", "**"]
    ends = ["/big", "/*", "/b*", "/{big,up}", "/?", "/\\*", "*", "?big", "", "/[a-c]ig"]

    def glob():
        return chance.choice(starts) + chance.choice(ends)

    rewritten = 0
    for _ in range(1500):
        old, new = chance.sample(servers, 2)
        patterns = [chance.choice([glob(), glob(), f"{{{glob()},{chance.choice(servers)}/b}}"])]
        patterns += [chance.choice([old, old, *starts[:2]]) + chance.choice(ends)]
        listed = {server: chance.choice([[], [], [], ["up/big"]]) for server in servers if server != new}
        try:
            renamed = [Rename(old, new, listed).of_pattern(pattern) for pattern in patterns]
        except MeaningChangesError:
            continue
        rewritten += renamed != patterns
        for pattern in renamed:
            check_pattern(pattern)
        for server, names in listed.items():
            for tool in (*names, *unlisted):
                after = matching_pattern(renamed, tool, new if server == old else server)
                assert bool(after) == bool(matching_pattern(patterns, tool, server)), (patterns, old, new, server, tool)
    assert rewritten > 200
