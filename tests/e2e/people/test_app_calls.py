"""Calls with an app's access token, and how a client finds out that it can get one."""

import re

import pytest

from tests.harness.people import PASSWORD, App, Browser
from tests.harness.waiting import eventually
from tests.servers.launch import text_of

GREETING = "toolcrib://sample/sample://greeting"
METADATA = "/.well-known/oauth-protected-resource"


@pytest.fixture(scope="module")
def browser(gateway):
    """One log-in for all the tests, since hashing a password is slow."""
    home = gateway.new_tenant()
    home.cli("user", "add", "mia", "--role", "member", "--password-stdin", input=PASSWORD)
    with Browser(gateway.url) as opened:
        opened.log_in("mia")
        yield opened
    home.cli("user", "remove", "mia")
    home.cli("tenant", "remove", home.slug, "--yes")


@pytest.fixture
def app(tenant, browser):
    tenant.cli("user", "set", "mia", "--role", "member")
    tenant.set("--oauth")
    return App(browser, tenant.url)


def id_of(tenant):
    return tenant.json("app", "list")[0]["id"]


def knock(tenant, token=None, path="mcp"):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return tenant.gateway.http.post(f"/t/{tenant.slug}/{path}", headers=headers, json=tenant.client().message("x"))


def is_refused(tenant, token, path="mcp"):
    return knock(tenant, token, path).status_code == 401


def expire(tenant, token):
    """As the passing of an hour would."""
    code = (
        "from django.utils.timezone import now; from tenants import models, revisions;"
        f"pair = models.TokenPair.objects.get(access_digest=models.bearer.digest_of({token!r}));"
        "pair.expires_at = now(); pair.save(); revisions.touch_app(pair.grant.app)"
    )
    tenant.installation.cli("manage", "shell", "--no-imports", "-c", code)
    tenant.catch_up()


def test_with_oauth_off_there_is_no_discovery_and_the_401_is_that_of_an_unknown_tenant(gateway, tenant):
    refusal, unknown = knock(tenant), gateway.http.post("/t/nobody/mcp")

    assert refusal.headers["www-authenticate"] == unknown.headers["www-authenticate"] == 'Bearer realm="toolcrib"'
    assert refusal.text == unknown.text
    for slug in (tenant.slug, "nobody", "%00"):
        assert gateway.http.get(f"{METADATA}/t/{slug}/mcp").status_code == 404


def test_the_401_leads_to_metadata_that_echoes_the_url_as_it_was_typed(gateway, tenant):
    tenant.cli("tenant", "set", tenant.slug, "--oauth")

    for slash in ("", "/"):
        challenge = gateway.http.post(tenant.url + slash).headers["www-authenticate"]
        metadata = gateway.http.get(re.search(r'resource_metadata="(.+?)"', challenge)[1]).json()
        assert 'scope="mcp"' in challenge
        assert "error" not in challenge
        assert (metadata["resource"], metadata["authorization_servers"]) == (tenant.url + slash, [gateway.url])
    assert 'error="invalid_token"' in knock(tenant, "tca_wrong").headers["www-authenticate"]


def test_a_token_opens_only_its_tenants_endpoint_and_the_url_for_keys_offers_no_log_in(gateway, tenant, app):
    other = gateway.new_tenant("--oauth")
    other.cli("user", "set", "mia", "--role", "member")

    assert not is_refused(tenant, app.token)
    assert is_refused(other, app.token)
    assert gateway.http.get("/api/v1/me", headers={"authorization": f"Bearer {app.token}"}).status_code == 401
    assert knock(tenant, app.token, "key/mcp").headers["www-authenticate"] == 'Bearer realm="toolcrib"'
    assert not is_refused(tenant, tenant.key, "key/mcp")
    assert gateway.http.get(f"{METADATA}/t/{tenant.slug}/key/mcp").status_code == 404


