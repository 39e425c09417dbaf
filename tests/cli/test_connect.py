import json
import shlex
import tomllib

import pytest

from routerapp.control.snippets import CLIENTS, KEY_PLACEHOLDER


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
