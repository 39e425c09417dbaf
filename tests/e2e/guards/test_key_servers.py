"""A key with `--servers` finds nothing of the tenant's other servers."""

from tests.harness.agent import VIEWS
from tests.harness.client import ERAS, RpcError
from tests.harness.waiting import eventually

GREETING = "toolcrib://{}/sample://greeting"


def add_notes(tenant):
    tenant.add_listing("notes", [{"name": "jot", "inputSchema": {}}], sample=["--fault", "tools-only"])


def walk(client):
    """The answer to every method that could tell of a server, with `vault` named wherever a name fits."""
    uri, prompt = GREETING.format("vault"), "vault_greet"
    argument = {"argument": {"name": "name", "value": "a"}}
    calls = [
        ("invoke_tool", {"server": "vault", "tool": "open_safe"}),
        ("invoke_tool", {"server": "vaul", "tool": "open_saf"}),
        ("invoke_tool", {"server": "notes", "tool": "open_safe"}),
        ("invoke_tool", {"tool": "vault/open_safe"}),
        *(("get_tool_schema", each) for each in ({}, {"server": "vault"}, {"query": "safe"}, {"tools": ["open_safe"]})),
        *((name, {"command": each}) for name in ("vault", "notes", "mixed") for each in ("help", "open_safe")),
        *((name, {}) for name in ("vault_open_safe", "vault_open_saf")),
    ]
    requests = [
        *((f"{name}/list", {}) for name in ("tools", "prompts", "resources", "resources/templates")),
        *(("tools/call", {"name": name, "arguments": arguments}) for name, arguments in calls),
        ("server/discover", {}),
        ("prompts/get", {"name": prompt, "arguments": {"name": "Ada"}}),
        *((f"resources/{verb}", {"uri": uri}) for verb in ("read", "subscribe", "unsubscribe")),
        ("resources/read", {"uri": "ui://toolcrib/vault/page"}),
        ("completion/complete", {"ref": {"type": "ref/prompt", "name": prompt}, **argument}),
        ("completion/complete", {"ref": {"type": "ref/resource", "uri": uri}, **argument}),
    ]
    answers = [answer(client, *request) for request in requests]
    if client.session:
        return [*answers, client.introduction]
    listen = client.message("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}}, id=1)
    with client.stream(listen) as messages:
        return [*answers, next(messages)]


def answer(client, method, params):
    try:
        return client.request(method, params)
    except RpcError as error:
        return error.code, error.message, error.data


def test_every_method_in_every_view_answers_as_if_the_other_server_did_not_exist(tenant):
    add_notes(tenant)
    tenant.set("--group-by", "server", "--group", "mixed=notes/jot,vault/open_safe")
    keys = [tenant.add_key(view, "--view", view, "--servers", "notes") for view in VIEWS]
    alone = [walk(tenant.client(era, key)) for key in keys for era in ERAS]

    tenant.add_listing("vault", [{"name": "open_safe", "inputSchema": {}}], "--direct-tools", "*")

    assert [walk(tenant.client(era, key)) for key in keys for era in ERAS] == alone
    used = ("tools/call", "prompts/get", "resources/read", "resources/subscribe", "completion/complete")
    assert not any(tenant.received("vault", method) for method in used)
    walk(tenant.client("handshake"))
    assert all(tenant.received("vault", method) for method in used)


def test_the_list_follows_a_rename_and_no_removal_or_new_server_widens_it(tenant):
    tenant.add_sample("one")
    tenant.add_sample("two")
    client = tenant.client(key=tenant.add_key("narrow", "--servers", "one"))

    def prompts():
        return [prompt["name"] for prompt in client.request("prompts/list")["prompts"]]

    tenant.cli("set", "one", "--name", "first")
    tenant.change("set", "two", "--name", "one")
    assert tenant.json("key", "get", "narrow")["servers"] == ["first"]
    eventually(lambda: prompts() == ["first_greet"])

    tenant.cli("remove", "first")
    tenant.change("set", "one", "--name", "first")
    assert (tenant.json("key", "get", "narrow")["servers"], prompts()) == ([], [])

    tenant.change("key", "set", "narrow", "--unset", "servers")
    eventually(lambda: prompts() == ["first_greet"])


def test_a_subscription_ends_when_its_server_is_taken_from_the_key(tenant):
    tenant.add_sample("vault")
    tenant.add_sample()
    client, other = tenant.client(), tenant.client(key=tenant.add_key("other"))

    with client.listening(GREETING.format("vault"), GREETING.format("sample")) as messages:
        tenant.change("key", "set", "agent", "--servers", "sample")
        other.invoke("touch", server="vault")
        other.invoke("touch")
        update = next(each for each in messages if each["method"] == "notifications/resources/updated")

    assert update["params"]["uri"] == GREETING.format("sample")
