"""Goes on with the chain after keys are lost. Its seals, the sink's place and the totals all stay."""

import time
from collections.abc import Collection
from contextlib import suppress

from django.db import transaction
from django.db.models import Max, Min

from routerapp.store.chain.head import Head, Progress
from routerapp.store.chain.links import Kind, entries_of
from routerapp.store.chain.rows import CALLS, CHANGES, Log
from routerapp.store.chain.sealing import unsealed
from tenants.models import AuditRow, ChainHead, Change, Seal


@transaction.atomic
def resume_chain() -> None:
    """Signs a new head for the seals as they stand, and takes the rows that wait as they are.

    Anyone may have written the old head, so nothing that it says can have a row sealed again.
    """
    now = time.time()
    head = _claimed_head(now)
    head.calls, head.changes = _progress(CALLS, head.calls), _progress(CHANGES, head.changes)
    if last := Seal.objects.filter(pk__gte=head.number).order_by("pk").last():
        head.number, head.hash = last.pk, last.hash
    head.base_number = min(head.base_number, (Seal.objects.aggregate(pk=Min("pk"))["pk"] or head.number + 1) - 1)
    # Retention deletes the oldest calls first.
    oldest = AuditRow.objects.aggregate(time=Min("time"))["time"]
    head.expired_before = min(head.expired_before, int(oldest.timestamp() if oldest else now) + 1)
    head.resumed = now
    ChainHead.objects.all().delete()
    head.save()


@transaction.atomic
def reseal_changes(ids: Collection[int]) -> None:
    """For changes whose details are erased in the same transaction."""
    if ids and (head := Head.read(lock=True)):
        sealed = Change.objects.filter(pk__in=ids).exclude(unsealed(head.changes))
        head.changes.open += sealed.values_list("pk", flat=True)
        head.save()


def _claimed_head(now: float) -> Head:
    if row := ChainHead.objects.select_for_update().filter(pk=1).first():
        with suppress(ValueError, TypeError, KeyError):
            return Head.parse(row.state)
    return Head(Progress(), Progress(), began=now, counted_from=now)


def _progress(log: Log, claimed: Progress) -> Progress:
    rows = log.model.objects.all()
    newest = rows.aggregate(pk=Max("pk"))["pk"] or 0
    waiting = set(rows.filter(unsealed(claimed)).values_list("pk", flat=True))
    last = min(claimed.last, newest)
    for seal in Seal.objects.iterator(chunk_size=100):
        sealed = [entry.id for entry in entries_of(seal) if (entry.kind == Kind.CALL) == (log is CALLS)]
        waiting.difference_update(sealed)
        last = max([last, *sealed])
    still_open = sorted(row_id for row_id in waiting if row_id <= last)
    return Progress(earlier=min(claimed.earlier, newest), inherited=newest, last=last, open=still_open)
