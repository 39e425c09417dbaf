"""Judging rules together gives what judging each alone does."""

import random

import pytest

from routerapp.catalog.decision import Decision
from routerapp.catalog.rules import Effect, Occasion, Rule, Who
from routerapp.catalog.sieve import Sieve

ANN = Who(user="ann", groups=("staff",))
CONDITIONS = [
    *("", "", "args.a", "args.a == 1", "args.b > 1", "size(args.a) > 3", "has(args.b)", "!has(args.a)"),
    *('args.a.contains("x") // a comment', 'args.a == "x" || args.b == 2', "args.a == user ? args.b : false"),
    *('"staff" in groups && args.b == 2', 'under(args.a, "/x")', 'client == "cursor" && args.b == 2', "size(args) > 1"),
]
VALUES = [1, 2, True, False, None, "x", "y", "ann", "/x/y", "2", '["x"]', ["x"], {"x": 1}, 2**70]


def rule(number, when, unless=""):
    return Rule(name=f"rule-{number}", effect=Effect.DENY, when=when, unless=unless)


@pytest.mark.parametrize("seed", range(3))
def test_each_rule_gets_the_verdict_that_it_would_get_alone(seed):
    chance, set_aside = random.Random(seed), 0
    for _ in range(100):
        rules = tuple(rule(number, *chance.sample(CONDITIONS, 2)) for number in range(chance.randint(2, 4)))
        decision, sieve = Decision(undecided=rules), Sieve(rules)
        for _ in range(20):
            arguments = {name: chance.choice(VALUES) for name in "ab" if chance.random() < 0.9}
            masked = frozenset(name for name in arguments if chance.random() < 0.1)
            call = ANN, "db", "query", Occasion("cursor 1.0", arguments if chance.random() < 0.95 else None, (), masked)

            given = decision.given(*call)

            assert given.rules == tuple(each for each in rules if each.holds(*call) is not False)
            assert given.failed == tuple(each for each in rules if each.holds(*call) is None)
            set_aside += sieve.may_apply(*call) != rules
    assert set_aside > 20


def test_a_masked_argument_does_not_hide_another_that_a_condition_fails_on():
    conditions = ("has(args.token)", 'args.token == "x"', "args.n > 5")
    rules = tuple(rule(number, f'user == "bob" && {each}') for number, each in enumerate(conditions))
    call = ANN, "db", "query", Occasion("", {"token": "***", "n": 2**70}, (), frozenset({"token"}))

    assert [each.holds(*call) for each in rules] == [False, False, None]
    assert Decision(undecided=rules).given(*call).failed == rules[2:]


def test_conditions_that_are_too_long_together_are_judged_alone():
    rules = tuple(rule(number, f'args.a == "{str(number) * 3000}" || args.a == {number}') for number in range(2))

    assert Decision(undecided=rules).given(ANN, "db", "query", Occasion("", {"a": 1})).rules == rules[1:]
