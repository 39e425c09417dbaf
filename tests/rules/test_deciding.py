"""What the decision makes of rules, with no gateway."""

import pytest

from routerapp.catalog.decision import Scope, decide
from routerapp.catalog.listing import Listing
from routerapp.catalog.rules import Effect, Occasion, Rule, Who
from routerapp.catalog.tools import ServerEntry

LISTING = Listing([{"name": "query", "annotations": {"readOnlyHint": True}}, {"name": "drop"}])
PROD = ServerEntry(name="prod", prefix="prod", listing=LISTING)
ANN = Who("ann", "laptop", groups=("interns", "sre"), provider_groups=("interns",))


def rule(effect="deny", **settings):
    return Rule(name=effect, effect=Effect(effect), **settings)


def before_a_call(*rules, tool="drop", who=ANN, server=PROD):
    return decide(Scope().under(rules, who), server, tool and server.all_tools[tool])


def of_a_call(*rules, who=ANN, **arguments):
    return before_a_call(*rules, who=who).given(who, "prod", "drop", Occasion("tests", arguments))


def test_a_tool_is_hidden_only_if_it_is_denied_whatever_its_arguments():
    assert before_a_call(rule(writes=True)).is_hidden
    assert before_a_call(rule(when='user == "ann" && tool == "drop"')).is_hidden
    assert not before_a_call(rule(writes=True), tool="query").is_hidden
    assert not before_a_call(rule(when="args.force")).is_hidden
    assert not before_a_call(rule(watch=True)).is_hidden


def test_only_a_rule_that_names_no_tools_covers_the_whole_server():
    assert before_a_call(rule(servers=("prod",)), tool=None).is_hidden
    for narrower in ({"writes": True}, {"tools": ("*",)}, {"except_tools": ("x",)}, {"unless": 'tool == "query"'}):
        assert not before_a_call(rule(servers=("prod",), **narrower), tool=None).is_hidden


@pytest.mark.parametrize("effect", ["redact", "label"])
def test_sparing_a_tool_or_another_server_leaves_resources_redacted_and_labelled(effect):
    effects = [before_a_call(rule(effect, except_tools=(glob,)), tool=None).effect for glob in ("x", "dev/*", "prod/*")]
    assert effects == [effect, effect, None]


@pytest.mark.parametrize("setting", ["when", "unless"])
def test_a_condition_that_fails_counts_against_the_call_and_says_so(setting):
    decision = of_a_call(rule(message="No.", **{setting: "args.absent > 1"}))

    assert decision.effect == "deny"
    assert decision.explain(Effect.DENY).startswith("Rule deny: No. Its condition cannot be checked")


@pytest.mark.parametrize("client", ["Visual Studio Code", "Visual Studio Code 1.99.0-insider", "Visual Studio Code v2"])
def test_a_condition_sees_the_clients_name_without_its_version(client):
    assert rule(when='client == "Visual Studio Code"').holds(ANN, "prod", "drop", Occasion(client, {}))


def test_many_quick_conditions_together_are_not_quick():
    searching = rule(when='args.text.contains("a")')
    assert [before_a_call(*[searching] * count).is_quick for count in (10, 1000)] == [True, False]


def test_the_strongest_effect_wins_in_any_order_and_a_service_key_cannot_confirm():
    rules = [rule("confirm"), rule("approve", when="args.n > 1"), rule("deny", when="args.n > 2")]
    for ordered in (rules, rules[::-1]):
        assert [of_a_call(*ordered, n=n).effect_for(ANN) for n in (1, 2, 3)] == ["confirm", "approve", "deny"]
    assert of_a_call(rule("confirm")).effect_for(Who(key="ci")) == "approve"


def test_nothing_that_a_tenants_admin_sets_lifts_a_rule_for_all_tenants():
    assert not before_a_call(rule(unless_groups=("sre",))).is_hidden
    assert before_a_call(rule(unless_groups=("sre",), all_tenants=True)).is_hidden
    assert before_a_call(rule(unless='"sre" in groups', all_tenants=True)).is_hidden
    assert before_a_call(rule(groups=("interns",), all_tenants=True), who=Who(keeper_groups=("interns",))).is_hidden

    disguised = ServerEntry(name="x", prefix="x", listing=LISTING, library_name="prod", read_only_tools=("*",))
    for settings in ({"writes": True}, {"servers": ("prod",)}, {"tools": ("prod/drop",)}):
        assert before_a_call(rule(all_tenants=True, **settings), server=disguised).is_hidden
