"""What a worker reads from the database for an app's tokens."""

import secrets
from datetime import timedelta

import pytest
from anyio.from_thread import start_blocking_portal
from django.contrib.auth.models import User
from django.utils import timezone

from routerapp.control.access.apps import allow_app
from routerapp.control.actor import Actor
from routerapp.gateway.tenants.directory import Directory
from routerapp.store.thread import StoreThread
from tenants.models import Tenant
from tenants.models.bearer import digest_of


class Worker(StoreThread):
    def __init__(self, portal):
        super().__init__("reader")
        self.portal, self.reads, self.directory = portal, [], Directory(self, lambda tenant: None)

    def run(self, job, *arguments):
        self.reads.append(job.__name__)
        return super().run(job, *arguments)

    def principal(self, token):
        return self.portal.call(self.directory.authenticate, "acme", token)[1]


@pytest.fixture
def worker(transactional_db):
    with start_blocking_portal() as portal:
        started = portal.call(Worker, portal)
        yield started
        portal.call(started.close)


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


def test_a_known_token_reads_nothing_and_a_new_one_reloads_no_tenant(worker, consent):
    grant = consent("Notes")
    first = worker.principal(token := issue(grant))
    worker.reads.clear()

    assert worker.principal(token) is first
    assert worker.reads == []

    refreshed, again, other = (worker.principal(issue(each)) for each in (grant, consent("Notes"), consent("Mail")))
    worker.portal.call(worker.directory.poll)

    assert (refreshed.id, refreshed.generation) == (first.id, first.generation)
    assert (again.id, other.name) == (first.id, "app/Mail")
    assert worker.reads == ["find_app", "load_tokens"] * 3 + ["revisions_of"]


def test_an_app_outlasts_its_token_and_a_refresh_through_another_worker_is_found(worker, consent):
    grant = consent("Notes")
    principal = worker.principal(issue(grant))
    grant.pairs.update(expires_at=timezone.now())
    tenant = worker.portal.call(worker.directory.reload, "acme")

    assert tenant.current(principal) == principal
    assert tenant.awaits_refresh(principal)

    issue(grant)
    worker.portal.call(worker.directory.load_apps, "acme", [principal.app_pk])

    assert not tenant.awaits_refresh(principal)
