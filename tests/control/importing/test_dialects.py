from pathlib import PurePath

import pytest

from routerapp.control.importing import ConfigError, read_config
from tests.control.importing.samples import read, read_entry, read_sample, settings_by_name

URL = "https://example.com/mcp"
REMOTE = {"url": URL}


def test_claude_codes_user_file_gives_its_own_servers_and_each_projects():
    database = {"type": "stdio", "command": "node", "args": ["db.js"]}
    parsed = read(
        {
            "numStartups": 7,
            "theme": "dark",
            "mcpServers": {"docs": REMOTE},
            "projects": {
                "/home/demo/shop": {"mcpServers": {"db": database, "docs": REMOTE}, "allowedTools": []},
                "/home/demo/blog": {"mcpServers": {"db": {**database, "args": []}}, "disabledMcpServers": ["db"]},
                "/home/demo/empty": {"mcpServers": {}},
            },
        }
    )

    servers = settings_by_name(parsed)
    assert list(servers) == ["docs", "db", "db-blog"]
    assert (servers["db"]["cwd"], servers["db"].get("enabled")) == ("/home/demo/shop", None)
    assert (servers["db-blog"]["cwd"], servers["db-blog"]["enabled"]) == ("/home/demo/blog", False)


@pytest.mark.parametrize(
    "metadata",
    [
        "https://id.example.com/realm/.well-known/openid-configuration",
        "https://id.example.com/.well-known/oauth-authorization-server/realm",
    ],
)
def test_claude_codes_oauth_block_is_kept(metadata):
    oauth = {"clientId": "app", "callbackPort": 8080, "scopes": "a b", "authServerMetadataUrl": metadata}

    settings, _ = read_entry({"type": "http", "url": URL, "oauth": oauth})

    assert (settings["client_id"], settings["callback_port"], settings["scope"]) == ("app", 8080, "a b")
    assert settings["issuer"] == "https://id.example.com/realm"


@pytest.mark.parametrize(
    "document",
    [
        {"editor.fontSize": 13, "mcp": {"inputs": [], "servers": {"docs": REMOTE}}},
        {"mcp.servers": {"docs": REMOTE}},
        {"folders": [], "settings": {"mcp": {"servers": {"docs": REMOTE}}}},
        {"customizations": {"vscode": {"mcp": {"servers": {"docs": REMOTE}}}}},
        {"mcp": {"servers": {"docs": {"type": "remote", **REMOTE}}}},
        {"docs": REMOTE},
        {"mcpServers": {"//": "our servers", "docs": {"serverUrl": URL}}},
    ],
    ids=["settings.json", "dotted", "workspace", "devcontainer", "opencode 2", "bare", "windsurf"],
)
def test_servers_are_found_wherever_a_client_keeps_them(document):
    assert settings_by_name(read(document)) == {"docs": {"transport": "http", "url": URL, "headers": {}}}


def test_an_editors_workspace_is_the_folder_that_holds_its_settings_folder():
    arguments = ["${workspaceFolder}${/}a", "${workspaceFolderBasename}", "${userHome}/b"]

    settings, notes = read_entry({"command": "x", "args": arguments}, path=PurePath("/code/shop/.cursor/mcp.json"))

    assert settings["args"] == ["/code/shop/a", "shop", "${HOME}/b"]
    assert "--set workspaceFolder=" in notes


def test_an_input_takes_the_given_value_then_its_default_and_else_becomes_a_variable():
    document = {
        "inputs": [{"id": "region", "default": "eu"}, {"id": "size", "default": 5}],
        "servers": {"one": {"command": "x", "args": ["${input:region}", "${input:size}", "${input:api-key}"]}},
    }

    parsed = read(document, values={"size": "${BIG}", "typo": "x"})

    assert parsed.servers[0].settings["args"] == ["eu", "$${BIG}", "${INPUT_API_KEY}"]
    assert parsed.notes == ["No server uses the value given for typo."]


def test_cursors_auth_block_and_env_placeholders_are_kept():
    auth = {"CLIENT_ID": "${env:APP_ID}", "CLIENT_SECRET": "${env:APP_SECRET}", "scopes": ["a", "b"]}

    settings, notes = read_entry({"url": URL, "auth": auth})

    assert settings["oauth_grant"] == "authorization_code"
    assert (settings["client_id"], settings["client_secret"], settings["scope"]) == (
        "${APP_ID}",
        "${APP_SECRET}",
        "a b",
    )
    assert not notes


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ('npx -y server "My Notes" C:\\data', ["npx", "-y", "server", "My Notes", "C:\\data"]),
        ("/opt/My Tools/server", ["/opt/My Tools/server"]),
        ("C:\\Program Files\\server.exe", ["C:\\Program Files\\server.exe"]),
    ],
)
def test_a_command_line_is_split_but_a_path_with_spaces_is_not(command, words):
    settings, _ = read_entry({"command": command})

    assert [settings["command"], *settings["args"]] == words


