"""Tenants, servers, keys, members, users and tokens, from adding to removing."""

from datetime import UTC, datetime, timedelta

import pytest

from tenants.models.bearer import digest_of
from tests.api.world import ACME, SECRET, Caller, everything_stored

WIKI = f"{ACME}/servers/wiki"


def test_an_operator_adds_changes_and_removes_a_tenant(world):
    added = world.operator.ok("POST", "/tenants", {"slug": "lab", "groups": {"z": ["a"], "b": ["c"]}})
    assert added["endpoint"].endswith("/t/lab/mcp")
    assert list(world.operator.get("/tenants/lab")["groups"]) == ["z", "b"]
    assert world.operator.ok("PATCH", "/tenants/lab", {"groups": None, "slug": "labs"})["groups"] == {}
    world.operator.ok("DELETE", "/tenants/labs")
    assert [tenant["slug"] for tenant in world.operator.get("/tenants")] == ["acme", "rival"]
    assert [tenant["slug"] for tenant in world.viewer.get("/tenants")] == ["acme"]


@pytest.mark.parametrize("path", [ACME, WIKI, f"{ACME}/keys/{{key}}", f"{ACME}/members/vic", "/users/vic"])
def test_a_reply_can_be_sent_back_and_changes_nothing(world, path):
    path, before = path.format(key=world.key.name), everything_stored()
    world.operator.ok("PATCH", path, world.operator.get(path))
    assert everything_stored() == before


def test_a_connection_test_stores_the_tools_and_each_says_whether_it_is_exposed(world):
    world.admin.ok("PATCH", WIKI, {"allowed_tools": ["echo", "ehco"], "enabled": False})
    assert world.viewer.get(f"{WIKI}/tools") == []
    outcome = world.admin.ok("POST", f"{WIKI}/test")
    tools = world.viewer.get(f"{WIKI}/tools")
    assert (outcome["ok"], outcome["protocol"], outcome["tool_count"]) == (True, "handshake", len(tools))
    assert "'ehco'" in outcome["warnings"][0]
    assert [tool["name"] for tool in tools if tool["exposed"]] == ["echo"]


def test_a_failed_refresh_is_a_502_and_keeps_the_tools(world, settings):
    count = world.admin.ok("POST", f"{WIKI}/refresh")["tool_count"]
    settings.TOOLCRIB_ALLOWED_NETWORKS = ()
    response = world.admin.send("POST", f"{WIKI}/refresh")
    assert (response.status_code, response.json()["error"]["code"]) == (502, "upstream_failed")
    assert world.viewer.get(WIKI)["status"] == "unavailable"
    assert len(world.viewer.get(f"{WIKI}/tools")) == count > 0


def test_an_empty_allow_list_differs_from_none(world):
    assert world.admin.ok("PATCH", WIKI, {"allowed_tools": []})["allowed_tools"] == []
    assert world.admin.ok("PATCH", WIKI, {"description": "Pages"})["allowed_tools"] == []
    assert world.admin.ok("PATCH", WIKI, {"allowed_tools": None})["allowed_tools"] is None


def test_a_keys_secret_is_shown_once_and_only_its_digest_is_stored(world):
    added = world.admin.ok("POST", f"{ACME}/keys", {"name": "my laptop", "expires_at": "90d"})
    assert round((datetime.fromisoformat(added["expires_at"]) - datetime.now(UTC)) / timedelta(days=1)) == 90
    assert "key" not in world.admin.get(f"{ACME}/keys/my%20laptop")
    rotated = world.admin.ok("POST", f"{ACME}/keys/{added['id']}/rotate")
    assert world.acme.keys.get(name="my laptop").digest == digest_of(rotated["key"]) != digest_of(added["key"])
    assert not any(each["key"] in str(everything_stored()) for each in (added, rotated))


def test_a_revoked_key_stays_listed_and_frees_its_name(world):
    keys, name = f"{ACME}/keys", world.key.name
    assert "name" in world.admin.refused(422, "POST", keys, {"name": name})["fields"]
    world.admin.ok("DELETE", f"{keys}/{name}")
    world.admin.refused(422, "POST", f"{keys}/{name}/rotate")
    world.admin.ok("POST", keys, {"name": name})
    assert [key["status"] for key in world.admin.get(keys) if not key["user"]] == ["revoked", "active"]
    assert world.admin.get(f"{keys}/{name}")["status"] == "active"


def test_a_token_has_its_users_rights_as_they_are_now(world):
    world.admin.ok("POST", f"{ACME}/members", {"user": "otto", "role": "viewer"})
    assert world.outsider.get("/me")["tenants"] == {"rival": "admin", "acme": "viewer"}
    world.outsider.refused(403, "PATCH", ACME, {"view": "flat"})
    world.admin.ok("PATCH", f"{ACME}/members/otto", {"role": "admin"})
    assert world.outsider.ok("PATCH", ACME, {"view": "flat"})["view"] == "flat"
    world.admin.ok("DELETE", f"{ACME}/members/otto")
    world.outsider.refused(404, "GET", ACME)


@pytest.mark.parametrize("user", ["nobody", "vic"])
def test_a_new_member_is_a_user_who_is_not_one_yet(world, user):
    assert list(world.admin.refused(422, "POST", f"{ACME}/members", {"user": user, "role": "admin"})["fields"]) == [
        "user"
    ]


def test_a_token_ends_when_it_expires_or_is_revoked_or_its_user_goes(world):
    expired = world.operator.ok("POST", "/users/vic/tokens", {"expires_at": "2020-01-01"})
    (own,) = world.admin.get("/tokens")
    world.admin.ok("DELETE", f"/tokens/{own['id']}")
    world.operator.ok("PATCH", "/users/otto", {"active": False})
    for caller in (Caller(expired["token"]), world.admin, world.outsider):
        caller.refused(401, "GET", "/me")
    assert world.viewer.get("/me")["name"] == "vic"
    world.operator.ok("DELETE", "/users/vic")
    world.viewer.refused(401, "GET", "/me")


def test_a_new_user_gets_a_password_and_a_token_that_are_not_stored(world, django_user_model):
    assert "password" not in world.operator.ok("POST", "/users", {"name": "nia", "password": SECRET})
    token = world.operator.ok("POST", "/users/nia/tokens")["token"]
    assert Caller(token).get("/me")["name"] == "nia"
    assert django_user_model.objects.get(username="nia").check_password(SECRET)
    assert token not in str(everything_stored())
