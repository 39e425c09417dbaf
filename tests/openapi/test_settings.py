"""Who may name which document, and what a change of it does to the server's secrets."""

import json

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from routerapp.admin.base import page_url
from routerapp.control.access.tokens import add_token
from routerapp.control.actor import Actor
from routerapp.control.importing import export_config, import_config
from routerapp.control.importing.merging import stored_settings
from routerapp.control.importing.reading import read_config
from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from routerapp.control.servers.inspection import inspect_server
from tenants.models import Change, LibraryEntry, Server, Tenant
from tests.admin.teams import OPERATOR, add_member, logged_in
from tests.api.world import Caller
from tests.openapi.documents import document, operation

BASE, DOCUMENT = "https://shop.example/v1", "https://shop.example/openapi.json"
HEADERS = {"X-Key": "hunter2"}


@pytest.fixture
def team(db):
    return Tenant.objects.create(slug="team")


@pytest.fixture
def file(tmp_path):
    server = {"url": "https://{name}.example/v1", "variables": {"name": {"default": "shop"}}}
    (tmp_path / "shop.json").write_text(json.dumps(document({}, servers=[server])))
    return tmp_path / "shop.json"


def test_only_an_operator_names_a_file_and_its_base_url_is_read_once(team, file):
    admin = add_member(team, "ada", "admin")
    caller = Caller(add_token(OPERATOR, admin, {"name": "t"})[1])
    for source in (str(file), f"{file}.gone", f"file://{file}", "${HOME}", "shop.json"):
        body = {"name": "shop", "openapi": source, "url": BASE}
        assert "host access, which an operator grants" in str(
            caller.refused(422, "POST", "/tenants/team/servers", body)
        )
    caller.refused(403, "POST", "/tenants/team/servers", {"name": "shop", "openapi": str(file), "host_access": True})

    server = Server(tenant=team)
    notices = save_server(OPERATOR, server, {"name": "shop", "openapi": str(file), "host_access": True})
    assert (server.transport, notices) == ("openapi", [f"shop sends its calls to {BASE}, as its document says."])
    with pytest.raises(PermissionDenied):
        save_server(Actor.of(admin, "api"), server, {"openapi": str(file.with_name("other"))})
    file.write_text(json.dumps(document({}, servers=[{"url": "https://other.example/${HOME}"}])))
    save_server(OPERATOR, server, {"headers": HEADERS})
    assert server.url == BASE
    with pytest.raises(ValidationError, match="Give the API's base URL"):
        save_server(OPERATOR, server, {"url": None})


def test_secrets_stay_behind_when_the_document_decides_a_new_origin(team):
    caller, path = (
        Caller(add_token(OPERATOR, add_member(team, "ada", "admin"), {"name": "t"})[1]),
        "/tenants/team/servers",
    )
    added = caller.ok("POST", path, {"name": "shop", "openapi": f"{DOCUMENT}?token=hunter2", "headers": HEADERS})
    assert (added["transport"], added["url"], added["openapi"]) == ("openapi", "", f"{DOCUMENT}?token=********")
    caller.ok("PATCH", f"{path}/shop", {"openapi": added["openapi"]})
    assert team.servers.get().openapi.endswith("hunter2")
    assert "hunter2" not in str([export_config(team), *Change.objects.values_list("details")])

    assert caller.ok("PATCH", f"{path}/shop", {"openapi": "https://docs.example/a", "url": BASE})["headers"]
    assert not caller.ok("PATCH", f"{path}/shop?confirm=true", {"url": None})["headers"]


def test_import_export_and_the_library(team, file):
    entries = {"near": {"openapi": "shop.json", "headers": HEADERS}, "far": {"openapi": DOCUMENT}}
    import_config(OPERATOR, team, read_config(json.dumps({"mcpServers": entries}), path=file.with_name("mcp.json")))
    save_entry(OPERATOR, LibraryEntry(), {"name": "shop", "openapi": str(file), "host_access": True})
    admin = Actor.of(add_member(team, "ada", "admin"), "api")
    save_server(admin, Server(tenant=team), {"name": "made", "library_entry": "shop"})
    assert list(team.servers.values_list("transport", "openapi", "url")) == [
        ("openapi", str(file), BASE),
        ("openapi", DOCUMENT, ""),
        ("openapi", str(file), BASE),
    ]

    exported, other = json.dumps(export_config(team)), Tenant.objects.create(slug="other")
    assert import_config(OPERATOR, team, read_config(exported), prune=True, library=True).is_empty
    import_config(OPERATOR, other, read_config(exported, {"near.headers.X-Key": "hunter2"}))
    assert list(map(stored_settings, other.servers.all())) == list(map(stored_settings, team.servers.all()))


def test_the_servers_page_names_what_is_left_out(team, file, shop):
    file.write_text(json.dumps(document({"/a": {"put": operation("upload", body={"$ref": "<b>.json"})}})))
    server = Server(tenant=team)
    save_server(OPERATOR, server, {"name": "shop", "openapi": str(file), "url": shop.url, "host_access": True})
    inspect_server(OPERATOR, server)
    page = logged_in(add_member(team, "ada", "admin")).get(page_url(server)).text
    assert "<strong>upload</strong>" in page
    assert "&lt;b&gt;.json" in page
