"""Changes that must not widen a key, or leave an installation without an operator."""

from functools import partial

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import connection, transaction

from routerapp.control.access.keys import add_key
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user, remove_user, save_user
from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.servers.changes import save_server
from routerapp.control.tenants import save_tenant
from tenants.models import Change, Server, Tenant
from tests.api.world import Caller, everything_stored
from tests.harness.agent import Agent, at_once

OPERATOR = Actor.cli()
WAYS_OUT = [
    remove_user,
    partial(save_user, changes={"is_active": False}),
    partial(save_user, changes={"is_superuser": False}),
]


@pytest.fixture
def up(db):
    server = Server(tenant=save_tenant(OPERATOR, Tenant(), {"slug": "team", "groups": {"large": ["up/big"]}}))
    save_server(OPERATOR, server, {"name": "up", "url": "https://up.example.com/mcp"})
    return server


def test_a_key_calls_the_same_tools_after_a_rename(tenant):
    tenant.add_sample("up")
    denied, allowed = (
        Agent(tenant, key=tenant.add_key(name, f"--{name}-tools", "up/echo")) for name in ("disabled", "allowed")
    )

    tenant.change("set", "up", "--name", "sample")

    assert allowed.says("echo", text="ran") == "ran"
    assert denied.use("echo", text="ran")["isError"]
    assert len(tenant.received("up")) == 1


def test_rewritten_rules_are_announced_and_recorded(up):
    add_key(OPERATOR, up.tenant, {"name": "ci", "disabled_tools": ["up/*", "x/*"]})
    add_key(OPERATOR, up.tenant, {"name": "idle", "allowed_tools": []})

    warnings = save_server(OPERATOR, up, {"name": "down"})

    assert warnings == ["The rules of the key ci, the tenant's groups now name down."]
    assert {
        change.name: change.details for change in Change.objects.filter(action="change").exclude(kind="server")
    } == {
        "ci": {"disabled_tools": {"old": ["up/*", "x/*"], "new": ["down/*", "x/*"]}},
        "team": {"groups": {"old": {"large": ["up/big"]}, "new": {"large": ["down/big"]}}},
    }


def test_a_rename_into_another_keys_rule_is_refused(up):
    add_key(OPERATOR, up.tenant, {"name": "docs", "allowed_tools": ["do*/*"]})
    before = everything_stored()

    with pytest.raises(ValidationError, match=r"the key docs, the rule do\*/\* would start to match"):
        save_server(OPERATOR, up, {"name": "down"})

    assert everything_stored() == before


@pytest.mark.parametrize(
    ("method", "body"), [("PATCH", {"active": False}), ("PATCH", {"superuser": False}), ("DELETE", None)]
)
def test_the_last_active_operator_stays(db, method, body):
    add_user(OPERATOR, {"username": "gone", "is_superuser": True, "is_active": False})
    root = Caller(add_token(OPERATOR, add_user(OPERATOR, {"username": "root", "is_superuser": True}), {})[1])

    assert "last active operator" in str(root.refused(422, method, "/users/root", body))

    root.ok("PATCH", "/users/gone", {"active": True})
    root.ok(method, "/users/root", body)


@pytest.mark.parametrize("way_out", WAYS_OUT)
def test_of_operators_who_leave_at_once_one_stays(transactional_db, way_out):
    def leave(user):
        try:
            with transaction.atomic():
                way_out(OPERATOR, locked(user))  # as a form and the API do
        except ValidationError:
            return "refused"
        finally:
            connection.close()
        return "left"

    users = [add_user(OPERATOR, {"username": name, "is_superuser": True}) for name in "abcd"]

    assert sorted(at_once([partial(leave, user) for user in users])) == ["left", "left", "left", "refused"]
    assert User.objects.filter(is_superuser=True, is_active=True).count() == 1
