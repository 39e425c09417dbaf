import json
import resource
import stat
import subprocess

import pytest
from cryptography.fernet import Fernet

from tests.harness.installation import Installation
from tests.operations.traffic import Load
from tests.sandbox.shell import SHELL_COMMAND, SHELL_SERVER, need_bubblewrap
from tests.servers.launch import environment_of


@pytest.fixture
def restore(tmp_path):
    """As docs/operations.md says to."""
    with Installation(tmp_path / "restored", migrated=False, DATABASE_URL="", REDIS_URL="") as restored:

        def unpack(archive):
            restored.home.mkdir(mode=0o700)
            subprocess.run(["tar", "-xf", archive, "-C", restored.home], check=True)
            return restored

        yield unpack


def test_a_backup_taken_under_load_restores_with_its_secrets(sqlite_home, restore, tmp_path):
    archive = tmp_path / "a backup's file.tar.gz"
    tenant = sqlite_home.serve().new_tenant()
    (sqlite_home.home / ".env").write_text("FROM_DOTENV=second-secret\n")
    tenant.add_sample("sample", "-e", "API_KEY=first-secret", "-e", "OTHER=${FROM_DOTENV}")
    session = tenant.client("handshake")

    with Load(tenant.client()) as load:
        load.await_more(load.answered)
        answered_before = set(load.answered)
        head = sqlite_home.json("audit", "--verify")["head"]
        sqlite_home.cli("backup", archive)
        load.await_more(load.answered)
    tenant.gateway.stop()

    assert not load.refused
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    restored = tenant.installation = restore(archive)
    assert {stat.S_IMODE(path.stat().st_mode) for path in restored.home.iterdir()} == {0o600}
    tenant.gateway = restored.serve()
    assert answered_before <= {row["arguments"]["text"] for row in tenant.audit()}
    session.url = tenant.url  # signed with the secret key
    environment = environment_of(session)
    assert (environment["API_KEY"], environment["OTHER"]) == ("first-secret", "second-secret")
    assert restored.attempt("doctor").returncode == 0
    assert restored.json("audit", "--verify", "--head", head)["problems"] == []


def test_what_a_server_keeps_in_its_home_is_restored(sqlite_home, restore, tmp_path):
    need_bubblewrap()
    sqlite_home.cli("add", "shell", "--sandbox", "--read-path", SHELL_SERVER, "--", *SHELL_COMMAND)
    sqlite_home.cli("call", "shell", "run", json.dumps({"line": "mkdir data; echo a fact > data/memory"}))

    sqlite_home.cli("backup", tmp_path / "backup.tar.gz")

    restored = restore(tmp_path / "backup.tar.gz")
    assert restored.cli("call", "shell", "run", json.dumps({"line": "cat data/memory"})) == "a fact"


def test_keys_given_in_the_environment_are_in_the_backup(sqlite_home, restore, tmp_path):
    sqlite_home.env["TOOLCRIB_ENCRYPTION_KEYS"] = Fernet.generate_key().decode()
    sqlite_home.cli("add", "tool", "-e", "API_KEY=the-secret", "--", "true")

    sqlite_home.cli("backup", "relative.tar.gz")

    restored = restore(sqlite_home.folder / "relative.tar.gz")
    assert restored.json("get", "tool", "--reveal")["env"] == {"API_KEY": "the-secret"}


def test_a_backup_that_cannot_be_made_says_why_and_touches_nothing(sqlite_home, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    (earlier := folder / "earlier").write_text("precious")
    refusals = {
        "already exists": [earlier],
        "There is no folder": [folder / "missing" / "new"],
        "is a directory": [folder],
        "cannot go to stdout": ["-"],
        "holds every tenant": [folder / "new", "-t", "default"],
    }

    for reason, arguments in refusals.items():
        done = sqlite_home.attempt("backup", *arguments)
        assert done.returncode != 0
        assert reason in done.stderr

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64 * 1024, 64 * 1024))

    interrupted = sqlite_home.run("backup", folder / "new", forked=False, preexec_fn=fill_the_disk)
    assert interrupted.returncode == 1
    assert "Traceback" not in interrupted.stderr
    assert list(folder.iterdir()) == [earlier]
    assert earlier.read_text() == "precious"


def test_on_postgresql_the_command_points_to_pg_dump(team, tmp_path):
    done = team.installation.attempt("backup", tmp_path / "new")

    assert done.returncode == 1
    assert "pg_dump" in done.stderr
    assert not (tmp_path / "new").exists()
