"""Each person's calls reach a personal server as that person, and as nobody else."""

import json

import pytest

from tests.e2e.personal.team import Team, open_desk, whoami
from tests.e2e.personal.upstream import Provider, Upstream
from tests.harness.client import RpcError
from tests.harness.people import PASSWORD, App, Browser
from tests.harness.waiting import eventually
from tests.servers.launch import environment_of, is_running, stdio_command, text_of

both_kinds = pytest.mark.parametrize("kind", ["oauth", "pasted"])
OPENS_LINKS = {"capabilities": {"elicitation": {"url": {}}}}
NOTES = "toolcrib://crm/notes://ann"
REQUESTS = {
    "tools/call": {"name": "invoke_tool", "arguments": {"server": "crm", "tool": "whoami"}},
    "prompts/get": {"name": "crm_greet"},
    "resources/read": {"uri": NOTES},
    "completion/complete": {"ref": {"type": "ref/resource", "uri": NOTES}, "argument": {"name": "a", "value": ""}},
    "resources/subscribe": {"uri": NOTES},
}


@pytest.fixture(scope="module")
def desk(gateway):
    return open_desk(gateway.installation)


@pytest.fixture
def kind():
    return "pasted"


@pytest.fixture
def bare(tenant, desk, kind):
    """Ann and Bob, and no server yet."""
    with Provider() as provider, Upstream(provider) as upstream:
        team = Team(tenant, desk, upstream, kind)
        team.join("ann", "bob")
        yield team


@pytest.fixture
def team(bare):
    """Ann has connected, and her test took the sample."""
    bare.add_server()
    bare.connect("ann")
    bare.do("take_sample", "ann")
    return bare


def link(team):
    return f"/me/accounts/{team.tenant.slug}/crm/"


def said(client, method, params=None):
    try:
        return json.dumps(client.request(method, params))
    except RpcError as error:
        return error.message


@both_kinds
def test_the_first_call_gives_the_link_and_works_as_soon_as_the_person_has_connected(team, era):
    bob = team.client("bob", era)
    assert "whoami" in json.dumps(bob.tools())

    refusal = bob.invoke("whoami", server="crm")
    team.connect("bob")

    assert whoami(bob) == "bob"
    assert refusal["isError"]
    assert link(team) in text_of(refusal)
    assert "repeat the call" in text_of(refusal)
    assert [(row["user"], row["status"]) for row in team.tenant.audit()] == [("bob", "ok"), ("bob", "needs_account")]


def test_a_handshake_client_that_opens_links_gets_a_url_elicitation(team):
    with pytest.raises(RpcError) as raised:
        whoami(team.client("bob", "handshake", **OPENS_LINKS))

    (question,) = raised.value.data["elicitations"]
    assert (raised.value.code, question["mode"]) == (-32042, "url")
    assert question["url"].endswith(link(team))
    assert question["url"] in raised.value.message


def test_a_stateless_client_that_opens_links_is_asked_once(team):
    bob = team.client("bob", answers={"elicitation/create": {"action": "accept"}}, **OPENS_LINKS)
    assert link(team) in whoami(bob)
    assert [question["params"]["url"].endswith(link(team)) for question in bob.asked] == [True]

    bob.answers["elicitation/create"] = lambda _: team.connect("bob") or {"action": "accept"}
    assert whoami(bob) == "bob"


@pytest.mark.parametrize("view", ["flat", "groups"])
def test_with_nothing_to_list_there_is_a_connect_tool_until_the_person_connects(bare, view):
    bare.add_server()
    bare.tenant.set("--view", view)
    bob = bare.client("bob", "handshake")

    assert [tool["name"] for tool in bob.tools()] == ["crm_connect"]
    assert link(bare) in text_of(bob.call("crm_connect"))
    assert (bare.tenant.client().tools(), bare.upstream.senders) == ([], [])
    with bob.listening() as heard:
        bare.connect("bob")
        assert "is connected" in text_of(bob.call("crm_connect"))
        assert next(heard)["method"] == "notifications/tools/list_changed"
    assert "whoami" in json.dumps(bob.tools())


def test_with_nothing_to_list_the_router_gives_the_link(bare):
    bare.add_server()
    bob = bare.client("bob")

    assert "not connected" in json.dumps(bob.tools())
    assert link(bare) in text_of(bob.call("get_tool_schema", {"server": "crm"}))
    assert link(bare) in whoami(bob)
    bare.connect("bob")
    assert whoami(bob) == "bob"


def test_people_whose_listings_differ_see_their_own_in_every_view_and_in_search(team):
    team.connect("bob")
    people = [(team.client("ann"), "diary_ann", "diary_bob"), (team.client("bob"), "diary_bob", "diary_ann")]
    for client, own, other in people:
        found = text_of(client.call("get_tool_schema", {"query": "journal"}))
        assert (own in found, other in found) == (True, False)
        assert "Unknown tool" in text_of(client.invoke(other, server="crm"))

    for view in ("router", "groups", "flat"):
        team.tenant.set("--view", view)
        for client, own, other in people:
            listed = json.dumps(client.tools())
            assert (own in listed, other in listed) == (True, False), view


