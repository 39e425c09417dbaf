import json
import shlex
import tomllib

import pytest

from routerapp.control.snippets import CLIENTS, CONNECTORS, KEY_PLACEHOLDER


@pytest.mark.parametrize("client", CLIENTS)
def test_stdout_holds_only_the_snippet_in_the_clients_syntax(tenant, client):
    parse = {"claude-code": shlex.split, "codex": tomllib.loads}.get(client, json.loads)

    remote = str(parse(tenant.cli("connect", client, "--key", tenant.key)))
    local = str(parse(tenant.cli("connect", client, "--stdio")))

    assert tenant.url in remote
    assert tenant.key in remote
    assert f"'stdio', '--tenant', '{tenant.slug}'" in local
    assert str(tenant.installation.home) in local


def test_without_a_key_it_says_how_to_get_one(tenant, attempt):
    done = attempt("connect", "cursor")

    assert KEY_PLACEHOLDER in done.stdout
    assert f"`toolcrib key add NAME -t {tenant.slug}`" in done.stderr


def test_an_unknown_client_gets_the_list(refused):
    assert "claude-desktop" in refused(2, "connect", "notepad")


@pytest.mark.parametrize("options", [(), ("--stdio",)])
def test_claude_code_gets_the_gateway_in_every_folder(tenant, options):
    assert tenant.cli("connect", "claude-code", *options).startswith("claude mcp add --scope user ")


def test_codex_is_told_of_the_settings_that_exec_needs_which_stay_off(tenant, attempt):
    done = attempt("connect", "codex", "--key", tenant.key)

    assert 'default_tools_approval_mode = "approve"' in done.stderr
    assert "without asking" in done.stderr
    assert "`required = true`" in done.stderr
    assert tomllib.loads(done.stdout)["mcp_servers"][f"toolcrib-{tenant.slug}"].keys() == {"url", "http_headers"}
    assert tenant.json("connect", "codex")["note"] in done.stderr


def test_with_oauth_on_a_snippet_holds_only_the_url_or_else_the_key_and_the_url_for_keys(tenant, attempt):
    tenant.cli("tenant", "set", tenant.slug, "--oauth")

    for client in CLIENTS | CONNECTORS:
        done = attempt("connect", client)
        assert tenant.url in done.stdout
        assert not any(word in done.stdout + done.stderr for word in (KEY_PLACEHOLDER, "Bearer", '"oauth"')), client
    for client in CLIENTS:
        with_key = tenant.cli("connect", client, "--key", tenant.key)
        assert f"/t/{tenant.slug}/key/mcp" in with_key
        assert tenant.key in with_key
    assert f"`codex mcp login toolcrib-{tenant.slug}`" in attempt("connect", "codex").stderr


def test_a_client_that_takes_no_header_needs_oauth(tenant, refused):
    assert f"tenant set {tenant.slug} --oauth" in refused(1, "connect", "claude-ai")
    tenant.cli("tenant", "set", tenant.slug, "--oauth")
    assert "no key" in refused(1, "connect", "chatgpt", "--key", tenant.key)
