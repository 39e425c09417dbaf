"""Uses this version until each of its tables has rows, and saves that home for later versions to open.

A release's folder holds `database.sql`, `rows.json` (the same rows, decrypted) and `keys.json` for SQLite, the
same three under `postgresql/`, `export.json` and `surface.json`. Every key and secret in them was made for this
purpose and opens nothing else.
"""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from routerapp import __version__
from tests.harness.client import McpClient
from tests.harness.installation import ROOT, Installation
from tests.harness.people import PASSWORD, App, Browser
from tests.harness.waiting import eventually
from tests.operations.services import Postgres
from tests.operations.traffic import admin_login
from tests.servers.authorization import AuthorizationServer
from tests.servers.authorization_resource import ProtectedServer
from tests.servers.launch import SAMPLE, text_of

RELEASES = Path(__file__).with_name("releases")
KEY_FILES = ("secret.key", "encryption.keys")
ENV_SECRET, INPUT_SECRET, PASTED_SECRET = "test-only-variable", "test-only-input", "test-only-pasted"
# The stored command names these variables, so that it runs on any machine.
SAMPLE_VARIABLES = {"SAMPLE_PYTHON": sys.executable, "SAMPLE_SERVER": str(SAMPLE)}
_SAMPLE_COMMAND = ("--", "${SAMPLE_PYTHON}", "-S", "${SAMPLE_SERVER}")

# Django, django-axes and django-oauth-toolkit bring these tables, and toolcrib never writes to them.
_UNUSED = {
    *("auth_group", "auth_group_permissions", "auth_user_groups", "auth_user_user_permissions", "django_admin_log"),
    *("axes_accesslog", "axes_accessfailurelog", "axes_accessattemptexpiration"),
    *(f"oauth2_provider_{name}" for name in ("accesstoken", "devicegrant", "grant", "idtoken", "refreshtoken")),
}
_CHECK_FILLED = f"""
from django.db import connection
for table in set(connection.introspection.table_names()) - {_UNUSED}:
    with connection.cursor() as cursor:
        cursor.execute(f'SELECT 1 FROM "{{table}}"')
        assert cursor.fetchone(), f"Nothing here fills {{table}}."
"""
_RETIRE_HOST = """
from django.db import connection
connection.cursor().execute("UPDATE tenants_worker SET host = 'retired-host'")
"""
# Making these by use would take receivers, an identity provider, an authenticator and Redis.
_ADD_THE_REST = """
from django.contrib.auth.models import User
from routerapp.control.access.claims import Claims
from routerapp.control.access.sso import sign_on
from routerapp.control.provisioning.groups import MemberChanges, save_group
from routerapp.control.provisioning.people import add_person
from tenants.models import Holding, Invitee, ScimGroup, SecondFactor, Server, Tenant, Webhook
from tenants.models.chain import Sink
Webhook.objects.create(tenant=Tenant.objects.get(slug="acme"), url="http://127.0.0.1/hook", secret="test-only-hook")
sign_on(Claims({"iss": "https://id.example.com", "sub": "engineer", "groups": ["engineering"]}, {}), "test-only")
person = add_person({"userName": "starter", "externalId": "starter"})
save_group(ScimGroup(), "engineering", "", MemberChanges({person.public_id: True}))
Invitee.objects.get_or_create(user=User.objects.get(username="invited"))
SecondFactor.objects.create(user=User.objects.get(username="viewer"), secret="TESTONLYTESTONLY", last_step=1)
server = Server.objects.get(name="crm")
server.events.create(is_up=True)
Holding.objects.create(server=server.pk, principal_id="", worker=1)
Sink.objects.get_or_create(pk=1)
"""


def rows_of(installation):
    return json.loads(installation.cli("manage", "dumpdata", "tenants", "auth.user", "sessions", "axes"))


def save_release(folder):
    export = _save_home(folder)
    with Postgres() as postgres:
        _save_home(folder / "postgresql", postgres)
    _write(folder / "export.json", export)
    command = [sys.executable, "-m", "tests.operations.upgrades.surface"]
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "tests.settings"}
    _write(folder / "surface.json", subprocess.check_output(command, cwd=ROOT, env=env, text=True).strip())


def _save_home(folder, postgres=None):
    """Returns what `toolcrib export` prints of it."""
    url = postgres.url if postgres else ""
    with (
        tempfile.TemporaryDirectory() as scratch,
        Installation(scratch, DATABASE_URL=url, REDIS_URL="") as installation,
    ):
        installation.env |= SAMPLE_VARIABLES | {"LOGNAME": "operator"}
        with AuthorizationServer() as provider, ProtectedServer(provider) as protected:
            _configure(installation, protected.url, provider.add_client("known"))
            keys = _use(installation)
        installation.cli("manage", "shell", "-c", _RETIRE_HOST)
        installation.cli("manage", "shell", "-c", _CHECK_FILLED)
        keys |= {name: (installation.home / name).read_text() for name in KEY_FILES}
        texts = {
            "database.sql": _dump_postgres(postgres) if postgres else _dump_sqlite(installation.home),
            "rows.json": "[\n" + ",\n".join(map(json.dumps, rows_of(installation))) + "\n]",
            "keys.json": json.dumps(keys, indent=2),
        }
        for name, text in texts.items():
            _write(folder / name, text)
        return installation.cli("-t", "acme", "export")


