"""What the admin, the API and the CLI all rely on, and no single request can show."""

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from routerapp.control.access.keys import add_key, revoke_key, rotate_key, save_key
from routerapp.control.access.members import remove_member, save_member
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user
from routerapp.control.actor import Actor
from routerapp.control.servers.changes import check_server, remove_server, save_server
from routerapp.control.tenant_config import apply_config
from routerapp.control.tenants import remove_tenant, save_tenant
from tenants.models import Change, Server, Tenant
from tests.api.world import everything_stored

OPERATOR = Actor.cli()


@pytest.fixture
def wiki(db):
    server = Server(tenant=save_tenant(OPERATOR, Tenant(), {"slug": "team"}))
    save_server(OPERATOR, server, {"name": "wiki", "url": "https://wiki.example.com/mcp", "headers": {"X-Key": "old"}})
    return server


def member(tenant, role):
    user = add_user(OPERATOR, {"username": f"{tenant.slug}-{role}"})
    save_member(OPERATOR, tenant, user, role)
    return Actor.of(user, "admin")


def test_a_stale_copy_does_not_undo_someone_elses_change(wiki):
    save_server(OPERATOR, Server.objects.get(pk=wiki.pk), {"disabled_tools": ["drop_*"]})

    save_server(OPERATOR, wiki, {"description": "Wiki"})

    assert (wiki.description, wiki.disabled_tools) == ("Wiki", ["drop_*"])


def test_a_value_put_on_the_instance_gets_past_no_check(wiki):
    wiki.host_access = True

    save_server(member(wiki.tenant, "admin"), wiki, {"description": "Wiki"})

    assert not Server.objects.get(pk=wiki.pk).host_access


def test_a_change_does_not_bring_back_a_removed_row(wiki):
    remove_server(OPERATOR, Server.objects.get(pk=wiki.pk))

    with pytest.raises(ValidationError, match="has been removed"):
        save_server(OPERATOR, wiki, {"description": "Wiki"})


def test_a_check_or_a_change_to_the_same_values_stores_nothing(wiki):
    before = everything_stored()

    check_server(OPERATOR, wiki, {"description": "Wiki", "headers": {}})
    save_server(OPERATOR, wiki, {"name": "wiki", "headers": {"X-Key": "old"}})

    assert everything_stored() == before


def test_the_history_says_that_a_secret_changed_but_not_to_what(wiki):
    secrets = {"headers": {"X-Key": "hunter2"}, "env": {"KEY": "hunter2"}, "client_secret": "hunter2"}

    save_server(OPERATOR, wiki, {"url": f"{wiki.url}?api_key=hunter2", "args": ["--token", "hunter2"], **secrets})

    details = Change.objects.first().details
    assert set(details) == {"url", "args", "headers.X-Key", "env.KEY", "client_secret"}
    assert "hunter2" not in str(details)


@pytest.mark.parametrize(
    "changes", [{"description": 5}, {"args": "-y"}, {"headers": ["X-Key"]}, {"call_timeout": "soon"}, {"tenant_id": 1}]
)
def test_a_wrong_type_or_an_unknown_setting_is_refused_by_name(wiki, changes):
    with pytest.raises(ValidationError) as refusal:
        save_server(OPERATOR, wiki, changes)

    assert list(refusal.value.message_dict) == list(changes)


@pytest.mark.parametrize("who", ["a viewer", "another tenant's admin", "an inactive operator", "nobody"])
def test_rights_are_checked_here_even_if_a_door_forgets_to(wiki, who):
    team = wiki.tenant
    key, _ = add_key(OPERATOR, team, {"name": "agent"})
    admin = member(team, "admin").user
    retired = add_user(OPERATOR, {"username": "retired", "is_superuser": True, "is_active": False})
    actor = {
        "a viewer": member(team, "viewer"),
        "another tenant's admin": member(save_tenant(OPERATOR, Tenant(), {"slug": "other"}), "admin"),
        "an inactive operator": Actor.of(retired, "admin"),
        "nobody": Actor("nobody", "api"),
    }[who]
    before = everything_stored()

    for change, *arguments in (
        (save_tenant, team, {"view": "flat"}),
        (remove_tenant, team),
        (apply_config, team, {"servers": []}),
        (save_server, wiki, {"enabled": False}),
        (remove_server, wiki),
        (add_key, team, {"name": "mine"}),
        (save_key, key, {"read_only": True}),
        (rotate_key, key),
        (revoke_key, key),
        (save_member, team, admin, "viewer"),
        (remove_member, admin.memberships.get()),
        (add_user, {"username": "friend"}),
        (add_token, admin, {}),
    ):
        with pytest.raises(PermissionDenied):
            change(actor, *arguments)

    assert everything_stored() == before
