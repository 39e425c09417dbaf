"""Installs well-known servers with no flags. It is a program, so that test_defaults.py can run it as another user."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.harness.installation import Installation
from tests.sandbox.test_defaults import member
from tests.servers.launch import text_of

FILESYSTEM = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31"]
MEMORY = ["npx", "-y", "@modelcontextprotocol/server-memory@2026.8.31"]


def call(tenant, server, tool, **arguments):
    return tenant.cli("call", server, tool, json.dumps(arguments))


def check_no_flags(tenant, folder):
    notes, repository, data = (folder / name for name in ("notes", "repository", "data"))
    notes.mkdir()
    data.mkdir()
    subprocess.run(["git", "init", "-q", repository], check=True)
    (repository / "new.txt").touch()

    tenant.cli("add", "files", "--", *FILESYSTEM, notes)
    call(tenant, "files", "write_file", path=f"{notes}/a", content="written")
    assert (notes / "a").read_text() == "written"

    tenant.cli("add", "facts", "--", *MEMORY)
    call(tenant, "facts", "create_entities", entities=[{"name": "kept", "entityType": "fact", "observations": []}])
    assert "kept" in call(tenant, "facts", "read_graph")

    tenant.cli("add", "git", "--", "uvx", "mcp-server-git@2026.10.19", "--repository", repository)
    call(tenant, "git", "git_add", repo_path=str(repository), files=["new.txt"])
    assert subprocess.check_output(["git", "-C", repository, "status", "-s"], text=True) == "A  new.txt\n"

    tenant.cli(
        "add", "sql", "--", "uvx", "--with", "mcp<2", "mcp-server-sqlite@2025.4.25", "--db-path", data / "app.db"
    )
    call(tenant, "sql", "create_table", query="CREATE TABLE t (n)")
    call(tenant, "sql", "write_query", query="INSERT INTO t VALUES (7)")
    with closing(sqlite3.connect(data / "app.db")) as database:
        assert database.execute("SELECT n FROM t").fetchall() == [(7,)]

    tenant.cli("add", "root", "--", *FILESYSTEM, "/")
    assert call(tenant, "root", "read_text_file", path=f"{notes}/a") == "written"
    home = tenant.installation.home
    for path in (home / "encryption.keys", next(home.glob("sandboxes/*/*/.npm/_logs/*"))):
        read = ("-t", tenant.slug, "call", "root", "read_text_file", json.dumps({"path": str(path)}))
        done = tenant.installation.attempt(*read)
        assert "ENOENT" in done.stdout + done.stderr, done


def check_members_facts(tenant, folder):
    tenant.cli("import", "-", input=tenant.installation.cli("library", "starter"))
    tenant.cli("add", "memory", "--from", "memory")
    keys = {name: member(tenant, name) for name in ("ann", "bob")}

    def invoke(name, tool, **arguments):
        return text_of(tenant.client(key=keys[name]).invoke(tool, arguments, "memory"))

    def each_sees_their_own():
        for name in keys:
            assert [each["name"] for each in json.loads(invoke(name, "read_graph"))["entities"]] == [name]

    for name in keys:
        invoke(name, "create_entities", entities=[{"name": name, "entityType": "person", "observations": []}])
    each_sees_their_own()
    tenant.gateway.stop()
    tenant.gateway = tenant.installation.serve()
    each_sees_their_own()
    tenant.installation.cli("backup", folder / "backup.tar.gz")
    with Installation(folder / "restored", migrated=False, DATABASE_URL="") as restored:
        restored.home.mkdir(mode=0o700)
        subprocess.run(["tar", "-xf", folder / "backup.tar.gz", "-C", restored.home], check=True)
        tenant.gateway = restored.serve()
        each_sees_their_own()


if __name__ == "__main__":
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # for uvx
    for check in (check_no_flags, check_members_facts):
        # Not in /tmp, which is the sandbox's own whatever it is given.
        with (
            tempfile.TemporaryDirectory(dir="/var/tmp") as scratch,
            Installation(Path(scratch, "gateway"), DATABASE_URL="") as installation,
        ):
            installation.sandboxes = True
            check(installation.serve().new_tenant(), Path(scratch))
    print("done")
