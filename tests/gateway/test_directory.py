"""The order in which a worker loads its tenants' changes."""

import asyncio

import pytest

from routerapp.gateway.tenants import directory
from routerapp.store.roster import load_changes
from tenants.models import Rule, Tenant
from tests.harness.waiting import eventually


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
