import json

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from routerapp.api.etags import RESOURCES
from routerapp.api.root import api
from tenants.models import Key, Server
from tests.api.world import ACME, everything_stored

WIKI = f"{ACME}/servers/wiki"


def send(caller, method, path, body=None, etag=None):
    headers = {"Authorization": f"Bearer {caller.token}"} | ({"If-Match": etag} if etag else {})
    return Client().generic(method, f"/api/v1{path}", json.dumps(body or {}), "application/json", headers=headers)


# Its values are write-only, so nobody edits a copy that could be stale.
OWN_ACCOUNT = "/api/v1/me/accounts/{tenant}/{server}"


def test_every_resource_that_can_be_changed_has_both_headers_in_the_schema():
    paths = api.get_openapi_schema()["paths"]
    assert {path for path, methods in paths.items() if {"patch", "put"} & set(methods)} == {*RESOURCES, OWN_ACCOUNT}
    for path in RESOURCES:
        for method, operation in paths[path].items():
            assert ("If-Match" in [each["name"] for each in operation["parameters"]]) == (method != "get")
        assert "ETag" in paths[path]["get"]["responses"][200]["headers"]


@pytest.mark.parametrize(
    ("method", "path", "first", "second"),
    [
        ("PATCH", ACME, {"name": "a"}, {"name": "b"}),
        ("PATCH", WIKI, {"headers": {"A": "1"}}, {"headers": {"A": "2"}}),
        ("PATCH", f"{ACME}/keys/{{key}}", {"read_only": True}, {"name": "renamed"}),
        ("PATCH", f"{ACME}/members/vic", {"role": "admin"}, {"role": "viewer"}),
        ("PATCH", "/users/vic", {"active": False}, {"active": True}),
        ("PUT", f"{ACME}/config", {"servers": []}, {"name": "b"}),
        ("PUT", f"{ACME}/webhook", {"url": "http://127.0.0.1/a"}, {"url": "http://127.0.0.1/b"}),
    ],
)
def test_a_stale_tag_changes_nothing_and_a_current_one_passes(world, method, path, first, second):
    path = path.format(key=world.key.name)
    old = send(world.operator, "GET", path)["ETag"]
    new = send(world.operator, method, path, first, old)["ETag"]
    assert old != new == send(world.operator, "GET", f"{path}/")["ETag"]
    before = everything_stored()
    for stale in (method, *(() if path.endswith("config") else ["DELETE"])):
        refused = send(world.operator, stale, path, second, old)
        assert (refused.status_code, refused.json()["error"]["code"]) == (412, "precondition_failed")
    assert everything_stored() == before
    assert send(world.operator, method, path, second, f"{old}, {new}").status_code == 200


def test_use_does_not_change_a_tag(world):
    paths = [WIKI, f"{ACME}/keys/{world.key.name}", f"{ACME}/config"]
    before = [send(world.admin, "GET", path)["ETag"] for path in paths]
    Key.objects.update(last_used_at=timezone.now())
    world.admin.ok("POST", f"{WIKI}/test")
    assert [send(world.admin, "GET", path)["ETag"] for path in paths] == before


def test_a_star_needs_the_resource_and_rights_come_first(world):
    assert send(world.viewer, "PATCH", WIKI, etag='"wrong"').status_code == 403
    assert send(world.admin, "PATCH", "/tenants/rival", etag='"wrong"').status_code == 404
    assert send(world.admin, "PATCH", WIKI, etag="unquoted").status_code == 412
    assert send(world.admin, "DELETE", f"{ACME}/webhook", etag="*").status_code == 204
    assert send(world.admin, "DELETE", f"{ACME}/webhook", etag="*").status_code == 412


def test_a_change_that_drops_the_sign_in_warns(world):
    server = Server.objects.get(name="wiki", tenant=world.acme)
    world.admin.ok("PATCH", WIKI, {"oauth_grant": "authorization_code"})
    server.credentials.create(kind="tokens")
    assert "signs wiki out" in world.admin.ok("PATCH", WIKI, {"client_id": "another"})["warnings"][0]


def test_a_dry_run_compares_the_tag_and_opens_no_transaction(world):
    path, etag = f"{ACME}/config?dry_run=true", send(world.admin, "GET", f"{ACME}/config")["ETag"]
    assert send(world.admin, "PUT", path, {"name": "b"}, '"stale"').status_code == 412
    with CaptureQueriesContext(connection) as queries:
        assert send(world.admin, "PUT", path, {"name": "b"}, etag)["ETag"] == etag
    assert [each["sql"] for each in queries if each["sql"].startswith(("BEGIN", "SAVEPOINT"))] == []
