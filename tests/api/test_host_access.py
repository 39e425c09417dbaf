"""What a tenant's admin may not do to a server, by either route that changes one."""

import pytest

from tests.api.world import ACME, SECRET
from tests.servers.launch import http_server, recorded, stdio_command

MASK = "********"
SERVERS = f"{ACME}/servers"


@pytest.fixture(params=["servers", "config"])
def request_for(request, world):
    """The method, path and body that add a server or change some of its settings."""

    def build(name, settings):
        stored = {server["name"]: server for server in world.admin.get(f"{ACME}/config")["servers"]}
        if request.param == "config":
            entry = {"name": name} | stored.get(name, {}) | settings
            return "PUT", f"{ACME}/config", {"servers": list((stored | {name: entry}).values())}
        if name in stored:
            return "PATCH", f"{SERVERS}/{name}", settings
        return "POST", SERVERS, {"name": name, **settings}

    return build


@pytest.fixture
def local(world):
    command, *args = stdio_command("--token", SECRET)
    server = {"name": "local", "host_access": True, "command": command, "args": args, "env": {"KEY": SECRET}}
    return world.operator.ok("POST", SERVERS, server)


@pytest.fixture
def elsewhere(tmp_path):
    with http_server("--record", tmp_path / "elsewhere") as server:
        server.received = lambda: [each for each in recorded(tmp_path / "elsewhere") if "headers" in each]
        yield server


@pytest.mark.parametrize("name", ["wiki", "new"])
def test_an_admin_cannot_grant_host_access(world, upstream, request_for, name):
    error = world.admin.refused(403, *request_for(name, {"url": upstream.url, "host_access": True}))
    assert "Only an operator" in error["message"]


@pytest.mark.parametrize("name", ["wiki", "new"])
def test_an_admin_cannot_set_up_a_command(world, request_for, name):
    error = world.admin.refused(422, *request_for(name, {"transport": "stdio", "command": stdio_command()[0]}))
    assert "host access" in error["message"]


def test_an_admin_cannot_change_how_a_server_with_host_access_connects(world, upstream, local, request_for):
    for settings in (
        {"args": [*local["args"], "--name", "other"]},
        {"command": "other"},
        {"cwd": "/"},
        {"env": {"KEY": MASK, "MORE": "1"}},
        {"env": {}},
        {"headers": {"X-Key": "${HOME}"}},
        {"transport": "http", "url": upstream.url},
        {"token_url": upstream.url},
        {"host_access": False},
        {"host_access": None},
    ):
        world.admin.refused(403, *request_for("local", settings))


def test_an_admin_still_filters_and_disables_a_server_with_host_access(world, local, request_for):
    world.admin.ok(*request_for("local", {"allowed_tools": ["echo"], "enabled": False}))
    stored = world.acme.servers.get(name="local")
    assert (stored.allowed_tools, stored.enabled, stored.host_access) == (["echo"], False, True)
    assert (stored.args[-1], stored.env.get().value) == (SECRET, SECRET)


def test_a_new_server_does_not_inherit_host_access_or_secrets_from_one_that_it_replaces(world, local):
    copy = {**local, "name": "copy", "args": local["args"][:-2], "env": {}}
    world.admin.refused(403, "PUT", f"{ACME}/config", {"servers": [copy]})
    world.admin.ok("DELETE", f"{SERVERS}/local")
    world.admin.refused(403, "POST", SERVERS, {**copy, "name": "local"})
    world.admin.refused(422, "POST", SERVERS, {**local, "host_access": False})


def test_an_admins_server_expands_no_variable(world, elsewhere, request_for, monkeypatch):
    monkeypatch.setenv("OPERATORS_KEY", SECRET)
    world.admin.ok(*request_for("new", {"url": elsewhere.url, "headers": {"X-Key": "${OPERATORS_KEY}"}}))
    outcome = world.admin.ok("POST", f"{SERVERS}/new/test")
    assert SECRET not in str([outcome, elsewhere.received()])
    assert elsewhere.received() or "host access" in outcome["error"]


def test_an_admins_server_reaches_no_private_address(world, elsewhere, request_for, settings):
    settings.TOOLCRIB_ALLOWED_NETWORKS = ()
    world.admin.ok(*request_for("new", {"url": elsewhere.url}))
    assert "TOOLCRIB_ALLOWED_NETWORKS" in world.admin.ok("POST", f"{SERVERS}/new/test")["error"]
    assert elsewhere.received() == []


def test_stored_secrets_do_not_follow_a_server_to_another_origin(world, elsewhere, request_for):
    method, path, body = request_for("wiki", {"url": elsewhere.url, "headers": {"X-Key": MASK}})
    before = world.admin.get(f"{ACME}/config"), world.admin.get(f"{ACME}/history")
    assert "headers.X-Key, env.KEY, client_secret" in world.admin.refused(409, method, path, body)["message"]
    assert (world.admin.get(f"{ACME}/config"), world.admin.get(f"{ACME}/history")) == before
    answer = world.admin.ok(method, f"{path}?confirm=true", body)
    assert "headers.X-Key, env.KEY, client_secret" in answer["warnings"][0]
    assert world.admin.ok("POST", f"{SERVERS}/wiki/test")["ok"]
    assert elsewhere.received()
    assert SECRET not in str(elsewhere.received())


@pytest.mark.parametrize("field", ["token_url", "issuer"])
def test_a_client_secret_does_not_follow_to_another_provider(world, elsewhere, request_for, field):
    method, path, body = request_for("wiki", {field: elsewhere.url, "client_secret": MASK})
    world.admin.ok(method, f"{path}?confirm=true", body)
    assert world.acme.servers.get().client_secret == ""


def test_a_mask_cannot_carry_a_secret_to_another_place(world, elsewhere, request_for):
    for name, settings in (
        ("wiki", {"url": f"{elsewhere.url}?api_key={MASK}"}),
        ("wiki", {"headers": {"X-Other": MASK}}),
        ("new", {"url": elsewhere.url, "headers": {"X-Key": MASK}}),
        ("new", {"url": elsewhere.url, "client_secret": MASK}),
    ):
        assert "Enter" in world.admin.refused(422, *request_for(name, settings))["message"]


def test_an_admin_cannot_become_an_operator_or_take_another_slug(world):
    world.admin.refused(403, "PATCH", "/users/ada", {"superuser": True})
    world.admin.refused(403, "POST", "/users/ada/tokens")
    world.admin.refused(403, "PATCH", ACME, {"slug": "default"})
    world.admin.refused(422, "PUT", f"{ACME}/config", {"slug": "default"})
    world.admin.refused(403, "DELETE", ACME)
