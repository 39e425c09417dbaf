"""`login`, `logout`, and the sign-in that `add` offers."""

import json
import os
import pty
import socket
from urllib.parse import urlsplit

import httpx
import pytest

from tests.harness.installation import TOOLCRIB
from tests.harness.login import BROWSER, Login, log_in_to
from tests.harness.oauth import approve
from tests.harness.waiting import PATIENCE_SECONDS
from tests.servers.launch import http_server

pytest_plugins = ["tests.harness.oauth"]

PROBING = {"TOOLCRIB_PROBE_SECONDS": str(PATIENCE_SECONDS)}


@pytest.fixture
def crm(tenant, protected):
    tenant.cli("add", "crm", protected.url)
    return tenant


@pytest.fixture
def terminal():
    """The end that a person types at, and the end that a program reads."""
    ends = pty.openpty()
    yield ends
    for end in ends:
        os.close(end)


def start(tenant, *options, **settings):
    return Login(tenant.installation, "-t", tenant.slug, "login", "crm", *options, **settings)


def run(tenant, *arguments, env):
    return tenant.installation.run("-t", tenant.slug, *arguments, env=tenant.installation.env | env, input="")


def attempt(tenant, *arguments):
    return tenant.installation.attempt("-t", tenant.slug, *arguments)


def auth_of(tenant):
    return {server["name"]: server["auth"] for server in tenant.json("list")}


