"""Continue's and Goose's YAML, a registry's server.json, and tools given as objects."""

import pytest

from routerapp.control.importing import ConfigError, read_config
from tests.control.importing.samples import read, read_entry, settings_by_name

URL = "http://127.0.0.1:9/mcp"
CONTINUE = f"""\
# Mine
name: Local
schema: v1
mcpServers:
  - name: My files
    command: uvx
    args: [--python, 3.10, 007, +1, 8080, on]
    env:
      KEY: ${{{{ secrets.FILES_KEY }}}}
    connectionTimeout: 5000
  - name: docs
    type: streamable-http
    url: {URL}
    apiKey: ${{{{ inputs.token }}}}
    requestOptions:
      verifySsl: false
      headers: {{X-Team: a}}
  - uses: acme/search
"""
GOOSE = f"""\
GOOSE_MODEL: any
extensions:
  developer: {{type: builtin, name: developer, enabled: true}}
  git:
    type: stdio
    enabled: false
    cmd: uvx
    args: [mcp-server-git]
    envs: {{LEVEL: debug}}
    env_keys: [GIT_TOKEN]
    timeout: 4000
    available_tools: []
    bundled: null
  docs:
    type: streamable_http
    uri: {URL}
    envs: {{TEAM: a}}
    env_keys: [TOKEN]
    headers:
      Authorization: Bearer $TOKEN
      X-Team: ${{TEAM}}
    available_tools: [search]
"""


def has(settings, **wanted):
    return {name: settings.get(name) for name in wanted} == wanted


@pytest.mark.parametrize(
    "saved", [CONTINUE, "\ufeff---\r\n" + CONTINUE.replace("\n", "\r\n"), f"```yaml\n{CONTINUE}```"]
)
def test_continues_file(saved):
    parsed = read_config(saved, {"token": "t"})
    servers, notes = settings_by_name(parsed), "\n".join(parsed.notes)

    assert (parsed.dialect, list(servers)) == ("Continue", ["My-files", "docs"])
    arguments = ["--python", "3.10", "007", "+1", "8080", "on"]
    assert has(servers["My-files"], args=arguments, env={"KEY": "${FILES_KEY}"}, connect_timeout=5)
    assert has(servers["docs"], transport="http", url=URL, headers={"Authorization": "Bearer t", "X-Team": "a"})
    assert "left out: requestOptions.verifySsl." in notes
    assert "acme/search: Left out" in notes


def test_gooses_file_and_a_recipe():
    parsed = read_config(GOOSE)
    git, docs = settings_by_name(parsed).values()

    assert has(git, command="uvx", args=["mcp-server-git"], enabled=False, call_timeout=4000, allowed_tools=None)
    assert git["env"] == {"GIT_TOKEN": "${GIT_TOKEN}", "LEVEL": "debug"}
    assert has(docs, transport="http", url=URL, allowed_tools=["search"])
    assert docs["headers"] == {"Authorization": "Bearer ${TOKEN}", "X-Team": "a"}
    assert [note.partition(",")[0] for note in parsed.notes] == [
        "developer: Left out",
        "git: Goose's keyring was not read",
        "docs: Goose's keyring was not read",
    ]
    recipe = read_config("title: A\nextensions:\n  - {type: stdio, name: git, cmd: uvx}")
    assert settings_by_name(recipe)["git"]["command"] == "uvx"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("mcpServers:\n  - name: [a\n", "not valid YAML: .* in line 3"),
        ("mcpServers:\n  a: {command: a}\n  a: {command: b}", "a key is given again in line 3"),
        ("mcpServers:\n\xa0 a: {command: a}", "Line 2 is indented with no-break spaces"),
        ("mcpServers:\n  - command: a", "Item 1 of mcpServers needs a name"),
    ],
)
def test_a_mistake_in_yaml_is_named(text, reason):
    with pytest.raises(ConfigError, match=reason):
        read_config(text)


def described(values=None, **ways):
    parsed = read({"name": "com.example/notes", "description": "Notes", "version": "1.0.0", **ways}, values=values)
    return settings_by_name(parsed).get("notes"), "\n".join(parsed.notes)


def test_a_registrys_package_becomes_its_launchers_command():
    package = {
        "identifier": "notes",
        "version": "1.2.3",
        "packageArguments": [
            {"type": "positional", "valueHint": "folder", "isRequired": True},
            {"type": "named", "name": "--mode", "default": "ro"},
            {"type": "named", "name": "--port"},
            {"type": "named", "name": "--debug", "format": "boolean", "default": "false"},
        ],
        "environmentVariables": [{"name": "KEY", "isRequired": True, "isSecret": True}, {"name": "PROXY"}],
    }
    for kind, launch in {
        "npm": "npx -y notes@1.2.3",
        "pypi": "uvx notes@1.2.3",
        "nuget": "dnx --yes notes@1.2.3 --",
        "oci": "docker run -i --rm -e KEY notes:1.2.3",
    }.items():
        server, notes = described({"folder": "/data"}, packages=[package | {"registryType": kind}])
        assert " ".join([server["command"], *server["args"]]) == f"{launch} /data --mode ro"
        assert (server["env"], server["description"], notes) == ({"KEY": "${INPUT_KEY}"}, "Notes", "")

    server, notes = described(packages=[package | {"registry_type": "npm", "transport": {"type": "sse"}}])
    assert (server, "no stdio package" in notes) == (None, True)


def test_a_registrys_remote_comes_before_its_packages():
    headers = [
        {"name": "Authorization", "value": "Bearer {token}", "isSecret": True, "isRequired": True},
        {"name": "X-Optional", "value": "{other}", "variables": {"other": {}}},
    ]
    remote = {"type": "streamable-http", "url": URL + "/{region}", "variables": {"region": {"default": "eu"}}}
    ways = {"remotes": [{"type": "sse", "url": URL}, remote | {"headers": headers}], "packages": [{"identifier": "a"}]}

    server, notes = described({"token": "t"}, **ways)

    assert has(server, transport="http", url=f"{URL}/eu", headers={"Authorization": "Bearer t"})
    assert "a remote was taken" in notes
    assert read({"server": {"name": "a/b", **ways}, "_meta": {}}).servers[0].awaited == {"${INPUT_TOKEN}": "token"}


def test_tools_may_be_objects_with_names():
    tools = [{"name": "read", "description": "Reads."}, "list", {"name": "delete", "enabled": False}]
    assert read_entry({"url": URL, "tools": tools})[0]["allowed_tools"] == ["read", "list"]
    with pytest.raises(ConfigError, match="Each item of tools"):
        read_entry({"url": URL, "tools": [{"description": "No name"}]})