def test_an_app_keeps_all_that_it_has_when_its_token_is_refreshed(tenant, app):
    tenant.add_sample("sample", "--isolation", "key", "--approval-tools", "add")
    tenant.change("tenant", "set", tenant.slug, "--max-result-tokens", 200)
    tenant.change("app", "set", id_of(tenant), "--rate-limit", "9/day")
    client = tenant.client("handshake", first := app.token)
    process = text_of(client.invoke("pid"))
    assert process != text_of(tenant.client().invoke("pid"))
    handle = re.search(r'handle "(\w+)"', client.invoke("echo", {"text": "word " * 999})["content"][1]["text"])[1]
    assert client.invoke("add", {"a": 1, "b": 2})["isError"]
    (approval,) = tenant.json("approvals", "list")
    tenant.cli("approvals", "approve", approval["id"])

    with client.listening(GREETING) as messages:
        client.key = app.refresh()
        expire(tenant, first)
        assert is_refused(tenant, first)
        client.invoke("touch", {"uri": "sample://greeting"})
        assert next(each for each in messages if each["method"].endswith("/updated"))["params"]["uri"] == GREETING

    assert text_of(client.invoke("pid")) == process
    assert text_of(client.invoke("add", {"a": 1, "b": 2})) == "3"
    assert "word word" in text_of(client.call("read_result", {"handle": handle}))
    assert [client.invoke("pid").get("isError", False) for _ in range(2)] == [False, True]
    row = tenant.last_call()
    assert "This app's rate limit" in row["error"]
    assert (row["key"], row["key_id"], row["user"]) == ("app/Notes", id_of(tenant), "mia")
    assert (approval["key"], approval["user"]) == ("app/Notes", "mia")
    assert eventually(lambda: tenant.json("app", "get", id_of(tenant))["last_used_at"])


def test_an_admin_narrows_an_app_and_its_rules_follow_a_rename(tenant, app):
    tenant.add_sample()
    client = tenant.client(key=app.token)
    assert text_of(client.invoke("echo", {"text": "ran"})) == "ran"

    tenant.cli("app", "set", id_of(tenant), "--servers", "sample", "--disabled-tools", "sample/echo")
    tenant.change("set", "sample", "--name", "renamed")

    for client.key in (app.token, app.log_in()):
        assert client.invoke("echo", {"text": "ran"}, server="renamed")["isError"]
        assert tenant.last_call()["status"] == "denied"
        assert text_of(client.invoke("add", {"a": 1, "b": 2}, server="renamed")) == "3"


ENDINGS = {
    "the token expires": lambda tenant, app: expire(tenant, app.token),
    "the token is revoked": lambda tenant, app: app.revoke(app.token),
    "the app is revoked": lambda tenant, app: tenant.cli("app", "revoke", id_of(tenant)),
    "OAuth is switched off": lambda tenant, app: tenant.cli("tenant", "set", tenant.slug, "--no-oauth"),
    "the person may no longer call": lambda tenant, app: tenant.cli("user", "set", "mia", "--role", "viewer"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_token_is_refused_and_its_streams_end_when(tenant, app, ending):
    with tenant.client("handshake", app.token).listening() as one, tenant.client(key=app.token).listening() as other:
        ENDINGS[ending](tenant, app)
        assert [*one, *other] == []

    assert is_refused(tenant, app.token)
    assert not is_refused(tenant, tenant.key)


def test_revoking_the_token_of_one_machine_leaves_the_others(tenant, app):
    laptop, desktop = app.token, app.log_in()

    with tenant.client("handshake", laptop).listening() as messages:
        app.revoke(laptop)
        assert list(messages) == []

    assert (is_refused(tenant, laptop), is_refused(tenant, desktop)) == (True, False)


def test_a_person_who_leaves_and_returns_must_let_the_app_in_again(tenant, app):
    for role in ("viewer", "member"):
        tenant.change("user", "set", "mia", "--role", role)

    assert tenant.json("app", "list")[0]["status"] == "revoked"
    assert is_refused(tenant, old := app.token)
    assert not is_refused(tenant, app.log_in())
    assert is_refused(tenant, old)