def _write(path, text):
    for local in (f"{tempfile.gettempdir()}/", str(ROOT), sys.executable, json.dumps(socket.gethostname())):
        assert local not in text, f"{path.name} would name {local}, which belongs to this machine."
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


def _configure(installation, protected_url, client_secret):
    def acme(*arguments):
        installation.cli("-t", "acme", *arguments)

    installation.cli("tenant", "add", "acme", "--name", "Acme Café", "--max-result-tokens", 200)
    guards = ("--approval-tools", "add", "--disabled-tools", "crash", "--pin-tools")
    acme("add", "sample", "-e", f"API_KEY={ENV_SECRET}", *guards, *_SAMPLE_COMMAND)
    oauth = ("--oauth-grant", "client_credentials", "--client-id", "known", f"--client-secret={client_secret}")
    acme("add", "crm", "--header", "X-Api-Key: test-only-header", *oauth, protected_url)
    acme("key", "add", "retired", "--read-only", "--rate-limit", "60/minute")
    acme("key", "revoke", "retired")
    acme("user", "add", "viewer", "--role", "viewer")

    installation.cli("tenant", "set", "acme", "--oauth", "--code-mode", "--sso-group", "engineering=member")
    installation.cli("-t", "acme", "user", "add", "member", "--role", "member", "--password-stdin", input=PASSWORD)
    acme("user", "invite", "invited", "--role", "member")
    values = ("-e", "API_KEY=${input:KEY}", "-e", "OWN_TOKEN=${personal:TOKEN}")
    installation.cli("library", "add", "vetted", "--no-sandbox", *values, *_SAMPLE_COMMAND)
    acme("add", "own", "--from", "vetted", "--set", f"KEY={INPUT_SECRET}")
    acme("account", "set", "own", "--user", "member", f"TOKEN={PASTED_SECRET}")

    acme("add", "jobs", *_SAMPLE_COMMAND, "--jobs", "--era", "stateless")
    acme("override", "set", "sample", "log", "--name", "note", "--fix", 'text="Café"')
    acme("user", "set", "member", "--group", "interns")
    acme("rule", "add", "read", "--tools", "sample/echo", "--effect", "label", "--label", "untrusted")
    acme("rule", "add", "interns", "--group", "interns", "--when", '"untrusted" in seen', "--effect", "confirm")
    installation.cli("rule", "add", "cards", "--all-tenants", "--effect", "redact", "--kinds", "card")


def _use(installation):
    """Returns the secrets that are shown only once."""
    gateway, key = installation.serve(), installation.cli("-t", "acme", "key", "add", "agent")
    of_people = _use_as_people(installation, gateway)
    client = McpClient(gateway.http, f"{gateway.url}/t/acme/mcp", key, "handshake")
    assert text_of(client.invoke("echo", {"text": "naïve 'text' \0"})).startswith("naïve")
    assert not client.invoke("whoami", server="crm").get("isError")
    client.invoke("fail")
    client.invoke("crash")
    client.invoke("add", {"a": 2, "b": 3})
    client.invoke("big", {"size": 3000})
    client.invoke("add_tool", {"name": "unaccepted"})
    takes_tasks = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    McpClient(gateway.http, client.url, key, capabilities=takes_tasks).invoke("hold", server="jobs")
    client.request("resources/subscribe", {"uri": "toolcrib://sample/sample://greeting"})
    assert admin_login(gateway.http, gateway.admin_password).is_redirect
    gateway.http.cookies.delete("toolcrib_session")
    assert not admin_login(gateway.http, "wrong").is_redirect
    eventually(lambda: {"tenants.pins", "tenants.toolusage"} <= {row["model"] for row in rows_of(installation)})

    # A gateway that is killed leaves its worker's row, and a call that is still running.
    slow = {"server": "sample", "tool": "progress", "arguments": {"delay": 30}}
    params = {"name": "invoke_tool", "arguments": slow, "_meta": {"progressToken": 1}}
    with client.stream(client.message("tools/call", params)):
        gateway.kill()
    installation.cli("manage", "shell", "-c", _ADD_THE_REST)
    token = installation.cli("token", "add", "admin")
    return {"key": key, "token": token, "password": gateway.admin_password, **of_people}


def _use_as_people(installation, gateway):
    with Browser(gateway.url) as browser:
        browser.log_in("member")
        app = App(browser, f"{gateway.url}/t/acme/mcp")
    key = installation.cli("-t", "acme", "key", "add", "laptop", "--user", "member")
    result = McpClient(gateway.http, f"{gateway.url}/t/acme/mcp", key).invoke("pid", server="own")
    assert not result.get("isError"), result
    return {"client_id": app.client_id, "refresh_token": app.refresh_token, "personal_key": key}


def _dump_sqlite(home):
    with closing(sqlite3.connect(home / "toolcrib.sqlite3")) as database:
        return "\n".join(database.iterdump())


def _dump_postgres(postgres):
    """Plain SQL, without pg_dump's comments and the commands that only psql reads."""
    command = [postgres.bin / "pg_dump", "--no-owner", "--no-privileges", "--inserts", postgres.url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\n")
    return "\n".join(line for line in lines if line and not line.startswith(("--", "\\restrict", "\\unrestrict")))


if __name__ == "__main__":
    save_release(RELEASES / __version__)
    print(f"Saved {(RELEASES / __version__).relative_to(ROOT)}.")
