"""Sandboxed servers as an operator adds them, behind a real gateway."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.harness.installation import TOOLCRIB, Installation
from tests.harness.npm import node_modules, official_server
from tests.harness.processes import named
from tests.harness.waiting import eventually
from tests.sandbox.shell import SHELL_COMMAND, SHELL_SERVER
from tests.servers.launch import is_running, text_of

SHELL = ["--sandbox", "--read-path", SHELL_SERVER, "--", *SHELL_COMMAND]


def run(client, line, server="shell"):
    return text_of(client.invoke("run", {"line": line}, server))


def test_server_filesystem_on_the_root_finds_nothing_of_the_gateway():
    # Not in /tmp, which is the sandbox's own whatever it is given.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        Installation(folder, DATABASE_URL="", SECRET_KEY_FILE=f"{folder}/secret") as installation,
    ):
        home, secret, plain = installation.home, Path(folder, "secret"), Path(folder, "plain")
        secret.write_text("s" * 50)
        plain.write_text("plain")
        (home / ".env").write_text("TOKEN=1")
        tenant = installation.serve().new_tenant()
        tenant.change("add", "shell", "-e", "TOKEN=stored-encrypted", *SHELL)
        run(tenant.client(), "echo mine > ~/mine")
        files = official_server("filesystem", "/")
        paths = ["--read-path", "/", "--read-path", node_modules()]  # a checkout may be in /tmp
        added = installation.attempt("-t", tenant.slug, "add", "files", "--sandbox", *paths, "--", *files)
        assert "home folder" not in added.stderr
        tenant.catch_up()

        def read(path):
            return tenant.client().invoke("read_text_file", {"path": str(path)}, "files")

        assert text_of(read(plain)) == "plain"
        (other_home,) = home.glob("sandboxes/*/*/mine")
        for path in (home / "encryption.keys", home / "toolcrib.sqlite3", home / ".env", other_home):
            assert path.exists()
            assert "ENOENT" in text_of(read(path))
        assert all(read(path)["isError"] for path in (secret, "/etc/shadow"))
        assert text_of(tenant.client().invoke("list_directory", {"path": str(home)}, "files")) == ""


def test_a_home_lasts_as_long_as_its_server_and_account(gateway):
    tenant = gateway.new_tenant()

    def homes():
        return sorted(
            path.read_text().strip() for path in tenant.installation.home.glob(f"sandboxes/*/*/{tenant.slug}")
        )

    tenant.change("add", "shell", "--isolation", "key", *SHELL)
    other = tenant.client(key=tenant.add_key("other"))
    run(tenant.client(), f"echo first > {tenant.slug}; mkdir -p a/b; chmod 0 a")
    run(other, f"echo second >> {tenant.slug}")
    tenant.change("set", "shell", "--name", "renamed")
    assert run(tenant.client(), f"cat {tenant.slug}", "renamed") == "first"
    assert homes() == ["first", "second"]

    tenant.change("key", "revoke", "other")
    assert homes() == ["first"]
    tenant.change("remove", "renamed")
    assert homes() == []

    tenant.change("add", "renamed", *SHELL)
    assert run(tenant.client(), f"ls; echo third > {tenant.slug}", "renamed") == ""
    tenant.installation.cli("tenant", "remove", tenant.slug, "--yes")
    assert homes() == []


def test_idling_and_a_killed_gateway_leave_no_process(installation):
    def start():
        """Nothing, if the sandbox was idle for too long before this could look."""
        run(tenant.client(), "(trap '' TERM; setsid sleep 600 >/dev/null 2>&1 &)")
        started = psutil.Process(idling.process.pid).children(recursive=True)
        return named("bwrap", started) and started

    idling = installation.serve(IDLE_SECONDS=1)
    tenant = idling.new_tenant()
    tenant.change("add", "shell", *SHELL)
    started = eventually(start)
    eventually(lambda: not any(is_running(each.pid) for each in started))

    started = eventually(start)
    idling.kill()
    eventually(lambda: not any(is_running(each.pid) for each in started))


def test_without_bubblewrap_the_server_does_not_start(installation):
    ran = installation.folder / "ran"
    installation.cli("add", "shell", "--sandbox", "--write-path", installation.folder, "--", "/bin/touch", ran)

    missing = installation.run("doctor", env=installation.env | {"PATH": "/nowhere"})
    assert missing.returncode == 1
    assert "apt install bubblewrap" in missing.stdout
    assert "apt install bubblewrap" in installation.cli("get", "shell")

    no_namespaces = [shutil.which("bwrap"), "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"]
    command = [*no_namespaces, *TOOLCRIB, "doctor"]
    forbidden = subprocess.run(command, env=installation.env, capture_output=True, text=True, check=False)
    assert forbidden.returncode == 1
    for said in (forbidden.stdout, installation.cli("get", "shell")):
        assert all(words in said for words in ("forbids the sandbox", "AppArmor", "seccomp=unconfined")), said
    assert not ran.exists()


def test_settings_that_will_not_work_are_pointed_out(tenant):
    def add(name, *options):
        return tenant.installation.attempt("-t", tenant.slug, "add", name, *options, "--", "true").stderr

    assert "is not sandboxed, so these do not confine it" in add("open", "--no-network")
    assert "'/no/such' cannot be used" in add("lost", "--sandbox", "--read-path", "/no/such")
    assert "keeps its own data" in add("nosy", "--sandbox", "--write-path", tenant.installation.home)


def test_a_config_files_server_is_sandboxed_and_cannot_read_the_file(installation):
    project = installation.folder / "project"
    project.mkdir()
    command, *args = SHELL_COMMAND
    entry = {"command": command, "args": args, "sandbox": True, "readPaths": [SHELL_SERVER, str(project)]}
    (project / "mcp.json").write_text(json.dumps({"mcpServers": {"shell": entry}}))
    (project / ".env").write_text("TOKEN=1")

    line = json.dumps({"line": f"pwd; cat {project}/.env {project}/mcp.json"})
    said = installation.run("-c", project / "mcp.json", "call", "shell", "run", line, check=True).stdout

    assert "/server-home" in said
    assert said.count("Permission denied") == 2


@pytest.mark.skipif(not os.environ.get("TEST_INSTALL"), reason="It downloads packages. Set TEST_INSTALL=1.")
@pytest.mark.parametrize(
    ("command", "offline", "tool"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /tmp", "npm_config_offline=true", "read_file"),
        ("uvx mcp-server-time@2026.10.19", "UV_OFFLINE=1", "get_current_time"),
    ],
    ids=["npx", "uvx"],
)
def test_a_launchers_second_start_downloads_nothing(tenant, command, offline, tool):
    node_modules()
    launcher, *args = command.split()
    launcher = shutil.which(launcher) or Path(TOOLCRIB[0]).with_name(launcher)
    mirrors = [
        f"--env={name}=${{{name}}}" for name in ("npm_config_registry", "UV_DEFAULT_INDEX") if name in os.environ
    ]
    tenant.cli("add", "real", "--sandbox", *mirrors, "--", launcher, *args)
    assert tool in tenant.cli("tools", "real")

    tenant.cli("set", "real", "--no-network", "-e", offline)
    assert tool in tenant.cli("tools", "real")
    assert tenant.json("get", "real")["status"] == "ok"
