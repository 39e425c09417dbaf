"""What the guard rails store: how long, how much, and under which key."""

from datetime import timedelta

import pytest
from django.utils import timezone

from routerapp.control.access.keys import add_key
from routerapp.control.actor import Actor
from routerapp.control.approvals import NotOpenError, approve, arguments_for
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.control.webhooks import set_webhook
from routerapp.store import approvals, results
from routerapp.store.announcements import claim_announcement
from tenants import keyring
from tenants.models import Approval, ResultPart, Server, StoredResult, Tenant, Webhook
from tests.harness.approvals import ask

OPERATOR = Actor("operator", "cli")


@pytest.fixture
def acme(db, settings, tmp_path):
    settings.TOOLCRIB_HOME = tmp_path
    return Tenant.objects.create(slug="acme")


@pytest.fixture
def approval(acme):
    key, _ = add_key(OPERATOR, acme, {"name": "agent"})
    return ask(key, Server.objects.create(tenant=acme, name="bank"), "pay", {"sum": 5})


def test_any_stretch_of_a_result_is_read_back_across_its_parts(acme, monkeypatch):
    monkeypatch.setattr(results, "PART_LENGTH", 4)
    text = "aé📦\0\ud800fghijkl"
    handle = results.keep(acme.pk, "1", text)

    for start in range(len(text) + 2):
        for length in (1, 4, 5, 99):
            assert results.read(acme.pk, "1", handle, start, length).text == text[start : start + length]


@pytest.mark.parametrize(("limit", "most"), [("MAX_BYTES_PER_TENANT", 25), ("MAX_RESULTS_PER_TENANT", 2)])
def test_a_tenants_oldest_results_make_room_and_never_anothers(acme, monkeypatch, limit, most):
    monkeypatch.setattr(results, limit, most)
    rival = Tenant.objects.create(slug="rival")
    theirs = results.keep(rival.pk, "9", "x" * 10)

    handles = [results.keep(acme.pk, "1", "x" * 10) for _ in range(3)]

    assert [bool(results.read(acme.pk, "1", handle)) for handle in handles] == [False, True, True]
    assert results.read(rival.pk, "9", theirs)


def test_an_expired_result_is_not_found_and_is_then_erased(acme):
    old = results.keep(acme.pk, "1", "old")
    StoredResult.objects.update(expires_at=timezone.now())
    results.keep(acme.pk, "1", "new")

    assert results.read(acme.pk, "1", old) is None
    results.sweep()
    assert [part.text for part in ResultPart.objects.all()] == ["new"]


def test_an_expired_approval_loses_its_arguments_and_goes_a_week_later(approval):
    for days, left in ((-1, ['{"sum":5}']), (0, [""]), (7, [])):
        Approval.objects.update(expires_at=timezone.now() - timedelta(days=days))
        approvals.sweep()
        assert [row.arguments for row in Approval.objects.all()] == left


def test_a_webhook_is_told_only_the_scheme_of_a_resource(acme, approval):
    set_webhook(OPERATOR, acme, "https://hooks.invalid/a")
    held = ask(approval.key, approval.server, "db://ann:hunter2@host/pay", {}, method="resources/read")

    assert claim_announcement(Approval, held.pk).data["tool"] == "db:…"


def test_after_a_rotation_the_new_key_alone_reads_all_of_it(acme, approval):
    webhook = set_webhook(OPERATOR, acme, "https://hooks.invalid/a")
    handle = results.keep(acme.pk, "1", "long")

    assert rotate_secrets(OPERATOR).rewritten == 4
    keyring.key_file().write_text(keyring.key_file().read_text().split()[0])

    assert arguments_for(OPERATOR, Approval.objects.get()) == {"sum": 5}
    assert Webhook.objects.values_list("url", "secret").get() == (webhook.url, webhook.secret)
    assert results.read(acme.pk, "1", handle).text == "long"


def test_what_a_lost_key_made_unreadable_is_neither_read_nor_approved(acme, approval):
    handle = results.keep(acme.pk, "1", "long")
    keyring.key_file().unlink()

    rotate_secrets(OPERATOR, discard_unreadable=True)

    assert results.read(acme.pk, "1", handle) is None
    with pytest.raises(NotOpenError, match="discarded"):
        approve(OPERATOR, approval)
