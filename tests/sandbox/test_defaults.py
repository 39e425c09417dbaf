"""What a command gets with no flags, behind a real gateway."""

import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

from tests.harness.databases import migrated_sqlite
from tests.harness.installation import ROOT, Installation
from tests.harness.npm import official_server
from tests.sandbox.shell import SHELL_COMMAND, SHELL_SERVER
from tests.servers.launch import text_of


@pytest.fixture
def installation(tmp_path):
    with Installation(tmp_path, DATABASE_URL="") as fresh:
        fresh.sandboxes = True
        yield fresh


def member(tenant, name):
    tenant.cli("user", "add", name, "--role", "member")
    return tenant.add_key(name, "--user", name)


def run(tenant, line, key=None):
    return text_of(tenant.client(key=key).invoke("run", {"line": line}, "shell"))


def test_a_script_reads_its_project_and_not_the_keys_and_each_member_has_a_home(installation, tmp_path_factory):
    shutil.copy(SHELL_SERVER, installation.folder / "probe.py")
    tenant = installation.serve().new_tenant()
    added = installation.attempt("-t", tenant.slug, "add", "shell", "--", sys.executable, "-S", "probe.py")
    assert f"shell is sandboxed. It may read {installation.folder}." in added.stderr
    ann, bob = member(tenant, "ann"), member(tenant, "bob")

    assert "No such file" in run(tenant, f"cat {installation.home}/encryption.keys", ann)
    assert "Read-only" in run(tenant, "touch probe.py", ann)
    run(tenant, "echo hers > ~/fact", ann)
    run(tenant, "echo his >> ~/fact", bob)
    run(tenant, "echo ours >> ~/fact")
    keys = (ann, bob, tenant.add_key("second"))
    assert [run(tenant, "cat ~/fact", key) for key in keys] == ["hers", "his", "ours"]

    notes = tmp_path_factory.mktemp("notes")
    tenant.change("add", "files", "--", *official_server("filesystem", notes))
    tenant.client(key=ann).invoke("write_file", {"path": f"{notes}/a", "content": "written"}, "files")
    assert (notes / "a").read_text() == "written"


def test_a_command_that_is_added_in_the_users_home_sees_only_what_it_names(installation):
    installation.env["HOME"] = str(user := installation.folder)
    shutil.copy(SHELL_SERVER, user / "probe.py")
    (user / "notes").mkdir()
    (user / "diary").touch()

    installation.cli("add", "shell", "--", sys.executable, "-S", "probe.py", "notes")

    line = json.dumps({"line": "touch notes/new; ls"})
    assert installation.cli("call", "shell", "run", line).split() == ["notes", "probe.py"]
    assert (user / "notes/new").exists()


def test_no_input_leads_out_of_a_tenants_or_a_persons_folder(installation, tmp_path_factory):
    shared, own = tmp_path_factory.mktemp("shared"), tmp_path_factory.mktemp("own")
    installation.cli("library", "add", "e", "--person-folder", own, "--", *SHELL_COMMAND, f"{shared}/${{input:TEAM}}")
    gateway = installation.serve()
    first, second = gateway.new_tenant(), gateway.new_tenant()
    for tenant in (first, second):
        tenant.change("add", "shell", "--from", "e", "--set", "TEAM=other")
    ann, bob = member(first, "ann"), member(first, "bob")

    assert run(first, f"echo ours > {shared}/other/plan; echo hers > {own}/diary", ann) == ""

    everything = f"find {shared}/../{shared.name} {own} -type f | xargs -r cat"
    assert [run(first, everything, ann), run(first, everything, bob)] == ["ours\nhers", "ours"]
    assert run(second, everything) == ""
    assert [path.read_text() for path in shared.glob("tenant-*/other/plan")] == ["ours\n"]
    refused = installation.attempt("-t", second.slug, "set", "shell", "--set", "TEAM=..")
    assert "cannot hold '..'" in refused.stderr


def test_without_bubblewrap_adding_is_refused_or_asked_and_the_demo_runs(installation):
    installation.env["PATH"] = "/nowhere"
    (file := installation.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"two": {"command": "/bin/true"}}}))
    for command in (["add", "one", "--", "/bin/true"], ["import", file]):
        refused = installation.attempt(*command)
        assert refused.returncode == 1
        assert all(remedy in refused.stderr for remedy in ("apt install bubblewrap", "--no-sandbox"))
    installation.cli("import", file, "--no-sandbox")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    asked = installation.run("add", "one", "--", "/bin/true", stdin=terminal, forked=False, check=True)
    os.close(keyboard)
    os.close(terminal)

    assert "Run one unconfined?" in asked.stderr
    assert [server["sandbox"] for server in installation.json("list")] == [False, False]
    assert installation.attempt("doctor").stdout.count("It is unconfined") == 2
    installation.serve("--demo")
    assert installation.cli("-t", "demo", "call", "demo", "add", '{"a": 2, "b": 3}') == "5.0"


def test_the_demo_is_sandboxed_where_it_can_be(installation):
    installation.serve("--demo")
    assert installation.json("-t", "demo", "get", "demo")["sandbox"]
    assert installation.cli("-t", "demo", "call", "demo", "add", '{"a": 2, "b": 3}') == "5.0"


@pytest.mark.skipif(not os.environ.get("TEST_INSTALL"), reason="It downloads packages. Set TEST_INSTALL=1.")
def test_well_known_servers_need_no_flags_as_an_ordinary_user():
    migrated_sqlite()  # which that user could not make
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
    program = [sys.executable, "-m", "tests.sandbox.well_known"]
    env = os.environ | {"HOME": "/nonexistent", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(program, env=env, capture_output=True, text=True, timeout=900, check=False, **nobody)
    assert done.stdout.endswith("done\n"), done.stderr
