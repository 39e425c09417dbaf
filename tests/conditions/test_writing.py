"""Conditions that are written from a form's words."""

import random

import pytest

from routerapp.conditions import ConditionError, Facts, compile_condition
from routerapp.conditions.writing import Check, domains_named_in, write_condition

NUMBER, TEXT = {"type": "number"}, {"type": "string"}


def holds(text, arguments):
    return compile_condition(text).holds(Facts("", "", (), "", "", "", arguments, ())) is True


@pytest.mark.parametrize(
    ("check", "schema", "values", "passes", "fails"),
    [
        (Check.AT_MOST, NUMBER, ["100"], [100, 99.5], [100.5, 101, "1", None]),
        (Check.AT_MOST, {}, ["2.5"], [2], [3]),
        (Check.ONE_OF, {"anyOf": [{"type": "integer"}, {"type": "null"}]}, ["1", "2"], [2], [3, "x"]),
        (Check.ONE_OF, {"type": "boolean"}, ["True"], [True], [False]),
        (Check.NONE_OF, TEXT, ["main"], ["dev"], ["main"]),
        (Check.NONE_OF, {"type": "array", "items": TEXT}, ["main"], [["dev"]], [["dev", "main"]]),
        (Check.HOST, TEXT, ["Docs.example"], ["https://docs.example/a"], ["https://docs.example.test/"]),
        (Check.UNDER, TEXT, ["/a", "/b"], ["/a/x", "/b"], ["/ab", "/a/../c"]),
        (Check.DOMAINS, {}, ["corp.example"], [["a@corp.example"]], [[], "", "a@corp.example, b@other.example"]),
    ],
)
def test_a_test_means_what_its_words_say(check, schema, values, passes, fails):
    text = write_condition(check, {"value": schema}, values)
    assert [each for each in (*passes, *fails) if holds(text, {"value": each})] == passes
    assert not holds(text, {})


def test_of_several_arguments_one_must_be_given_and_each_must_pass():
    text = write_condition(Check.ONE_OF, {"a": TEXT, "in": TEXT}, ["yes"])
    calls = [{"a": "yes"}, {"in": "yes"}, {"a": "yes", "in": "no"}, {}]
    assert [holds(text, arguments) for arguments in calls] == [True, True, False, False]


def test_any_name_and_value_stay_text():
    chance = random.Random(25)
    words = ['"', "\\", "'", ")", " || true", "\n", "é", "😀", "as", "if", "null", ".", "-", "x", "//"]
    for _ in range(150):
        name, value = ("".join(chance.choices(words, k=chance.randint(1, 3))) for _ in range(2))
        text = write_condition(Check.ONE_OF, {name: TEXT, "other": TEXT}, [f"v{value}"])
        assert holds(text, {name: f"v{value}"}), text
        assert not holds(text, {name: "another"}), text


@pytest.mark.parametrize(("check", "values"), [(Check.AT_MOST, ["1 || true"]), (Check.READS_ONLY, ["mysql", "sqlite"])])
def test_a_value_that_does_not_fit_is_refused(check, values):
    with pytest.raises(ConditionError):
        write_condition(check, {"value": {}}, values)


def test_domains_are_read_back():
    domains = ["a.example", "b.example"]
    assert domains_named_in(write_condition(Check.DOMAINS, {"to": {}, "cc": {}}, domains)) == domains
