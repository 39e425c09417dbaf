"""Deletes the calls that have expired, their seals and their totals, in a way that the chain accounts for."""

from datetime import UTC, datetime

from django.db import transaction
from django.db.models import Min

from routerapp.store.chain.head import Head
from routerapp.store.chain.links import Kind, entries_of, extend, hash_after
from routerapp.store.chain.outbox import next_to_send, undelivered
from routerapp.store.chain.sealing import unsealed
from tenants.models import AuditRow, HourlyUsage, Seal, ToolUsage

BATCH = 500
_SEALS_PER_BATCH = 100


def delete_expired(before: int) -> bool:
    """Deletes one batch from before this time, and says whether more may be left."""
    # Read first, so that SQLite's one write lock is taken only when there is something to delete.
    if (head := Head.read()) is None:
        return False
    before = _held_back(head, before)
    old = AuditRow.objects.filter(time__lt=datetime.fromtimestamp(before, UTC)).order_by("time")
    if not (rows := list(old.values_list("pk", "time")[:BATCH])):
        return _delete_seals(head, min(before, head.expired_before))
    head.expired_before = max(head.expired_before, int(rows[-1][1].timestamp()) + 1)
    with transaction.atomic():
        if head.save():
            AuditRow.objects.filter(pk__in=[pk for pk, _ in rows]).delete()
    return True


def delete_usage(before: int) -> bool:
    """Deletes one batch of the totals of hours that began before this time, and says whether more may be left."""
    if (head := Head.read()) is None:
        return False
    for model in (ToolUsage, HourlyUsage):
        old = model.objects.filter(hour__lt=datetime.fromtimestamp(before, UTC))
        if ids := list(old.values_list("pk", flat=True)[:BATCH]):
            head.counted_from = max(head.counted_from, before)
            with transaction.atomic():
                if head.save():
                    model.objects.filter(pk__in=ids).delete()
            return True
    return False


def _held_back(head: Head, before: int) -> int:
    """No call is deleted before it is sealed, and delivered if there is a sink."""
    if not AuditRow.objects.filter(time__lt=datetime.fromtimestamp(before, UTC)).exists():
        return before
    waiting = [
        AuditRow.objects.filter(unsealed(head.calls)).aggregate(time=Min("time"))["time"],
        undelivered().aggregate(time=Min("earliest"))["time"],
    ]
    return min([before, *(int(time.timestamp()) for time in waiting if time)])


def _delete_seals(head: Head, before: int) -> bool:
    """The history is kept for ever, so its entries move to a new seal."""
    if not (seals := _expired_seals(head, before)):
        return False
    head.base_number, head.base_hash = seals[-1].pk, seals[-1].hash
    unsent = next_to_send()
    changes = [
        entry._replace(kind=Kind.KEPT_CHANGE) if seal.pk < unsent else entry
        for seal in seals
        for entry in entries_of(seal)
        if entry.kind != Kind.CALL
    ]
    kept = extend(head, changes)
    with transaction.atomic():
        if head.save():
            Seal.objects.filter(pk__lte=head.base_number).delete()
            Seal.objects.bulk_create([kept] if kept else [])
    return True


def _expired_seals(head: Head, before: int) -> list[Seal]:
    """The oldest seals, up to one whose calls are all deleted. Without one, changes would be moved for ever."""
    stored = Seal.objects.filter(pk__gt=head.base_number).order_by("pk")
    ends = list(stored.exclude(earliest=None).values_list("pk", "earliest")[:_SEALS_PER_BATCH])
    last = max((pk for pk, earliest in ends if earliest and earliest.timestamp() < before), default=0)
    seals: list[Seal] = []
    previous = head.base_hash
    for seal in stored.filter(pk__lte=last):
        if seal.hash != hash_after(previous, seal):  # it stays, as evidence
            break
        if any(entry.kind == Kind.CALL and entry.time >= before for entry in entries_of(seal)):
            break
        seals.append(seal)
        previous = seal.hash
    while seals and seals[-1].earliest is None:
        seals.pop()
    return seals
