"""Every release's home, as scripts/release-fixture saved it, still opens."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from routerapp import __version__
from tests.harness.client import McpClient
from tests.harness.waiting import eventually
from tests.operations.release import (
    ENV_SECRET,
    INPUT_SECRET,
    KEY_FILES,
    PASTED_SECRET,
    RELEASES,
    SAMPLE_VARIABLES,
    rows_of,
)
from tests.operations.traffic import admin_login
from tests.servers.launch import text_of

_SAVED = [pytest.param(folder, id=folder.name) for folder in sorted(RELEASES.iterdir())]
each_release = pytest.mark.parametrize("release", _SAVED)
each_release_with_people = pytest.mark.parametrize("release", [each for each in _SAVED if each.id != "0.1.0"])


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_home(request):
    if request.param == "sqlite":
        yield request.getfixturevalue("empty_sqlite_home")
    else:
        with request.getfixturevalue("new_cluster")() as installation:
            yield installation


def saved_for(installation, release):
    return release / "postgresql" if installation.env["TOOLCRIB_DATABASE_URL"] else release


def unpack(release, installation, more_sql=""):
    saved = saved_for(installation, release)
    keys, sql = json.loads((saved / "keys.json").read_text()), (saved / "database.sql").read_text() + more_sql
    installation.env |= SAMPLE_VARIABLES
    installation.home.mkdir()
    for name in KEY_FILES:
        (installation.home / name).write_text(keys[name])
    if url := installation.env["TOOLCRIB_DATABASE_URL"]:
        import psycopg

        with psycopg.connect(url) as database:
            database.execute(sql)
    else:
        with closing(sqlite3.connect(installation.home / "toolcrib.sqlite3")) as database:
            database.executescript(sql)
    return keys


@each_release
def test_every_row_and_secret_reads_back_after_the_migrations(release, empty_home):
    unpack(release, empty_home)

    now = {(row["model"], row["pk"]): row["fields"] for row in rows_of(empty_home)}

    for row in json.loads((saved_for(empty_home, release) / "rows.json").read_text()):
        fields = now[row["model"], row["pk"]]
        assert {name: fields[name] for name in row["fields"]} == row["fields"], row["model"]


@each_release
def test_its_key_token_password_and_server_still_work(release, empty_home):
    keys = unpack(release, empty_home)
    empty_home.cli("tenant", "set", "acme", "--max-result-tokens", 100_000)
    empty_home.cli("-t", "acme", "disable", "crm")  # its port has long been someone else's

    gateway = empty_home.serve()

    client = McpClient(gateway.http, f"{gateway.url}/t/acme/mcp", keys["key"])
    assert json.loads(text_of(client.invoke("env")))["API_KEY"] == ENV_SECRET
    assert gateway.http.get("/api/v1/tenants/acme", headers={"authorization": f"Bearer {keys['token']}"}).is_success
    assert admin_login(gateway.http, keys["password"]).is_redirect
    [interrupted] = eventually(lambda: empty_home.json("-t", "acme", "audit", "--status", "unknown"))
    assert interrupted["tool"] == "progress"


@each_release_with_people
def test_its_people_s_keys_apps_and_accounts_still_work(release, empty_home):
    keys = unpack(release, empty_home)
    empty_home.cli("tenant", "set", "acme", "--max-result-tokens", 100_000)
    empty_home.cli("-t", "acme", "disable", "crm")

    gateway = empty_home.serve(SIGN_IN_DAYS=36_500)  # or the app would have expired since

    refresh = {"grant_type": "refresh_token", **{name: keys[name] for name in ("client_id", "refresh_token")}}
    for bearer in (keys["personal_key"], gateway.http.post("/oauth/token", data=refresh).json()["access_token"]):
        client = McpClient(gateway.http, f"{gateway.url}/t/acme/mcp", bearer)
        variables = json.loads(text_of(client.invoke("env", server="own")))
        assert (variables["API_KEY"], variables["OWN_TOKEN"]) == (INPUT_SECRET, PASTED_SECRET)


@each_release
def test_its_export_imports_with_every_setting(release, empty_sqlite_home):
    file = release / "export.json"
    saved = json.loads(file.read_text())
    secrets = re.findall(r"\$\{input:(.+?)\}", json.dumps(saved["mcpServers"]))

    report = empty_sqlite_home.json("import", file, *(f"--set={name}=test-only" for name in secrets))

    assert secrets
    assert (report["added"], report["warnings"]) == (list(saved["mcpServers"]), [])
    now = empty_sqlite_home.json("export")
    assert now["toolcrib"].items() >= saved["toolcrib"].items()
    for section in saved.keys() & {"mcpServers", "library"}:
        for name, entry in saved[section].items():
            assert now[section][name].items() >= entry.items()


def test_a_database_that_a_newer_version_has_migrated_is_refused(empty_sqlite_home):
    newer = "INSERT INTO django_migrations (app, name, applied) VALUES ('tenants', '9999_later', '2030-01-01');"
    unpack(RELEASES / __version__, empty_sqlite_home, newer)

    done = empty_sqlite_home.run("list")

    assert done.returncode == 1
    assert "A newer toolcrib has migrated this database (to 9999_later)" in done.stderr
