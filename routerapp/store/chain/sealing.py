"""Takes the rows that have ended into the chain. Any process may, at any time."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import repeat

from django.db import transaction
from django.db.models import Max, Q

from routerapp.core.statuses import CallStatus
from routerapp.store.chain.head import BrokenHeadError, Head, Progress
from routerapp.store.chain.links import FOREIGN, Fields, extend
from routerapp.store.chain.rows import CALLS, CHANGES, MILLION, Log, Rows
from routerapp.store.totals import Totals
from tenants import keyring
from tenants.fields import check_keys
from tenants.models import AuditRow, Change
from tenants.signatures import Signer

BATCH = 2000
# Longer than any transaction.
_GAP_SECONDS = 24 * 60 * 60
_MOST_GAPS = 200
# For the last write to a row whose `open_until` has just passed.
_GRACE_SECONDS = 5


def seal_waiting() -> bool:
    """Seals one batch, and says whether more may be waiting."""
    head = Head.read() or _first_head()
    # Read and hashed before the transaction, which on SQLite holds up every call.
    calls, changes = _Sweep(CALLS, head.calls), _Sweep(CHANGES, head.changes)
    if not (calls.found or changes.found):
        return False
    seal = extend(head, changes.entries + calls.entries)
    totals = _totals_of(calls.sealed, head)
    with transaction.atomic():
        if not head.save():
            return True
        if seal:
            seal.save(force_insert=True)
            totals.add()
    return max(calls.found, changes.found) >= BATCH


def seal_if_changed(since: datetime) -> None:
    """For a command that is ending. One that changed nothing writes nothing here either."""
    head = Head.read()
    if Change.objects.filter(unsealed(head.changes) if head else ~Q(stamp=None), time__gte=since).exists():
        seal_waiting()


@contextmanager
def amending(ids: Collection[int]) -> Iterator[None]:
    """A transaction in which calls' rows may change although they had ended. They are then sealed and counted again."""
    with transaction.atomic():
        with suppress(BrokenHeadError):  # the outcome must be stored all the same
            head = Head.read(lock=True) or _first_head()
            sealed = AuditRow.objects.filter(pk__in=ids).exclude(unsealed(head.calls))
            rows = CALLS.with_ids(sealed.values_list("pk", flat=True))
            _totals_of(rows, head).take_back()
            head.calls.open += rows.ids
            head.save()  # even if none is sealed, since another process may have read them to seal them
        yield


def unsealed(progress: Progress) -> Q:
    """The rows that the chain has yet to take."""
    waiting = Q(pk__gt=progress.last) | Q(pk__in=progress.open)
    for first, last, _ in progress.gaps:
        waiting |= Q(pk__range=(first, last))
    return waiting


def _first_head() -> Head:
    check_keys()
    if not keyring.key_texts():  # with both keys in the signature, either can be replaced
        keyring.generate_first_key()
    calls, changes = (Progress(earlier=_newest_unstamped(log)) for log in (CALLS, CHANGES))
    now = time.time()
    return Head(calls, changes, began=now, counted_from=now if calls.earlier else 0)


def _totals_of(calls: Rows, head: Head) -> Totals:
    """Those from before the chain were counted at the time."""
    earlier = head.calls.earlier
    return Totals(calls.where([row_id > earlier for row_id in calls.ids]))


def _newest_unstamped(log: Log) -> int:
    return log.model.objects.filter(stamp=None).aggregate(id=Max("pk"))["id"] or 0


class _Sweep:
    """Finds one log's rows that are ready, and moves its progress past them."""

    def __init__(self, log: Log, progress: Progress) -> None:
        self._log, self._progress, self._now = log, progress, time.time()
        ended = self._take_ended()
        fresh = self._take_from_gaps() + self._take_new()
        self.found = len(ended) + len(fresh)
        is_ours = are_ours(fresh, progress, Signer())
        ours, foreign = fresh.where(is_ours), fresh.where([not each for each in is_ours])
        has_ended = self._have_ended(ours)
        progress.open += [row_id for row_id, is_over in zip(ours.ids, has_ended, strict=True) if not is_over]
        self.sealed = ended + ours.where(has_ended)
        self.entries = self._entries(self.sealed, self.sealed.digests())
        self.entries += self._entries(foreign, [FOREIGN] * len(foreign))

    def _take_ended(self) -> Rows:
        waiting = set(self._progress.open)
        if waiting and self._log is CALLS:
            waiting -= set(AuditRow.objects.filter(status=CallStatus.RUNNING).values_list("pk", flat=True))
        rows = self._log.with_ids(waiting)
        ended = rows.where(self._have_ended(rows))
        self._progress.open = sorted(set(self._progress.open) - set(ended.ids))
        return ended

    def _take_from_gaps(self) -> Rows:
        """On PostgreSQL, ids are not committed in their order."""
        gaps = self._progress.gaps
        rows = self._log.within(gaps, BATCH)
        self._progress.gaps = []
        for first, last, missed_at in gaps:
            if filled := sorted(row_id for row_id in rows.ids if first <= row_id <= last):
                self._note_gaps(first - 1, [*filled, last + 1])
            elif missed_at > self._now - _GAP_SECONDS or len(rows) == BATCH:
                self._progress.gaps.append([first, last, missed_at])
        return rows

    def _take_new(self) -> Rows:
        progress = self._progress
        rows = self._log.after(progress.last, BATCH)
        if ids := sorted(rows.ids):
            self._note_gaps(progress.last, ids)
            progress.last = ids[-1]
        progress.gaps = progress.gaps[-_MOST_GAPS:]
        return rows

    def _note_gaps(self, before: int, ids: list[int]) -> None:
        for row_id in ids:
            if before + 1 < row_id and (first := max(before, self._progress.earlier) + 1) < row_id:
                self._progress.gaps.append([first, row_id - 1, int(self._now)])
            before = row_id

    def _have_ended(self, rows: Rows) -> list[bool]:
        running, closed = CallStatus.RUNNING.value, (self._now - _GRACE_SECONDS) * MILLION
        states = zip(rows["status"], rows["open_until"], strict=True)
        return [status != running and (until is None or until <= closed) for status, until in states]

    def _entries(self, rows: Rows, digests: list[bytes]) -> list[Fields]:
        seconds = [moment // MILLION for moment in rows["time"]]
        return list(zip(repeat(self._log.kind.value), rows.ids, seconds, digests, strict=False))


def are_ours(rows: Rows, progress: Progress, signer: Signer) -> list[bool]:
    trusted = max(progress.earlier, progress.inherited)
    stamps = zip(rows.ids, rows["time"], rows["stamp"], strict=True)
    return [row_id <= trusted or signer.has_stamped(moment, stamp) for row_id, moment, stamp in stamps]
