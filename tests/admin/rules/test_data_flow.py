"""The template that asks before private data goes out."""

import pytest

from routerapp.catalog.decision import Scope, decide
from routerapp.catalog.rules import Occasion, Who
from routerapp.control.rules.changes import save_rule
from routerapp.store.rules import rules_of
from routerapp.store.snapshots import entry_of
from tests.admin.rules.desk import TOOLS, url_of
from tests.admin.teams import OPERATOR, REMOTE_URL, add_call, add_server, set_tools, tool

TICKS = {"untrusted": ["tickets"], "private": ["customers"], "outbound": "mail/send", "own_domains": "corp.example"}


def opened(client, tenant):
    return client.get(url_of("data_flow", tenant)).context["form"].initial


def save(client, tenant, **changes):
    form = {"version": opened(client, tenant)["version"], **TICKS, **changes}
    return client.post(url_of("data_flow", tenant), form, follow=True)


def is_held(tenant, arguments, seen=("untrusted", "sensitive")):
    server, who = entry_of(tenant.servers.get(name="mail")), Who("ivy")
    decision = decide(Scope().under(rules_of(tenant), who), server, server.all_tools["send"])
    return decision.given(who, "mail", "send", Occasion("", arguments, seen)).effect == "confirm"


def test_the_ticks_start_from_the_annotations_and_a_silent_tool_is_ticked(admin, tenant):
    start = opened(admin, tenant)
    assert (start["untrusted"], start["private"]) == (["tickets"], ["customers"])
    assert start["outbound"] == ["mail/send", "tickets/read_ticket"]
    set_tools(tenant.servers.get(name="mail"), [tool("send")])
    add_server(tenant, "unlisted", url=REMOTE_URL)
    start = opened(admin, tenant)
    assert start["untrusted"] == ["mail", "tickets", "unlisted"]
    assert start["private"] == ["customers", "mail", "unlisted"]
    assert start["outbound"] == ["mail/*", "tickets/read_ticket", "unlisted/*"]


@pytest.mark.parametrize("outbound", ["mail/send", "mail/*"])
def test_only_mail_whose_recipients_are_all_colleagues_is_left_alone(admin, tenant, outbound):
    save(admin, tenant, outbound=outbound)
    assert not is_held(tenant, {"to": "ann@corp.example", "cc": ""})
    assert not is_held(tenant, {"to": "eve@other.example"}, seen=("untrusted",))
    for arguments in (
        {"to": "eve@other.example"},
        {"to": "ann@corp.example", "cc": "eve@other.example"},
        {"to": ""},
        {},
    ):
        assert is_held(tenant, arguments), arguments


def test_a_server_that_is_added_later_has_every_tick_until_an_admin_has_seen_it(admin, tenant):
    def rules_for(name, tool=None):
        server = entry_of(tenant.servers.get(name=name))
        decision = decide(Scope().under(rules_of(tenant), Who("ivy")), server, server.all_tools.get(tool))
        return sorted(rule.name.removeprefix("data-") for rule in (*decision.rules, *decision.undecided))

    save(admin, tenant)
    version = opened(admin, tenant)["version"]
    set_tools(add_server(tenant, "chat", url=REMOTE_URL), [tool("post")])
    set_tools(tenant.servers.get(name="mail"), [*TOOLS["mail"], tool("forward")])

    assert "changed elsewhere" in save(admin, tenant, version=version).text
    assert rules_for("chat", "post") == ["outbound", "private", "untrusted"]
    assert (rules_for("mail", "forward"), rules_for("mail", "save_draft")) == (["outbound"], [])
    assert [rules_for(name) for name in ("chat", "tickets", "mail")] == [["private", "untrusted"], ["untrusted"], []]
    again = opened(admin, tenant)
    assert (again["untrusted"], again["outbound"]) == (["chat", "tickets"], ["chat/*", "mail/send", "mail/forward"])

    save(admin, tenant)
    assert rules_for("chat", "post") == rules_for("chat") == []


def test_opening_it_again_shows_and_edits_what_it_made(admin, tenant):
    save(admin, tenant, watch="on")
    outbound = tenant.rules.get(name="data-outbound")
    save_rule(OPERATOR, outbound, {"message": "Ours.", "except_tools": [*outbound.except_tools, "x"]})
    again = opened(admin, tenant)
    del again["version"]
    assert again == TICKS | {"outbound": ["mail/send"], "own_domains": ["corp.example"], "watch": True}

    without_domains = admin.post(url_of("preview_data_flow", tenant), TICKS | {"own_domains": ""})
    assert "Saving removes the rule data-mail." in without_domains.text
    save(admin, tenant, own_domains="")
    assert [rule.name for rule in tenant.rules.all()] == ["data-outbound", "data-private", "data-untrusted"]
    assert is_held(tenant, {"to": "ann@corp.example"})
    spared = ["x", "customers/*", "mail/save_draft", "tickets/*"]
    assert tenant.rules.values_list("message", "except_tools").get(name="data-outbound") == ("Ours.", spared)

    save(admin, tenant, untrusted=[], private=[], outbound="")
    assert not tenant.rules.exists()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"private": []}, "Tick at least one"), ({"own_domains": "https://corp.example"}, "Give the name alone")],
)
def test_what_would_not_work_is_refused(admin, tenant, changes, reason):
    assert reason in save(admin, tenant, **changes).text
    assert not tenant.rules.exists()


def test_a_second_tab_is_told_of_the_first_ones_change(admin, tenant):
    version = opened(admin, tenant)["version"]
    save(admin, tenant)
    refused = save(admin, tenant, version=version, untrusted=["mail"])
    assert "changed elsewhere" in refused.text
    assert opened(admin, tenant)["untrusted"] == ["tickets"]
    save(admin, tenant, version=refused.context["form"]["version"].value(), untrusted=["mail"])
    assert opened(admin, tenant)["untrusted"] == ["mail"]


def test_the_replay_counts_only_the_calls_that_would_be_held(admin, ours, tenant):
    outside, inside = {"to": "eve@other.example"}, {"to": "ann@corp.example"}
    calls = [("mail", "send", outside), ("tickets", "read_ticket", {}), ("customers", "query", {})]
    calls += [("mail", "send", inside), ("mail", "send", outside)]
    rows = [add_call(tenant, server, name, ours.key.name, arguments=arguments) for server, name, arguments in calls]
    replay = admin.post(url_of("preview_data_flow", tenant), TICKS).context["replay"]
    assert (replay.checked, [example.id for example in replay.examples]) == (5, [rows[-1].pk])
    assert not tenant.rules.exists()
