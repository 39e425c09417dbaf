"""What a worker reads from the database for an app's tokens."""

import secrets
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from routerapp.control.access.apps import allow_app, end_grant
from routerapp.control.actor import Actor
from routerapp.gateway.tenants.directory import Directory
from tenants.models import Tenant
from tenants.models.bearer import digest_of
from tests.harness.waiting import PATIENCE_SECONDS


@pytest.fixture
def consent(transactional_db):
    tenant, user = Tenant.objects.create(slug="acme", oauth=True), User.objects.create(username="mia")
    tenant.memberships.create(user=user, role="member")

    def grant(client):
        return allow_app(Actor.of(user, "admin"), tenant, client, client).grants.create(code_digest=secrets.token_hex())

    return grant


def issue(grant, minutes=60):
    token, ends = f"tca_{secrets.token_hex()}", timezone.now() + timedelta(minutes=minutes)
    grant.pairs.create(access_digest=digest_of(token), refresh_digest=secrets.token_hex(), expires_at=ends)
    return token


def test_a_known_token_reads_nothing_and_a_new_one_reloads_no_tenant(worker, consent, monkeypatch):
    monkeypatch.setattr("routerapp.gateway.tenants.live._TRUST_SECONDS", PATIENCE_SECONDS)  # nothing polls here
    grant = consent("Notes")
    first = worker.principal(token := issue(grant))
    worker.reads.clear()

    assert worker.principal(token) is first
    assert worker.reads == []

    refreshed, again, other = (worker.principal(issue(each)) for each in (grant, consent("Notes"), consent("Mail")))
    worker.portal.call(worker.directory.poll)

    assert (refreshed.id, refreshed.generation) == (first.id, first.generation)
    assert (again.id, other.name) == (first.id, "app/Mail")
    assert worker.reads == ["find_app", "load_changes"] * 3 + ["revisions_of"]


def test_an_app_outlasts_its_token_and_a_refresh_through_another_worker_is_found(worker, consent):
    grant = consent("Notes")
    principal = worker.principal(issue(grant))
    grant.pairs.update(expires_at=timezone.now())
    worker.portal.call(worker.directory.load, "acme", [principal.app_pk])
    tenant = worker.directory.loaded("acme")

    assert tenant.current(principal) == principal
    assert tenant.principals.awaits_refresh(principal)

    issue(grant)
    worker.portal.call(worker.directory.load, "acme", [principal.app_pk])

    assert not tenant.principals.awaits_refresh(principal)


def test_a_grant_that_ends_during_a_tenants_first_load_is_not_let_in(worker, consent):
    token = issue(grant := consent("Notes"))

    class Loader:
        async def run(self, job, *arguments):
            loaded = await worker.run(job, *arguments)
            await worker.run(end_grant, grant)
            return loaded

    directory = Directory(worker, Loader(), lambda *_: None)

    assert worker.portal.call(directory.authenticate, "acme", token) is None
    assert directory.loaded("acme")
