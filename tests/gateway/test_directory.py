"""When, and in which order, a worker loads its tenants' changes."""

import asyncio
import threading
import time

import pytest
from django.db import OperationalError

from routerapp.control.access.keys import add_key, revoke_key
from routerapp.gateway.tenants import directory
from routerapp.store.roster import load_changes, revisions_of
from routerapp.store.thread import DatabaseAwayError
from tenants.models import Rule, Tenant
from tests.admin.teams import OPERATOR
from tests.harness.waiting import PATIENCE_SECONDS, PROMISED_SECONDS, eventually


@pytest.fixture
def tenants(worker):
    """Loaded, and then all changed by one rule."""
    slugs = [Tenant.objects.create(slug=f"team-{number}").slug for number in range(40)]
    loaded = [worker.portal.call(worker.directory.load, slug) for slug in slugs]
    Rule.objects.create(name="stop", effect="deny", tools=["mail/*"])
    return loaded


def with_the_rule(tenants):
    return [tenant for tenant in tenants if tenant.snapshot.rules]


def test_a_call_does_not_wait_for_a_change_to_reach_every_other_tenant(worker, tenants):
    async def call():
        await worker.directory.catch_up(tenants[-1].snapshot.slug)
        return with_the_rule(tenants)

    async def call_during_a_poll():
        return await asyncio.gather(worker.directory.poll(), call())

    _, by_then = worker.portal.call(call_during_a_poll)

    assert tenants[-1] in by_then
    assert len(by_then) < 20
    assert with_the_rule(tenants) == tenants


def test_tenants_whose_load_breaks_keep_no_other_from_its_change(worker, tenants, monkeypatch):
    broken = {tenant.snapshot.slug for tenant in tenants[:10]}

    def load_or_break(slug, *arguments):
        if slug in broken:
            raise ValueError(slug)
        return load_changes(slug, *arguments)

    monkeypatch.setattr(directory, "load_changes", load_or_break)
    with pytest.raises(ValueError, match="team-"):
        worker.portal.call(worker.directory.poll)

    eventually(lambda: with_the_rule(tenants) == tenants[10:])


def fail_a_read(worker):
    def fail():
        raise OperationalError("gone")

    async def read():
        await worker.run(fail)

    with pytest.raises(DatabaseAwayError):
        worker.portal.call(read)


def test_a_revoked_key_is_refused_in_time_when_the_poll_is_late(worker):
    tenant = Tenant.objects.create(slug="acme")
    (key, revoked), (_, kept) = (add_key(OPERATOR, tenant, {"name": name}) for name in ("revoked", "kept"))
    assert worker.principal(revoked)

    revoke_key(OPERATOR, key)
    time.sleep(PROMISED_SECONDS)

    assert worker.portal.call(worker.directory.authenticate, "acme", revoked) is None
    assert worker.principal(kept)


def test_requests_that_find_a_tenant_stale_share_one_load(worker):
    _, secret = add_key(OPERATOR, Tenant.objects.create(slug="acme"), {"name": "agent"})
    worker.principal(secret)
    Rule.objects.create(name="stop", effect="deny", tools=["mail/*"])
    time.sleep(PROMISED_SECONDS)
    worker.reads.clear()

    async def many_requests():
        await asyncio.gather(*(worker.directory.authenticate("acme", secret) for _ in range(50)))

    worker.portal.call(many_requests)

    eventually(lambda: worker.directory.loaded("acme").snapshot.rules)
    assert worker.reads.count("load_changes") == 1


def test_a_known_key_is_let_in_while_the_database_hangs(worker, monkeypatch):
    _, secret = add_key(OPERATOR, Tenant.objects.create(slug="acme"), {"name": "agent"})
    principal, thawed = worker.principal(secret), threading.Event()
    monkeypatch.setattr(directory, "revisions_of", lambda slugs: thawed.wait(PATIENCE_SECONDS) and revisions_of(slugs))
    time.sleep(PROMISED_SECONDS)

    try:
        assert worker.principal(secret) == principal
        assert worker.directory.loaded("acme").is_stale  # so no call would run
        eventually(lambda: worker.directory.database_is_away)
    finally:
        thawed.set()
    eventually(lambda: not worker.directory.database_is_away)


def test_a_known_key_does_not_wait_for_a_database_that_is_known_to_be_away(worker):
    _, secret = add_key(OPERATOR, Tenant.objects.create(slug="acme"), {"name": "agent"})
    principal = worker.principal(secret)
    fail_a_read(worker)
    time.sleep(PROMISED_SECONDS)
    worker.reads.clear()

    assert worker.principal(secret) == principal
    assert worker.reads == []


def test_a_worker_with_no_tenant_learns_that_the_database_is_back(worker):
    fail_a_read(worker)

    worker.portal.call(worker.directory.poll)

    assert not worker.failure
