import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from routerapp.catalog.names import exposed_names, nearest
from routerapp.core.text import first_sentence
from tests.catalog.builders import seeded


@seeded
@given(st.lists(st.text("a_. é\ud800", max_size=3) | st.text("ab", min_size=47, max_size=70), max_size=12))
def test_everyone_gets_a_safe_name_of_their_own(wanted):
    table = exposed_names({str(number): name for number, name in enumerate(wanted)}, reserved=["a"])
    assert len(table) == len(wanted)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name) and name != "a" for name in table)


def test_a_shortened_name_does_not_depend_on_its_neighbours():
    [alone] = exposed_names({"key": "x" * 70})
    assert exposed_names({"other": "x" * 71, "key": "x" * 70})[alone] == "key"


def test_a_name_never_passes_to_a_newcomer():
    assert "a_b_c" not in exposed_names({("a", "b_c"): "a_b_c", ("a_b", "c"): "a_b_c"})


def test_a_tool_cannot_take_anothers_suffixed_name():
    [suffixed] = exposed_names({"long": "x" * 70})
    assert sorted(exposed_names({"long": "x" * 70, "copy": suffixed}).values()) == ["copy", "long"]


@pytest.mark.parametrize("wrong", ["creat_isue", "createIssue", "CREATE-ISSUE"])
def test_the_nearest_name_comes_first_among_thousands(wrong):
    known = [*(f"create_thing_{number}" for number in range(3000)), "create_issue_comment", "create_issue"]
    assert nearest(wrong, known)[0] == "create_issue"


def test_nothing_is_near_an_unrelated_name():
    assert nearest("zzzz", ["create_issue"]) == []


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("Read a file. Then more.", "Read a file."),
        ("\n  Read v1.2 files, e.g. notes.txt. More.", "Read v1.2 files, e.g. notes.txt."),
        ("Read a file that is\n    wrapped. More.", "Read a file that is wrapped."),
        ("List users\nErrors: 400", "List users"),
        ("读取文件。然后", "读取文件。"),
        ("x" * 500, "x" * 199 + "…"),
    ],
)
def test_the_first_sentence_is_one_short_line(text, sentence):
    assert first_sentence(text) == sentence
