"""The page that overrides a tool, and the setting behind it in a file, the API and the library."""

import json

import pytest
from django.core.exceptions import ValidationError

from routerapp.admin.base import page_url
from routerapp.control.importing import export_config, import_config, read_config
from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from routerapp.control.servers.overrides import overrides_json, save_override
from tenants.models import Change, LibraryEntry, Server, ServerState
from tests.admin.forms import fields_of
from tests.admin.teams import OPERATOR
from tests.catalog.builders import TEXT, definition

QUERY = definition("q", sql=TEXT, owner=TEXT, share={"type": "number"}, note={})
OVERRIDE = {"name": "ask", "fixed": {"owner": "${user}", "share": 0.5, "note": None}}


def listing(server):
    ServerState.objects.update_or_create(server=server, defaults={"listing": {"tools": [QUERY]}, "digest": ""})
    return Server.objects.get(pk=server.pk)


def test_the_page_saves_shows_and_removes_an_override(operator, ours):
    server = listing(ours.local)
    url = page_url(server).replace("change/", "override/?tool=q")
    opened = fields_of(operator.get(url))

    assert "refuses the value of share" in operator.post(url, opened | {"fix_share": "half"}).text
    typed = {"name": "ask", "fix_owner": "${user}", "fix_share": "0.5", "fix_note": "null"}
    assert operator.post(url, opened | typed).status_code == 302
    assert listing(server).overrides == {"q": OVERRIDE}
    assert Change.objects.latest("pk").details["overrides"] == {"old": {}, "new": {"q": OVERRIDE}}
    assert "<code>ask</code>" in operator.get(page_url(server)).text

    assert "changed while the page was open" in operator.post(url, opened | {"name": "stale"}).text
    reopened = fields_of(operator.get(url))
    assert operator.post(url, reopened).status_code == 302
    assert listing(server).overrides == {"q": OVERRIDE}
    operator.post(url, reopened | dict.fromkeys(typed, ""))
    assert listing(server).overrides == {}


def test_an_export_brings_the_same_values_back(operator, ours, theirs):
    server = Server(tenant=ours.tenant)
    save_server(OPERATOR, server, {"name": "db", "url": "https://db.invalid/mcp", "overrides": {"q": OVERRIDE}})
    content = json.dumps({"mcpServers": {"db": export_config(ours.tenant)["mcpServers"]["db"]}})

    import_config(OPERATOR, theirs.tenant, read_config(content))

    assert json.dumps(theirs.tenant.servers.get(name="db").overrides) == json.dumps({"q": OVERRIDE})


def test_a_tenant_adds_to_a_library_entrys_override_and_cannot_change_its_values(ours):
    entry, server = LibraryEntry(), Server(tenant=ours.tenant)
    save_entry(OPERATOR, entry, {"name": "db", "url": "https://db.invalid/mcp"})
    save_server(OPERATOR, server, {"name": "db", "library_entry": "db"})
    save_override(OPERATOR, entry, "q", {"fixed": {"owner": "us"}})

    with pytest.raises(ValidationError, match="entry fixes owner"):
        save_override(OPERATOR, listing(server), "q", {"fixed": {"owner": "them"}})
    save_server(OPERATOR, server, {"overrides": {"q": {"name": "ask", "fixed": {"owner": "them", "sql": "s"}}}})

    [override] = overrides_json(listing(server))
    assert (override["name"], override["fixed"]) == ("ask", {"owner": "us", "sql": "s"})


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"q": {"fix": {"a": 1}}}, "has only a name"),
        ({"q": {"name": "a b"}}, "letters, digits"),
        ({"q": {"name": "a"}, "r": {"name": "a"}}, "Another override"),
        ({"q": {"fixed": {"a": "${USER}"}}}, "is filled"),
        ({"q": {"fixed": {"a": "ghp_" + "a1B2" * 9}}}, "credential"),
        ({"q": {"fixed": {"dbPassword": "hunter22"}}}, "credential"),
        ({"q": {"fixed": {"secret_key": "hunter22"}}}, "credential"),
        ({"q": {"fixed": {"headers": {"X-Api-Key": "hunter22"}}}}, "credential"),
        ({"q": {"fixed": {"a": "postgres://ann:hunter22@db/x"}}}, "credential"),
        ({"q": {"fixed": {"a": float("nan")}}}, "cannot carry"),
    ],
)
def test_a_malformed_override_is_refused(ours, overrides, reason):
    with pytest.raises(ValidationError, match=reason):
        save_server(OPERATOR, ours.local, {"overrides": overrides})


def test_a_value_that_only_names_a_secret_may_be_fixed(ours):
    fixed = {"secret_name": "prod-db", "project_key": "HERONS", "secret": "users/${user}", "repo": "ssh://git@host/x"}
    save_server(OPERATOR, ours.local, {"overrides": {"q": {"fixed": fixed}}})
    assert ours.local.overrides["q"]["fixed"] == fixed
