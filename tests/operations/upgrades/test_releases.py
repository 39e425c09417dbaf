"""Every release's home, as scripts/release-fixture saved it, still opens."""

import ast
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
from tests.servers.launch import environment_of

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_home(request):
    if request.param == "sqlite":
        yield request.getfixturevalue("empty_sqlite_home")
    else:
        with request.getfixturevalue("new_cluster")(migrated=False) as installation:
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


def as_named_now(row):
    fields = dict(row["fields"])
    if row["model"] == "tenants.account" and "holder" in fields:
        fields["principal_id"] = fields.pop("holder")
        del fields["revision"]  # it only told running workers what to load again
    for name in fields.keys() & {"inputs", "env", "headers"}:
        if isinstance(fields[name], str):  # 0.2.0's dumpdata wrote Python's text for an encrypted object
            fields[name] = ast.literal_eval(fields[name])
    if row["model"] == "tenants.change" and (server_id := fields.pop("server_id", None)):
        fields["object_id"] = server_id
    if row["model"] == "tenants.hourlyusage":  # these served only a wrong estimate
        fields = {name: value for name, value in fields.items() if name not in ("router_listings", "groups_listings")}
    return fields


@each_release
def test_all_that_it_stored_reads_back_and_still_works(release, empty_home):
    """One test, because each would run the migrations again."""
    keys = unpack(release, empty_home)

    check_every_row_and_secret(release, empty_home)

    empty_home.cli("tenant", "set", "acme", "--max-result-tokens", 100_000)
    empty_home.cli("-t", "acme", "disable", "crm")  # its port has long been someone else's
    gateway = empty_home.serve(SIGN_IN_DAYS=36_500)  # or the app would have expired since
    check_key_token_password_and_server(gateway, keys)
    if release.name != "0.1.0":
        check_personal_keys_apps_and_accounts(gateway, keys)
    assert gateway.stop() == 0
    assert empty_home.json("audit", "--verify")["problems"] == []


def check_every_row_and_secret(release, installation):
    now = {(row["model"], row["pk"]): row["fields"] for row in rows_of(installation)}
    for row in json.loads((saved_for(installation, release) / "rows.json").read_text()):
        fields = now[row["model"], row["pk"]]
        stored = as_named_now(row)
        assert {name: fields[name] for name in stored} == stored, row["model"]


def check_key_token_password_and_server(gateway, keys):
    client = McpClient(gateway.http, f"{gateway.url}/t/acme/mcp", keys["key"])
    assert environment_of(client)["API_KEY"] == ENV_SECRET
    assert gateway.http.get("/api/v1/tenants/acme", headers={"authorization": f"Bearer {keys['token']}"}).is_success
    assert admin_login(gateway.http, keys["password"]).is_redirect
    [interrupted] = eventually(lambda: gateway.installation.json("-t", "acme", "audit", "--status", "unknown"))
    assert interrupted["tool"] == "progress"


def check_personal_keys_apps_and_accounts(gateway, keys):
    gateway.http.cookies.clear()
    refresh = {"grant_type": "refresh_token", **{name: keys[name] for name in ("client_id", "refresh_token")}}
    for bearer in (keys["personal_key"], gateway.http.post("/oauth/token", data=refresh).json()["access_token"]):
        client = McpClient(gateway.http, f"{gateway.url}/t/acme/mcp", bearer)
        variables = environment_of(client, "own")
        assert (variables["API_KEY"], variables["OWN_TOKEN"]) == (INPUT_SECRET, PASTED_SECRET)


@each_release
def test_its_export_imports_with_every_setting(release, sqlite_home):
    file = release / "export.json"
    saved = json.loads(file.read_text())
    secrets = re.findall(r"\$\{input:(.+?)\}", json.dumps(saved["mcpServers"]))
    for member in saved["toolcrib"].get("memberGroups", ()):  # an export holds no people
        sqlite_home.cli("user", "add", member, "--role", "member")

    report = sqlite_home.json("import", file, *(f"--set={name}=test-only" for name in secrets))

    assert secrets
    assert (report["added"], report["warnings"]) == (list(saved["mcpServers"]), [])
    now = sqlite_home.json("export")
    del saved["toolcrib"]["version"]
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
