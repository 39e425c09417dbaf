import json
from datetime import timedelta

import pytest
from cryptography.fernet import Fernet
from django.db.models import Q, Sum
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.control.records.report import report
from routerapp.control.records.verifying import verify
from routerapp.store.chain import outbox
from routerapp.store.chain.head import BrokenHeadError
from tenants.models import AuditRow, ChainHead, Change, Seal, ToolUsage
from tests.record.logs import DAY, call, change, drain, end, expire, head, problems, seal, sql

pytestmark = pytest.mark.django_db


def lose_encryption_key(settings):
    settings.TOOLCRIB_ENCRYPTION_KEYS = [Fernet.generate_key().decode()]


def lose_both_keys(settings):
    lose_encryption_key(settings)
    settings.SECRET_KEY = "another"


BREAKS = {
    "keys lost": lose_both_keys,
    "head edited": lambda _: sql("UPDATE tenants_chainhead SET state = state || ' '"),
    "head garbled": lambda _: sql("UPDATE tenants_chainhead SET state = '[1'"),
    "head removed": lambda _: ChainHead.objects.all().delete(),
}


def resume():
    with pytest.raises(BrokenHeadError):
        problems()
    assert not outbox.health().is_sealing
    rotate_secrets(Actor.cli(), discard_unreadable=True)


@pytest.mark.parametrize("cause", BREAKS)
def test_after_a_broken_head_each_call_is_sent_counted_and_expired_once(settings, cause):
    settings.TOOLCRIB_AUDIT_SINK_URL = "http://127.0.0.1/unused"
    call(ago=40 * DAY)
    running, edited = call(status="running"), call()
    change(args=["encrypted"])
    earlier = head()
    drain()
    unsent = call()
    seal()
    waiting = call(ago=35 * DAY)
    BREAKS[cause](settings)
    sql("UPDATE tenants_auditrow SET tool = 'other' WHERE id = %s", edited.id)

    resume()
    end(running)

    verdict = verify(Actor.cli(), earlier)
    assert (verdict.problems, bool(verdict.resumed)) == ([f"Audit row {edited.id} was changed."], True)
    lines = drain()
    assert [line["id"] for line in lines if line["type"] == "call"] == [unsent.id, running.id, waiting.id]
    assert "resume" in [line.get("action") for line in lines]
    expire(30)
    assert (AuditRow.objects.count(), ToolUsage.objects.aggregate(sum=Sum("calls"))["sum"]) == (3, 5)
    assert report(Q(), "tenant", timezone.now() - timedelta(days=99)).totals["calls"] == 5


def test_a_forged_head_hides_no_edit_or_deletion_and_admits_no_later_row():
    _, edited, deleted = call(ago=DAY), call(), call()
    earlier = head()
    AuditRow.objects.filter(pk=edited.id).update(tool="other")
    AuditRow.objects.filter(pk=deleted.id).delete()
    forged = {"calls": {"earlier": 2**40, "last": 0, "open": [edited.id]}, "expired_before": 2**32}
    ChainHead.objects.update(state=json.dumps(json.loads(ChainHead.objects.get().state) | forged))

    resume()
    added = call()
    AuditRow.objects.filter(pk=added.id).update(stamp=None)

    faults = (edited, "changed"), (deleted, "removed"), (added, "added")
    assert problems(earlier) == [f"Audit row {row.id} was {fault}." for row, fault in faults]


def test_a_seal_beyond_the_head_does_not_stop_sealing_for_good():
    call()
    seal()
    Seal.objects.create(pk=2, entries=b"", hash="0" * 64)
    call()
    resume()
    assert problems() == ["Seal 2 was changed."]


def test_erasing_a_changes_details_keeps_the_chain(settings):
    call(ago=40 * DAY)
    change(args=["encrypted"])
    change()
    earlier = head()
    erased, edited = Change.objects.order_by("pk").values_list("pk", flat=True)
    Change.objects.filter(pk=edited).update(name="other")
    lose_encryption_key(settings)

    rotate_secrets(Actor.cli(), discard_unreadable=True)

    assert Change.objects.get(action="reseal").details["entries"]["new"] == [erased]
    assert problems(earlier) == [f"History entry {edited} was changed."]
    expire(30)
    assert problems() == [f"History entry {edited} was changed."]
