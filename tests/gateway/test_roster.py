"""A worker that loads only what has changed must hold what a new worker would."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone

from routerapp.control.access.apps import allow_app, end_app, end_grant
from routerapp.control.access.keys import add_key, revoke_key, rotate_key
from routerapp.control.access.members import remove_member
from routerapp.control.access.provider_groups import apply_groups
from routerapp.control.access.users import remove_user, save_user
from routerapp.control.actor import Actor
from routerapp.control.provisioning.groups import MemberChanges, save_group
from routerapp.control.servers.changes import save_server
from routerapp.store import roster
from tenants.models import Grant, Identity, Key, RosterChange, Rule, ScimGroup, ScimUser, Server, Tenant
from tests.harness.loading import catch_up, live_tenant

OPERATOR = Actor("operator", "cli")


@pytest.fixture
def acme(db):
    return Tenant.objects.create(slug="acme", oauth=True, sso_groups={"staff": "member"})


def join(tenant, name, *groups):
    user = User.objects.create(username=name, password="!")
    apply_groups(Identity.objects.create(user=user, subject=name), ["staff", *groups])
    return user


def own_key(tenant, user):
    return Key.objects.create(tenant=tenant, user=user, name=secrets.token_hex(4), digest=secrets.token_hex())


def test_a_key_or_a_member_is_loaded_alone_and_other_catalogs_stay(acme):
    ann, bob = join(acme, "ann"), join(acme, "bob")
    keys = [own_key(acme, user) for user in (ann, bob)]
    live = live_tenant()
    before = [live.catalog_for(live.principals.with_secret(key.digest)) for key in keys]

    added = add_key(OPERATOR, acme, {"name": "ci"})[0]
    snapshot, loaded = catch_up(live)
    assert (snapshot, list(loaded.keys), loaded.people, loaded.accounts) == (None, [added.pk], {}, {})

    apply_groups(bob.identity, ["staff", "interns"])
    snapshot, loaded = changes = roster.load_changes("acme", live.revisions)
    assert (snapshot, list(loaded.keys), list(loaded.people)) == (None, [keys[1].pk], [bob.pk])
    assert live.update(*changes) == {str(keys[1].pk)}
    assert live.catalog_for(before[0].principal) is before[0]
    assert live.catalog_for(before[1].principal).who.groups == ("interns", "staff")


def load_during(edit):
    """The edit is committed on another connection, after the settings have been read and before the roster is."""
    load_roster = roster._roster

    def edit_and_load_roster(*arguments):
        with ThreadPoolExecutor(1) as elsewhere:
            elsewhere.submit(edit).result()
            elsewhere.submit(lambda: connection.close()).result()
        return load_roster(*arguments)

    with mock.patch.object(roster, "_roster", edit_and_load_roster):
        return live_tenant()


def test_a_key_does_not_arrive_without_the_rule_that_was_saved_before_it(transactional_db, acme):
    def add_a_rule_and_a_key():
        Rule.objects.create(name="stop", effect="deny", tools=["mail/*"])
        add_key(OPERATOR, acme, {"name": "ci"})

    live = load_during(add_a_rule_and_a_key)
    assert (len(live.principals.by_id), len(live.snapshot.rules)) == (0, 0)

    catch_up(live)
    assert (len(live.principals.by_id), len(live.snapshot.rules)) == (1, 1)


def test_a_worker_that_loads_during_a_rename_gets_names_and_rules_that_agree(transactional_db, acme):
    save_server(OPERATOR, server := Server(tenant=acme), {"name": "up", "url": "http://127.0.0.1:1/mcp"})
    add_key(OPERATOR, acme, {"name": "ci", "disabled_tools": ["up/big"]})

    live = load_during(lambda: save_server(OPERATOR, server, {"name": "down"}))

    [key], [name] = live.principals.by_id.values(), live.snapshot.specs
    assert key.scope.filter.disabled == (f"{name}/big",)


def test_a_worker_whose_place_was_swept_loads_everything(acme):
    key = own_key(acme, join(acme, "ann"))
    behind = live_tenant()
    revoke_key(OPERATOR, key)
    join(acme, "bob")
    current = live_tenant()

    RosterChange.objects.update(time=timezone.now() - timedelta(hours=1))
    roster.sweep()

    assert RosterChange.objects.count() == 1
    assert (catch_up(current).roster.is_whole, catch_up(behind).roster.is_whole) == (False, True)
    assert behind.principals.with_secret(key.digest) is None


@pytest.mark.parametrize("seed", range(2))
def test_any_run_of_changes_gives_what_a_whole_load_gives(acme, seed):
    chance, live, digests = random.Random(seed), live_tenant(), set()
    server = Server.objects.create(tenant=acme, name="crm", url="http://127.0.0.1:9/mcp")

    def name():
        return f"n{chance.getrandbits(32)}"

    def on(rows, change):
        return lambda: (found := list(rows.all().order_by("pk"))) and change(chance.choice(found))

    def log_in(user):
        grant = allow_app(Actor.of(user, "admin"), acme, "notes", "Notes").grants.create(code_digest=name())
        digests.add(digest := name())
        grant.pairs.create(access_digest=digest, refresh_digest=name(), expires_at=timezone.now() + timedelta(hours=1))
        live.update(*roster.load_changes("acme", live.revisions, [grant.app_id]))

    def keep_key(user):
        Key.objects.create(tenant=acme, name=name(), digest=name(), secret_seen_by=user, servers=[server.name])

    members, keys = User.objects.filter(is_active=True, memberships__tenant=acme), acme.keys.filter(revoked_at=None)
    changes = [
        *[lambda: join(acme, name(), "eng"), on(members, lambda user: own_key(acme, user))] * 2,
        *[on(members, log_in), on(members, keep_key)] * 2,
        on(keys, lambda key: revoke_key(OPERATOR, key)),
        on(keys.filter(user=None), lambda key: rotate_key(OPERATOR, key)),
        on(acme.apps.filter(revoked_at=None), lambda app: end_app(OPERATOR, app)),
        on(Grant.objects, end_grant),
        on(Identity.objects, lambda each: apply_groups(each, chance.sample(["staff", "eng", "ops"], 2))),
        on(members, lambda user: save_user(OPERATOR, user, {"username": name()})),
        on(members, lambda user: save_user(OPERATOR, user, {"is_active": False})),
        on(acme.memberships, lambda member: remove_member(OPERATOR, member)),
        on(User.objects, lambda user: remove_user(OPERATOR, user)),
        lambda: save_server(OPERATOR, server, {"name": name()}) and server.refresh_from_db(),
    ]

    def seen_by(tenant):
        callers = [tenant.principals.with_secret(digest) for digest in sorted(digests)]
        return [each and (each.id, each.person, each.scope, tenant.catalog_for(each).who) for each in callers]

    for change in changes[:8] + chance.sample(changes * 2, 36):
        change()
        digests.update(acme.keys.values_list("digest", flat=True))
        assert not catch_up(live).roster.is_whole
        assert seen_by(live) == seen_by(live_tenant())


@pytest.mark.parametrize("role", ["member", "admin"])
def test_a_provisioned_group_reaches_a_worker_in_a_few_queries(acme, role, django_assert_max_num_queries):
    Tenant.objects.update(sso_groups={"staff": "member", "interns": role})
    users = [join(acme, f"person-{each}") for each in range(40)]
    for user in users:
        ScimUser.objects.create(identity=user.identity, public_id=user.username, name_key=user.username, attributes={})
    key, live = own_key(acme, users[-1]), live_tenant()
    members = MemberChanges({user.username: True for user in users})

    with django_assert_max_num_queries(2 * len(users)):
        save_group(ScimGroup(), "interns", "", members)

    assert len(catch_up(live).roster.people) == len(users)
    assert live.catalog_for(live.principals.with_secret(key.digest)).who.groups == ("interns", "staff")