def test_a_cline_entry_has_seconds_a_disabled_flag_and_no_allow_list():
    entry = {"transportType": "sse", "url": URL, "disabled": True, "timeout": 1800, "autoApprove": ["read"]}

    settings, notes = read_entry(entry)

    assert settings == {"transport": "sse", "url": URL, "headers": {}, "enabled": False, "call_timeout": 1800}
    assert notes == "one: autoApprove only skips the client's prompt, so it filters nothing."


@pytest.mark.parametrize(("timeout", "seconds", "unit"), [(60, 60, "seconds"), (120000, 120, "milliseconds")])
def test_a_timeout_in_a_file_of_no_clear_dialect_is_read_by_its_size_and_reported(timeout, seconds, unit):
    settings, notes = read_entry({"url": URL, "timeout": timeout})

    assert settings["call_timeout"] == seconds
    assert f"{timeout} {unit}" in notes


def test_a_gemini_file_is_known_by_its_folder():
    entry = {"command": "x", "timeout": 2000, "env": {"KEY": "$KEY", "PASSWORD": "pa$sword"}}

    settings, _ = read_entry(entry, path=PurePath("/home/demo/.gemini/settings.json"))

    assert (settings["call_timeout"], settings["env"]) == (2, {"KEY": "${KEY}", "PASSWORD": "pa${sword:-$sword}"})


def test_a_bare_name_elsewhere_stays_text_and_is_reported():
    settings, notes = read_entry({"command": "x", "env": {"KEY": "$API_KEY"}})

    assert settings["env"] == {"KEY": "$API_KEY"}
    assert "env.KEY has a $NAME without braces" in notes


@pytest.mark.parametrize(
    ("entry", "place"),
    [
        ({"command": "x", "args": ["$HOME/notes"]}, "args.0"),
        ({"command": "x", "args": ["--key=$API_KEY"]}, "args.0"),
        ({"command": "x", "cwd": "$HOME/server", "env": {"DATA": "$HOME/data"}}, "cwd"),
        ({"httpUrl": f"{URL}?key=$API_KEY"}, "url"),
        ({"httpUrl": URL, "headers": {"Authorization": "token $PAT"}}, "headers.Authorization"),
    ],
)
def test_a_bare_name_that_gemini_would_expand_inside_other_text_is_reported(entry, place):
    _, notes = read_entry(entry, path=PurePath("/home/demo/.gemini/settings.json"))

    assert f"{place} has a $NAME without braces" in notes
    assert notes.count("without braces") == 1


def test_geminis_server_lists_switch_servers_off():
    parsed = read({"mcp": {"allowed": ["a", "b"], "excluded": ["b"]}, "mcpServers": dict.fromkeys("abc", REMOTE)})

    assert [server.settings.get("enabled") for server in parsed.servers] == [None, False, False]


def test_codex_keeps_filters_timeouts_and_scopes_and_expands_no_placeholder():
    servers = settings_by_name(
        read_config("""
            [mcp_servers.shell]
            command = "sh"
            args = ["-c", "echo ${HOME}", 3.10]
            env_vars = ["A", { name = "B", source = "local" }]
            enabled_tools = ["run"]
            startup_timeout_ms = 1500
            tool_timeout_sec = 7.5

            [mcp_servers.docs]
            url = "https://example.com/sse"
            scopes = ["read"]
            oauth = { client_id = "app" }
        """)
    )

    shell, docs = servers["shell"], servers["docs"]
    assert (shell["args"], shell["env"]) == (["-c", "echo $${HOME}", "3.10"], {"A": "${A:-}", "B": "${B:-}"})
    assert (shell["allowed_tools"], shell["connect_timeout"], shell["call_timeout"]) == (["run"], 1.5, 7.5)
    assert (docs["transport"], docs["scope"], docs["client_id"]) == ("http", "read", "app")


@pytest.mark.parametrize(
    ("rules", "allowed", "disabled"),
    [
        ({"tools": {"write": False, "other_*": False}}, None, None),
        ({"tools": {"my_git*": False}}, [], None),
        ({"tools": {"my_git_push": False, "my_git_de?ete_*": False}}, None, ["push", "de?ete_*"]),
        ({"tools": {"my_git_*": False, "my_git_log": True}}, ["log"], None),
        ({"tools": {"*_push": False}}, None, ["*_push", "push"]),
        ({"permission": {"*": "deny", "my_git_*": "ask", "bash": {"rm *": "deny"}}}, None, None),
        ({"permissions": [{"action": "my_git_push", "resource": "*", "effect": "deny"}]}, None, ["push"]),
    ],
)
def test_opencodes_globs_become_each_servers_filters(rules, allowed, disabled):
    settings = read({"mcp": {"my.git": {"type": "remote", **REMOTE}}, **rules}).servers[0].settings

    assert (settings.get("allowed_tools"), settings.get("disabled_tools")) == (allowed, disabled)


