"""The folder that an imported command runs in."""

import json
import shlex
from pathlib import Path, PurePath

import pytest

from routerapp.control.importing import read_config
from tests.control.importing.samples import read, read_entry
from tests.servers.launch import stdio_command

RELATIVE = {"command": "node", "args": ["dist/index.js"]}
SHOP = PurePath("/code/shop/.mcp.json")


@pytest.mark.parametrize(
    "name",
    [
        *(".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", ".gemini/settings.json", ".codex/config.toml"),
        *("opencode.json", ".zed/settings.json", "shop.code-workspace"),
    ],
)
def test_a_projects_command_runs_in_the_project(name):
    settings, notes = read_entry({"command": "npm", "args": ["run", "mcp"]}, path=PurePath("/code/shop", name))

    assert settings["cwd"] == "/code/shop"
    assert "It runs in /code/shop." in notes


@pytest.mark.parametrize(
    ("cwd", "stored"),
    [("./server", "/code/shop/server"), (".", "/code/shop"), ("/srv", "/srv"), ("~/a", "~/a"), ("${DIR}", "${DIR}")],
)
def test_only_a_relative_cwd_starts_from_the_project(cwd, stored):
    assert read_entry({**RELATIVE, "cwd": cwd}, path=SHOP)[0]["cwd"] == stored


def test_a_relative_cwd_in_claude_codes_user_file_starts_from_its_project():
    parsed = read({"projects": {"/code/shop": {"mcpServers": {"one": {**RELATIVE, "cwd": "server"}}}}})

    assert parsed.servers[0].settings["cwd"] == "/code/shop/server"


def test_another_project_may_be_chosen():
    assert read_entry(RELATIVE, path=SHOP, values={"workspaceFolder": "/srv/shop"})[0]["cwd"] == "/srv/shop"


@pytest.mark.parametrize("name", [".cursor/mcp.json", ".codex/config.toml", ".config/opencode/opencode.json"])
def test_a_clients_own_settings_are_no_project(name):
    settings, notes = read_entry({"command": "serve", "args": ["."]}, path=Path.home() / name)

    assert "cwd" not in settings
    assert "args.0 is a relative path" in notes


@pytest.mark.parametrize(
    ("entry", "place"),
    [
        (RELATIVE, "args.0"),
        ({"command": "x", "args": ["run", "--config=./a"]}, "args.1"),
        ({"command": ".venv/bin/python"}, "command"),
        ({"command": "x", "cwd": "server"}, "cwd"),
        ({"command": "x", "env": {"DB": "data/shop.db"}}, "env.DB"),
    ],
)
def test_a_relative_path_in_pasted_text_is_reported(entry, place):
    assert f"{place} is a relative path, and its project's folder is not known" in read_entry(entry)[1]


def test_packages_images_and_addresses_are_not_paths():
    arguments = ["-y", "@acme/server.js", "mcp/github", "https://example.com/api.json", "/srv/a.js", "${HOME}/a.js"]

    assert read_entry({"command": "x", "args": arguments})[1] == ""


def test_a_file_of_any_name_gives_its_folder_to_a_script_that_lies_there(tmp_path):
    assert "cwd" not in read_entry(RELATIVE, path=tmp_path / "servers.json")[0]

    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/index.js").touch()

    assert read_entry(RELATIVE, path=tmp_path / "servers.json")[0]["cwd"] == str(tmp_path)


def test_a_file_that_is_served_in_place_keeps_the_clients_folder():
    parsed = read_config(json.dumps({"mcpServers": {"one": RELATIVE}}), path=SHOP, in_place=True)

    assert (parsed.servers[0].settings.get("cwd"), parsed.notes) == (None, [])


def test_an_imported_project_starts_from_another_folder(tenant, tmp_path):
    script = tmp_path / "dist/start"
    script.parent.mkdir()
    script.write_text(f"#!/bin/sh\nexec {shlex.join(map(str, stdio_command()))}\n")
    script.chmod(0o700)
    servers = {"argument": {"command": "sh", "args": ["dist/start"]}, "command": {"command": "./dist/start"}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))

    tenant.cli("import", tmp_path / ".mcp.json")

    assert all("echo" in tenant.cli("tools", name) for name in servers)