def free_port():
    """It is left in TIME_WAIT, where the system gives it only to a program that asks for it by number."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def test_login_signs_in_through_a_loopback_callback_and_logout_undoes_it(crm, provider):
    login = start(crm, "--no-browser", env={"TOOLCRIB_BROWSER": BROWSER})
    assert login.redirect_uri.startswith("http://127.0.0.1:")
    stray = httpx.get(f"{login.redirect_uri}?state=other&code=x", trust_env=False, timeout=PATIENCE_SECONDS)
    assert stray.status_code == 404

    assert "return to the terminal" in login.approve().text

    assert login.finish() == 0
    assert "Signed in to crm. Tools: 3." in login.said
    assert len(provider.sent_to("authorize")) == 1
    assert crm.cli("call", "crm", "whoami").endswith(": read")
    assert auth_of(crm) == {"crm": "signed_in"}

    assert "The provider has revoked the tokens." in attempt(crm, "logout", "crm").stderr
    assert not provider.refresh_tokens
    assert auth_of(crm) == {"crm": "needs_sign_in"}
    assert "toolcrib login crm" in attempt(crm, "call", "crm", "whoami").stderr


@pytest.mark.parametrize(("name", "suffix"), [("TOOLCRIB_BROWSER", ""), ("BROWSER", " %s")])
def test_the_address_opens_in_the_chosen_browser_or_the_default_one(crm, name, suffix):
    assert "Signed in to crm." in run(crm, "login", "crm", env={name: BROWSER + suffix}).stderr


def test_a_browser_that_cannot_start_leaves_the_address_to_open(crm):
    login = start(crm, env={"TOOLCRIB_BROWSER": "no-such-browser"})
    login.approve()
    assert login.finish() == 0
    assert "no-such-browser cannot be started" in login.said


def test_a_registered_client_keeps_its_redirect_uri(crm, provider):
    registered = f"http://localhost:{free_port()}/old/callback"
    secret = provider.add_client("known", registered)
    crm.cli("set", "crm", "--client-id", "known", "--client-secret", secret, "--redirect-uri", registered)
    log_in_to(crm)
    assert crm.cli("call", "crm", "whoami") == "known: read"
    assert not provider.sent_to("register")


def test_the_port_is_the_given_one_or_else_the_stored_one(crm):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        stored, given = taken.getsockname()[1], free_port()
        crm.cli("set", "crm", "--callback-port", stored)
        assert f"Cannot listen for the callback on port {stored}" in attempt(crm, "login", "crm").stderr
        login = start(crm, "--no-browser", "--port", given)
    assert urlsplit(login.redirect_uri).port == given
    login.approve()
    assert login.finish() == 0


def test_a_redirect_uri_of_another_machine_is_explained(crm):
    crm.cli("set", "crm", "--redirect-uri", "https://tools.test/callback")
    assert "sign in from the admin" in attempt(crm, "login", "crm").stderr


def test_the_wait_ends_after_the_option_or_else_the_setting(crm):
    by_option = attempt(crm, "login", "crm", "--no-browser", "--timeout", 1)
    by_setting = run(crm, "login", "crm", "--no-browser", env={"TOOLCRIB_LOGIN_SECONDS": "1"})
    for done in (by_option, by_setting):
        assert (done.returncode, "timed out after 1 s" in done.stderr) == (1, True)
    assert auth_of(crm) == {"crm": "none"}


def test_a_denial_fails_the_command(crm, provider):
    provider.denies = True
    login = start(crm, "--no-browser")
    login.approve()
    assert login.finish() == 1
    assert "Access was denied" in login.said


def test_the_address_that_a_browser_elsewhere_ended_at_can_be_pasted(crm, terminal):
    keyboard, stdin = terminal
    login = start(crm, "--no-browser", stdin=stdin)
    os.write(keyboard, f"something else\n  {approve(login.url)} \n".encode())
    assert login.finish() == 0
    assert "That is not the address" in login.said


def test_login_fetches_a_machine_token_without_a_browser(crm, provider):
    client = ["--client-id", "known", "--client-secret", provider.add_client("known")]
    crm.cli("set", "crm", "--oauth-grant", "client_credentials", *client)
    assert "Signed in to crm. Tools: 3." in attempt(crm, "login", "crm").stderr
    assert not provider.sent_to("authorize")


def test_add_names_the_login_command_only_for_a_server_that_uses_oauth(tenant, protected, provider):
    assert f"`toolcrib login crm -t {tenant.slug}`" in run(tenant, "add", "crm", protected.url, env=PROBING).stderr
    assert not provider.sent_to("register")
    with http_server() as open_server, http_server("--token", "static") as keyed:
        for name, server in (("open", open_server), ("keyed", keyed)):
            added = run(tenant, "add", name, server.url, env=PROBING)
            assert (added.returncode, "login" in added.stderr) == (0, False)
    assert auth_of(tenant)["crm"] == "needs_sign_in"


def test_add_mentions_login_for_a_server_that_guards_only_its_calls(tenant, protected):
    protected.guards_only_calls = True
    said = run(tenant, "add", "crm", protected.url, env=PROBING).stderr
    assert "If its calls need a sign-in, use `toolcrib login crm" in said


def test_add_at_a_terminal_signs_in_at_once(tenant, protected, terminal):
    env = tenant.installation.env | PROBING | {"TOOLCRIB_BROWSER": BROWSER}
    command = [*TOOLCRIB, "-t", tenant.slug, "add", "crm", protected.url]
    assert (
        tenant.installation.start(command, env=env, stdin=terminal[1], stderr=terminal[1]).wait(PATIENCE_SECONDS) == 0
    )
    assert auth_of(tenant) == {"crm": "signed_in"}


def test_list_shows_how_each_server_proves_who_it_is(tenant, protected):
    tenant.cli("add", "local", "--", "true")
    tenant.cli("add", "keyed", "--header", "authorization: Bearer static", protected.url)
    tenant.cli("add", "machine", "--oauth-grant", "client_credentials", "--client-id", "known", protected.url)
    tenant.cli("add", "person", "--client-id", "known", protected.url)
    expected = {"local": "none", "keyed": "header", "machine": "client_credentials", "person": "needs_sign_in"}
    assert auth_of(tenant) == expected
    assert "client_credentials" in tenant.cli("list")


@pytest.mark.parametrize(
    ("key", "path"), [("url", "/callback"), ("httpUrl", "/oauth/callback")], ids=["claude", "gemini"]
)
def test_an_imported_client_signs_in_at_the_address_that_it_was_registered_with(tenant, protected, provider, key, path):
    port = free_port()
    secret = provider.add_client("known", f"http://localhost:{port}{path}")
    entry = {key: protected.url, "oauth": {"clientId": "known", "clientSecret": secret, "callbackPort": port}}
    tenant.cli("import", "-", input=json.dumps({"mcpServers": {"crm": entry}}))

    login = start(tenant, "--no-browser")

    assert login.redirect_uri == f"http://localhost:{port}{path}"
    assert "return to the terminal" in login.approve().text
    assert login.finish() == 0