@both_kinds
def test_nobody_borrows_an_account_by_any_method(team):
    ann = team.client("ann", "handshake")
    for method, params in REQUESTS.items():
        assert said(ann, method, params) == "{}" or '"ann"' in said(ann, method, params), method
    team.upstream.senders.clear()

    for key, advice in ((team.keys["bob"], link(team)), (team.tenant.key, "is personal")):
        client = team.tenant.client("handshake", key)
        for method, params in REQUESTS.items():
            assert (advice if method != "prompts/get" else "Unknown prompt") in said(client, method, params), method
        assert [client.request(f"{name}/list")[name] for name in ("prompts", "resources")] == [[], []]
        assert "Hello" not in text_of(client.call("get_tool_schema", {"server": "crm"}))
        stateless = team.tenant.client(key=key)
        listen = stateless.message("subscriptions/listen", {"notifications": {"resourceSubscriptions": [NOTES]}})
        with stateless.stream(listen) as messages:
            assert next(messages)["params"]["notifications"] == {}
    local = team.tenant.installation.attempt("-t", team.tenant.slug, "call", "crm", "whoami")

    assert "is personal" in local.stdout + local.stderr
    assert link(team) in text_of(team.do("try_tool", "bob"))
    assert team.upstream.senders == []


@pytest.mark.parametrize("kind", ["oauth"])
def test_the_tenants_header_is_not_sent_for_a_person_who_has_no_token(bare):
    bare.add_server("--header", f"Authorization: Bearer {bare.provider.paste('the tenant')}")
    bare.connect("bob")
    bare.provider.end_sign_in("bob")

    assert link(bare) in whoami(bare.client("bob"))
    assert set(bare.upstream.senders) == {None}


def test_a_persons_key_app_and_try_page_share_their_account(team):
    team.tenant.set("--oauth")
    team.tenant.installation.cli("user", "set", "ann", "--password-stdin", input=PASSWORD)
    with Browser(team.tenant.gateway.url) as browser:
        browser.log_in("ann")
        app = App(browser, team.tenant.url)

    callers = team.client("ann"), team.tenant.client(key=app.token)
    assert [*map(whoami, callers), text_of(team.do("try_tool", "ann"))] == ["ann"] * 3


@both_kinds
def test_one_expired_sign_in_gives_that_person_the_link_and_changes_nothing_else(team):
    team.connect("bob")
    ann, bob = team.client("ann"), team.client("bob")
    assert (whoami(ann), whoami(bob)) == ("ann", "bob")
    tools, revision = ann.tools(), team.do("revisions")[0]

    team.provider.end_sign_in("bob")

    assert link(team) in whoami(bob)
    eventually(lambda: "needs_account" in team.do("stored_text"))
    assert (whoami(ann), ann.tools()) == ("ann", tools)
    team.connect("bob")
    assert whoami(bob) == "bob"
    team.do("disconnect", "bob")
    eventually(lambda: link(team) in whoami(bob))
    assert team.do("revisions")[0] == revision


def test_a_rejected_account_that_is_connected_again_works_at_once(team):
    ann = team.client("ann")
    for _ in range(5):
        assert whoami(ann) == "ann"
        team.provider.end_sign_in("ann")
        assert link(team) in whoami(ann)
        team.connect("ann")
    assert whoami(ann) == "ann"


def test_a_call_that_needs_an_account_asks_for_no_approval_and_uses_none_up(team):
    team.tenant.change("set", "crm", "--approval-tools", "whoami")
    bob = team.client("bob")
    assert link(team) in whoami(bob)
    assert team.tenant.json("approvals", "list") == []

    team.connect("bob")
    whoami(bob)
    (approval,) = team.tenant.json("approvals", "list")
    team.tenant.cli("approvals", "approve", approval["id"])
    team.provider.end_sign_in("bob")
    assert link(team) in whoami(bob)
    team.connect("bob")

    assert whoami(bob) == "bob"


@pytest.mark.parametrize("kind", ["oauth"])
def test_interleaved_calls_keep_their_identity_and_each_refresh_happens_once(team):
    team.join("cy")
    team.connect("bob", "cy")
    workers = [team.tenant.gateway, team.tenant.installation.serve()]

    answers = team.interleave(workers, 4)
    for seed in (1, 2):
        team.provider.end_access_tokens()
        answers += team.interleave(workers, 6, seed)
    workers[1].stop()

    assert [pair for pair in answers if pair[0] != pair[1]] == []
    assert list(team.provider.refreshes.values()) == [1] * 6
    assert len(team.provider.sent_to("register")) == 1


def test_a_pasted_value_is_stored_encrypted_and_masked(team):
    (token,) = team.provider.owners

    with pytest.raises(RpcError, match="may not do that") as raised:
        team.client("ann").invoke("complain", {"note": token}, server="crm")

    assert token not in raised.value.message + json.dumps(team.tenant.audit()) + team.tenant.gateway.log
    assert token.encode() not in team.tenant.installation.stored_bytes()


def test_a_stdio_server_runs_a_process_for_each_person_until_they_disconnect(bare):
    bare.tenant.cli("add", "crm", "-e", "KEY=${personal:TOKEN}", "--", *stdio_command())
    values = {"ann": "${HOME} from ann", "bob": "$(id) of bob"}
    for name, value in values.items():
        bare.do("paste", name, value)
    clients = {name: bare.client(name) for name in values}

    seen = {name: environment_of(each, "crm")["KEY"] for name, each in clients.items()}
    pids = {name: text_of(each.invoke("pid", server="crm")) for name, each in clients.items()}
    bare.do("disconnect", "bob")

    assert seen == values
    eventually(lambda: not is_running(pids["bob"]))
    assert is_running(pids["ann"])

    crash = text_of(clients["ann"].invoke("crash", {"stderr": f"bad key {values['ann']}"}, server="crm"))
    stored = eventually(lambda: "bad key" in (text := bare.do("stored_text")) and text)
    assert "from ann" not in crash + stored + bare.tenant.gateway.log + json.dumps(bare.tenant.audit())