def test_opencodes_timeouts_by_phase_fall_back_on_the_files():
    server = {"type": "local", "command": ["x"], "timeout": {"startup": 45000}, "disabled": True}

    settings = read({"mcp": {"timeout": {"execution": 600000}, "servers": {"one": server}}}).servers[0].settings

    assert (settings["connect_timeout"], settings["call_timeout"], settings["enabled"]) == (45, 600, False)


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "ws", "url": "wss://example.com"},
        {"url": "unix:///tmp/server.sock"},
        {"command": "uvx", "args": ["toolcrib", "-c", "mcp.json"]},
    ],
)
def test_an_entry_that_a_gateway_cannot_serve_is_left_out_by_name(entry):
    parsed = read({"mcpServers": {"odd": entry, "docs": REMOTE}})

    assert list(settings_by_name(parsed)) == ["docs"]
    assert parsed.notes[0].startswith("odd: Left out")


def test_a_setting_with_no_counterpart_is_reported():
    _, notes = read_entry({"url": URL, "headersHelper": "./token.sh", "oauth": {"audiences": ["a"]}, "env": {}})

    assert notes == "one: These settings were left out: headersHelper, oauth.audiences."


def test_a_client_registered_for_mcp_compress_router_keeps_its_redirect_uri():
    settings, _ = read_entry({"url": URL, "oauth": {"clientId": "app", "scope": "read", "callbackPort": 8765}})

    assert settings["redirect_uri"] == "http://localhost:8765/mcp-compress-router/oauth-callback"


def test_a_listen_block_with_auth_but_no_token_is_refused():
    with pytest.raises(ConfigError, match=r"listen\.auth\.token"):
        read({"servers": [], "listen": {"type": "sse", "port": 1, "auth": {"type": "bearer", "token": ""}}})


def test_zeds_servers_are_read_in_each_of_their_shapes():
    parsed = read_sample("zed.settings.json", {})

    notes, git, wiki = settings_by_name(parsed).values()
    assert (notes["command"], notes["args"], notes["env"]) == ("node", ["/srv/notes/index.js"], {"MODE": "read"})
    assert (git["command"], git["args"], git["enabled"], git["call_timeout"]) == ("uvx", ["mcp-server-git"], False, 90)
    assert (wiki["headers"], wiki["call_timeout"], wiki["client_id"]) == ({"X-Team": "platform"}, 120, "app")
    assert parsed.notes == [
        "postgres: Left out, because a Zed extension provides it, so the file has no command for it."
    ]


SWITCHES = {"context_servers": {"docs": {"tools": {"delete": False, "read": True}}}}
PERMISSIONS = {"tools": {"mcp:docs:drop": {"default": "deny"}, "mcp:docs:read": {"default": "allow"}, "fetch": {}}}


@pytest.mark.parametrize(
    ("agent", "allowed", "disabled"),
    [
        ({"profiles": {"write": SWITCHES}}, None, ["delete"]),
        ({"profiles": {"mine": SWITCHES}}, None, None),
        ({"profiles": {"mine": SWITCHES}, "default_profile": "mine"}, ["read"], ["delete"]),
        ({"tool_permissions": PERMISSIONS}, None, ["drop"]),
        ({"tool_permissions": PERMISSIONS | {"default": "deny"}}, ["read"], ["drop"]),
    ],
)
def test_zeds_default_profile_and_permissions_become_filters(agent, allowed, disabled):
    settings = read({"context_servers": {"docs": REMOTE}, "agent": agent}).servers[0].settings

    assert (settings.get("allowed_tools"), settings.get("disabled_tools")) == (allowed, disabled)


@pytest.mark.parametrize(
    "file",
    [
        {"mcp_servers": {"git": REMOTE | {"tools": {"push": {"approval_mode": "prompt"}}}}},
        {"mcp": {"git": {"type": "remote", **REMOTE}}, "permission": {"git_push": "ask", "bash": "ask"}},
        {
            "context_servers": {"git": REMOTE},
            "agent": {"tool_permissions": {"tools": {"mcp:git:push": {"default": "confirm"}}}},
        },
    ],
)
def test_a_tool_that_the_client_asked_about_is_named(file):
    assert "git: The client asked before it called push, and" in read(file).notes[0]


def test_opencodes_limits_for_one_agent_are_reported():
    file = {"mcp": {"git": {"type": "remote", **REMOTE}}, "agent": {"plan": {"tools": {"git_*": False}}}}

    assert "Single agents' tools and permissions were not read" in read(file).notes[0]


@pytest.mark.parametrize(
    ("section", "entry", "oauth", "address"),
    [
        ("mcpServers", {"type": "http", **REMOTE}, {"callbackPort": 8080}, "http://localhost:8080/callback"),
        ("mcpServers", {"httpUrl": URL}, {"callbackPort": 8080}, "http://localhost:8080/oauth/callback"),
        ("mcpServers", {"httpUrl": URL}, {"redirectUri": "http://localhost:1/a"}, "http://localhost:1/a"),
        ("mcp", {"type": "remote", **REMOTE}, {}, "http://127.0.0.1:19876/mcp/oauth/callback"),
        ("mcpServers", REMOTE, {}, None),
    ],
    ids=["Claude Code", "Gemini CLI", "stated", "opencode", "unknown"],
)
def test_a_registered_client_keeps_the_redirect_uri_of_the_files_program(section, entry, oauth, address):
    parsed = read({section: {"one": {**entry, "oauth": {"clientId": "app", **oauth}}}})

    assert parsed.servers[0].settings.get("redirect_uri") == address
