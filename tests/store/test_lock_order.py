"""Whoever holds a tenant can go on to its rows, because nobody takes one of those first."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import connection, transaction

from routerapp.control.access.members import remove_member, save_member
from routerapp.control.access.provider_groups import apply_groups
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user, save_user
from routerapp.control.edits import locked
from routerapp.control.tenants import remove_tenant
from routerapp.store.specs import spec_of
from routerapp.store.states import record_failure
from routerapp.store.usage import Counts, add_usage
from routerapp.upstream.errors import UpstreamError
from tenants.models import HourlyUsage, Identity, Key, Server, Tenant
from tenants.revisions import touch_server
from tests.admin.forms import submit
from tests.admin.teams import OPERATOR, logged_in
from tests.api.world import Caller
from tests.harness.waiting import eventually

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no row locks"),
]


def store_a_status(server):
    record_failure(spec_of(server), UpstreamError("It is down."))


def edit(server):
    with suppress(ValidationError):
        locked(server).save()


def reconnect(server):
    touch_server(server.pk)


def in_a_transaction(work, subject):
    try:
        with transaction.atomic():
            work(subject)
    finally:
        connection.close()


def someone_waits_for_us():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))")
        return cursor.fetchone()


@pytest.mark.parametrize("work", [store_a_status, edit, reconnect])
def test_removing_a_tenant_does_not_deadlock_with_work_on_its_server(work):
    tenant = Tenant.objects.create(slug="busy")
    server = Server.objects.create(tenant=tenant, name="wiki", url="https://wiki.example.com/mcp")

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        held = locked(tenant)
        worked = pool.submit(in_a_transaction, work, server)
        eventually(someone_waits_for_us)
        held.delete()

    worked.result()
    assert not Server.objects.exists()


@pytest.mark.parametrize("removing", [True, False], ids=["removing the tenant", "editing its key"])
def test_storing_usage_does_not_deadlock_with_a_change(removing):
    tenant = Tenant.objects.create(slug="busy")
    key = Key(tenant=tenant, name="agent")
    key.generate_secret()
    key.save()
    counts = Counts(used_keys={key.pk})
    counts.by_tenant[tenant.pk]["calls"] += 1

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        held = locked(tenant if removing else key)
        flushed = pool.submit(in_a_transaction, add_usage, counts)
        eventually(lambda: flushed.done() or someone_waits_for_us())
        held.delete() if removing else held.save()

    flushed.result()
    assert HourlyUsage.objects.count() == (0 if removing else 1)


@pytest.mark.parametrize("way", ["demote", "remove", "admin", "api"])
def test_deactivating_a_user_does_not_deadlock_with_a_change_of_their_role(way):
    tenant, other = Tenant.objects.create(slug="busy"), Tenant.objects.create(slug="other")
    ann, boss = (User.objects.create_user(name) for name in ("ann", "boss"))
    member = save_member(OPERATOR, tenant, ann, "member")
    save_member(OPERATOR, other, ann, "member")
    save_member(OPERATOR, tenant, boss, "admin")
    client, api = logged_in(boss), Caller(add_token(OPERATOR, boss, {"name": "t"})[1])
    work = {
        "demote": lambda member: save_member(OPERATOR, tenant, ann, "viewer"),
        "remove": lambda member: remove_member(OPERATOR, member),
        "admin": lambda member: submit(client, member, role="viewer"),
        "api": lambda member: api.ok("DELETE", "/tenants/busy/members/ann"),
    }[way]

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        held = locked(ann)
        worked = pool.submit(in_a_transaction, work, member)
        eventually(someone_waits_for_us)
        save_user(OPERATOR, held, {"is_active": False})

    worked.result()
    assert not User.objects.get(pk=ann.pk).is_active
    assert not tenant.memberships.filter(role="member").exists()


@pytest.mark.parametrize("way", ["command", "api"])
def test_removing_a_tenant_does_not_deadlock_with_a_members_log_in(way):
    tenant = Tenant.objects.create(slug="busy", sso_groups={"staff": "member", "leads": "admin"})
    identity = Identity.objects.create(user=User.objects.create_user("ann"), issuer="idp", subject="ann")
    api = Caller(add_token(OPERATOR, add_user(OPERATOR, {"username": "root", "is_superuser": True}), {"name": "t"})[1])
    Tenant.objects.create(slug="other", sso_groups={"staff": "member"})
    apply_groups(identity, ["staff"])
    work = {
        "command": lambda tenant: remove_tenant(OPERATOR, tenant),
        "api": lambda tenant: api.ok("DELETE", "/tenants/busy"),
    }[way]

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        locked(identity.user)
        removed = pool.submit(in_a_transaction, work, tenant)
        eventually(someone_waits_for_us)
        apply_groups(identity, ["staff", "leads"])

    removed.result()
    assert [member.tenant.slug for member in identity.user.memberships.all()] == ["other"]
