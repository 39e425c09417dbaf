import shlex

import pytest

from routerapp.core.masking import MASK
from tests.servers.launch import stdio_command

# Never connected to: these tests only store and show it.
URL = "https://wiki.example.com/mcp"


def test_each_option_of_add_is_stored(tenant):
    options = """
        --description Wiki --transport sse --disabled --allowed-tools get_* --allowed-tools find --disabled-tools *_all
        --compression-level low --prefix w --protocol handshake --isolation key --connect-timeout 5 --call-timeout 7.5
        --direct-tools find --approval-tools get_key --pin-tools --oauth-grant client_credentials --client-id gateway
        --client-secret hunter2 --token-url https://wiki.example.com/token --scope read
    """
    expected = {
        **{"name": "wiki", "description": "Wiki", "transport": "sse", "url": URL, "enabled": False},
        **{"allowed_tools": ["get_*", "find"], "disabled_tools": ["*_all"], "compression_level": "low", "prefix": "w"},
        **{"protocol": "handshake", "isolation": "key", "connect_timeout": 5, "call_timeout": 7.5, "pin_tools": True},
        **{"direct_tools": ["find"], "approval_tools": ["get_key"], "oauth_grant": "client_credentials"},
        **{"client_id": "gateway", "client_secret": MASK, "token_url": "https://wiki.example.com/token"},
        **{"scope": "read", "host_access": True, "status": "disabled"},
    }

    assert tenant.cli("add", "wiki", *options.split(), URL) == ""

    (listed,) = tenant.json("list")
    assert {name: listed[name] for name in expected} == expected
    assert tenant.json("get", "wiki") == listed


def test_a_commands_words_folder_and_variables_reach_it_as_given(tenant, tmp_path):
    tenant.cli("add", "local", "-e", "A=b=c", "--cwd", tmp_path, "--", *stdio_command("--name", "two words"))

    assert tenant.cli("call", "local", "argv") == '["--name", "two words"]'
    assert tenant.cli("call", "local", "cwd") == str(tmp_path)
    assert '"A": "b=c"' in tenant.cli("call", "local", "env")


def test_only_reveal_shows_a_secret(tenant):
    tenant.cli("add", "wiki", "--header", "X-Key: hunter2", "--header", "X-Path: ${PATH}", f"{URL}?token=hunter2")

    for command in ("list", "list --json", "get wiki", "get wiki --json", "export", "history"):
        assert "hunter2" not in tenant.cli(*command.split())
    revealed = tenant.json("get", "wiki", "--reveal")
    assert revealed["headers"] == {"X-Key": "hunter2", "X-Path": tenant.installation.env["PATH"]}
    assert revealed["url"] == f"{URL}?token=hunter2"


def test_set_replaces_globs_joins_headers_and_leaves_the_rest(tenant):
    tenant.cli("add", "wiki", "--description", "Wiki", "--disabled-tools", "a", "-H", "A: 1", "-H", "B: 2", URL)

    tenant.cli("set", "wiki", "--disabled-tools", "b", "-H", "C: 3", "--unset", "header.a")

    server = tenant.json("get", "wiki", "--reveal")
    assert (server["description"], server["disabled_tools"]) == ("Wiki", ["b"])
    assert server["headers"] == {"B": "2", "C": "3"}


def test_an_empty_allow_list_is_shown_and_can_be_unset(tenant):
    tenant.cli("add", "wiki", "--allowed-tools", "", URL)
    assert ["allowed_tools:", "[]"] in [line.split() for line in tenant.cli("get", "wiki").splitlines()]

    tenant.cli("set", "wiki", "--unset", "allowed-tools")
    assert tenant.json("get", "wiki")["allowed_tools"] is None


def test_a_script_drops_secrets_for_a_new_origin_only_if_it_confirms(tenant, attempt):
    tenant.cli("add", "wiki", "--header", "X-Key: hunter2", URL)
    moved, file = "https://other.example.com/mcp", tenant.installation.folder / f"{tenant.slug}.json"
    file.write_text(f'{{"mcpServers": {{"wiki": {{"url": "{moved}"}}}}}}')

    for command in (["set", "wiki", moved], ["import", file]):
        refused = attempt(*command)
        assert (refused.returncode, tenant.json("get", "wiki")["url"]) == (1, URL)
        assert "drops these secrets: headers.X-Key" in refused.stderr

    assert "drops these secrets: headers.X-Key" in attempt("set", "wiki", moved, "--confirm").stderr
    assert tenant.json("get", "wiki")["headers"] == {}


def test_a_server_is_disabled_enabled_and_removed(tenant):
    tenant.cli("add", "wiki", URL)

    for command, enabled in (("disable", [False]), ("enable", [True]), ("remove", [])):
        assert tenant.cli(command, "wiki") == ""
        assert [server["enabled"] for server in tenant.json("list")] == enabled


def test_a_suggested_command_acts_on_the_same_tenant(tenant, attempt):
    suggested = attempt("add", "local", "--", *stdio_command()).stderr.split("`")[1]

    assert "[exposed]" in tenant.installation.cli(*shlex.split(suggested)[1:])


def test_a_command_that_is_not_installed_is_added_with_a_warning(attempt):
    done = attempt("add", "local", "no-such-program")

    assert done.returncode == 0
    assert "no-such-program is not on this shell's PATH" in done.stderr


def test_a_script_is_warned_once_of_a_new_command_that_is_not_installed(tenant, attempt):
    tenant.cli("add", "local", "cat")

    assert attempt("set", "local", "no-such-program").stderr.count("is not on this shell's PATH") == 1


def test_a_warning_names_the_flag(tenant):
    tenant.cli("add", "wiki", "--client-id", "id", "--client-secret", "hunter2", URL)

    done = tenant.gateway.installation.run(
        "-t", tenant.slug, "set", "wiki", "--port", "8123", "--no-sandbox", "--confirm", "--", "cat"
    )

    assert "makes no use of --port." in done.stderr
    assert "drops these secrets: --client-secret." in done.stderr


@pytest.mark.parametrize(
    ("status", "command", "words"),
    [
        (1, f"add wiki {URL}", "already exists"),
        (1, f"add 'two words' {URL}", "name: Use up to 32 letters"),
        (1, "add new ftp://wiki.example.com", "url: Give an http"),
        (1, f"add new --allowed-tools '[abc' {URL}", "never closed"),
        (1, f"add new --call-timeout nan {URL}", "--call-timeout: Give a finite number"),
        (1, f"add new -H 'Bad Name: hunter2' {URL}", "-H: "),
        (1, f"add new --auth-param=state=x {URL}", "--auth-param: state cannot"),
        (1, "set wiki --description changed --transport stdio", "needs a command"),
        (1, "set wiki --unset env.TOKEN", "has no 'TOKEN'"),
        (1, "remove wikki", "Its servers: wiki."),
        (2, "add new", "Missing argument"),
        (2, f"add new --header hunter2 {URL}", "'Name: value'"),
        (2, f"add new --disabled-tools a,b {URL}", "Repeat the option"),
        (2, "add new npx -y package", "put `--` before"),
        (2, "add new 'sh script'", "separate words"),
        (2, "add new wiki.example.com/mcp", "Start a URL with https://"),
        (2, "set wiki", "at least one option"),
        (2, "set wiki --prefix w --unset prefix", "both set and unset"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(tenant, refused, status, command, words):
    tenant.cli("add", "wiki", URL)

    message = refused(status, *shlex.split(command))

    assert words in message
    assert "hunter2" not in message
