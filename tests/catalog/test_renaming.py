import random

import pytest

from routerapp.catalog.filters import check_pattern, matching_pattern
from routerapp.catalog.renaming import MeaningChangesError, Rename

UP_TO_DOWN = Rename("up", "down", {"up": ["big", "small"]})


@pytest.mark.parametrize(
    ("patterns", "renamed"),
    [
        (["up/big", "other/up", "up*"], ["down/big", "other/up", "up*"]),
        (["{up,x}/*"], ["{down,x}/*"]),
        (["up/{up,b}"], ["down/{up,b}"]),
        (["u?/big"], ["u?/big", "down/big"]),
        (["u*/big"], ["u*/big", "down/*/big", "down/big"]),
        (["*/big", "upper/*"], ["*/big", "upper/*"]),
        (["up/*", "down/big"], ["down/*", "down/big"]),
    ],
)
def test_rules_follow_the_server(patterns, renamed):
    assert UP_TO_DOWN.of_patterns(patterns) == renamed


@pytest.mark.parametrize("pattern", ["down/big", "d*/*", "{up/a,down/b}"])
def test_a_rule_that_would_start_to_match_is_refused(pattern):
    with pytest.raises(MeaningChangesError, match="would start to match"):
        UP_TO_DOWN.of_patterns([pattern])


def test_a_rule_that_is_also_a_tools_own_name_stays():
    assert Rename("up", "down", {"x": ["up/big"]}).of_patterns(["up/big"]) == ["up/big", "down/big"]


def test_groups_follow_unless_a_tool_would_change_its_group():
    assert UP_TO_DOWN.of_groups({"a": ["up/big", "up/odd(|"]}) == {"a": ["down/big", "down/odd(|"]}
    with pytest.raises(MeaningChangesError, match="another group"):
        UP_TO_DOWN.of_groups({"a": ["b*"], "b": ["u?/big"]})


def test_any_rules_match_the_same_tools_after_a_rename_or_it_is_refused():
    chance = random.Random(13)
    servers, unlisted = ["up", "u", "upx", "down", "x"], ["big", "b", "up", "*", "down", "a/big"]
    starts = [*servers, "*", "u*", "*p", "d*", "?p", "[ud]*", "[!u]*", "{up,x}", "{u,d}{p,own}", "u\\p", "**"]
    ends = ["/big", "/*", "/b*", "/{big,up}", "/?", "/\\*", "*", "?big", "", "/[a-c]ig"]

    def glob():
        return chance.choice(starts) + chance.choice(ends)

    rewritten = 0
    for _ in range(1500):
        patterns = [chance.choice([glob(), glob(), f"{{{glob()},{chance.choice(servers)}/b}}"]) for _ in range(2)]
        old, new = chance.sample(servers, 2)
        listed = {server: chance.choice([[], [], [], ["up/big"]]) for server in servers if server != new}
        try:
            renamed = Rename(old, new, listed).of_patterns(patterns)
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
