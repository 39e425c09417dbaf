"""A preview only reads, so it neither waits for a writer nor makes calls wait."""

import json
from contextlib import closing, contextmanager

import pytest
from django.db import connection, connections

from routerapp.control.access.tokens import add_token
from tenants.models import Server, Tenant
from tests.admin.teams import OPERATOR, add_team, logged_in
from tests.api.world import Caller

URL = "https://example.com/mcp"
PASTED = json.dumps({"mcpServers": {"docs": {"url": URL}, "heron-remote": {"url": URL}}})


@pytest.fixture
def ours(transactional_db):
    return add_team("heron")


@contextmanager
def write_lock_held_elsewhere():
    """Whoever asks for it meanwhile is refused at once."""
    is_sqlite = connection.vendor == "sqlite"
    tables = f"{Tenant._meta.db_table}, {Server._meta.db_table}"
    with closing(connections.create_connection("default")) as other:
        other.cursor().execute("BEGIN IMMEDIATE" if is_sqlite else f"BEGIN; LOCK {tables} IN EXCLUSIVE MODE")
        connection.cursor().execute("PRAGMA busy_timeout = 0" if is_sqlite else "SET lock_timeout = 1")
        try:
            yield
        finally:
            connection.close()


def test_the_admin_previews_a_paste_while_another_connection_writes(ours):
    client = logged_in(ours.admin)

    with write_lock_held_elsewhere():
        page = client.post("/admin/tenants/server/import/", {"tenant": ours.tenant.pk, "config": PASTED})

    assert (page.context["report"].added, list(page.context["report"].changed)) == (["docs"], ["heron-remote"])


def test_the_api_makes_a_dry_run_while_another_connection_writes(ours):
    caller = Caller(add_token(OPERATOR, ours.admin, {"name": "script"})[1])
    config = caller.get("/tenants/heron/config") | {"view": "flat", "servers": [{"name": "docs", "url": URL}]}

    with write_lock_held_elsewhere():
        report = caller.ok("PUT", "/tenants/heron/config?dry_run=true", config)

    assert (list(report["tenant"]), report["added"]) == (["view"], ["docs"])
    assert report["removed"] == ["heron-remote", "heron-local"]


def test_the_command_makes_a_dry_run_while_another_connection_writes(ours, installation, settings):
    url = installation.env.get("TOOLCRIB_DATABASE_URL", "sqlite:///").rpartition("/")[0]
    installation.env["TOOLCRIB_DATABASE_URL"] = f"{url}/{connection.settings_dict['NAME']}"
    installation.env["TOOLCRIB_HOME"] = str(settings.TOOLCRIB_HOME)

    with write_lock_held_elsewhere():
        done = installation.run("-t", "heron", "import", "-", "--dry-run", "--json", input=PASTED)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["added"] == ["docs"]
