"""Checks the audit log and the history against their chain."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from django.db.models import Count, QuerySet
from django.db.models.functions import Substr

from routerapp.control.actor import Actor
from routerapp.core.timestamps import timestamp
from routerapp.store.chain.head import Head, Progress
from routerapp.store.chain.links import FOREIGN, Entry, Kind, entries_of, hash_after, number_in
from routerapp.store.chain.rows import CALLS, CHANGES, Log
from routerapp.store.chain.sealing import BATCH, are_ours, seal_waiting, unsealed
from routerapp.store.moments import one_moment
from tenants.models import Seal
from tenants.signatures import NONCE_LENGTH, Signer

_IDS_PER_PAGE = 50_000
_SEALS_PER_PAGE = 100


@dataclass
class Verdict:
    # Each is a sentence. Those about the chain come first, and then calls and changes by their ids.
    problems: list[str] = field(default_factory=list)
    calls: int = 0
    changes: int = 0
    head: str | None = None
    began: str | None = None
    # When it last went on from a head that failed. Only an earlier head vouches for what is older.
    resumed: str | None = None
    # Whether retention has removed the earlier head that was given, so that it proves nothing.
    head_expired: bool = False


def verify(actor: Actor, earlier_head: str | None = None) -> Verdict:
    """Seals what is waiting first. Raises BrokenHeadError."""
    actor.require_operator("verify the audit log")
    while seal_waiting():
        pass
    with one_moment():
        head = Head.read() or Head(Progress(), Progress(), began=0)
        calls, changes = _Check(CALLS, head.calls, head.expired_before), _Check(CHANGES, head.changes)
        verdict = Verdict()
        for entries in _batches(head, verdict):
            calls.compare([entry for entry in entries if entry.kind == Kind.CALL])
            changes.compare([entry for entry in entries if entry.kind != Kind.CALL])
        if earlier_head:
            _check_earlier(head, earlier_head, verdict)
        verdict.problems += [*calls.finish("Audit row"), *changes.finish("History entry")]
    verdict.calls, verdict.changes = calls.rows, changes.rows
    if head.number:
        verdict.head, verdict.began = head.hash, timestamp(datetime.fromtimestamp(head.began, UTC))
    if head.resumed:
        verdict.resumed = timestamp(datetime.fromtimestamp(head.resumed, UTC))
    return verdict


def _batches(head: Head, verdict: Verdict) -> Iterator[list[Entry]]:
    """The entries of the seals that hold, oldest first. A quiet gateway's seals have a row each, so they are pooled."""
    number, previous = head.base_number, head.base_hash
    entries: list[Entry] = []
    while page := list(Seal.objects.filter(pk__gt=number).order_by("pk")[:_SEALS_PER_PAGE]):
        for seal in page:
            if seal.pk != number + 1:
                verdict.problems.append(f"Seal {number + 1} was removed.")
            elif seal.hash != hash_after(previous, seal):
                verdict.problems.append(f"Seal {seal.pk} was changed.")
            else:
                entries += entries_of(seal)
            number, previous = seal.pk, seal.hash
            if len(entries) >= BATCH:
                yield entries
                entries = []
    yield entries
    if number < head.number:
        verdict.problems.append(f"Seal {number + 1} was removed, with all after it.")
    elif number == head.number and previous != head.hash:
        verdict.problems.append("The seals were rewritten: they do not lead to the signed head.")


def _check_earlier(head: Head, earlier: str, verdict: Verdict) -> None:
    number = number_in(earlier)
    if 0 < number < head.base_number:
        verdict.head_expired = True
    elif not number or not (earlier == head.base_hash or Seal.objects.filter(pk=number, hash=earlier).exists()):
        verdict.problems.append(f"The chain does not hold the head {earlier}. Its tail was cut off, or it is another.")


class _Check:
    def __init__(self, log: Log, progress: Progress, expired_before: float = float("-inf")) -> None:
        self._log, self._progress, self._expired_before = log, progress, expired_before
        self._faults: dict[int, str] = {}
        self._sealed = _IdSet()
        self.rows = 0

    def compare(self, entries: list[Entry]) -> None:
        """A row that was amended has several entries, and the last one counts.

        Retention reorders the entries of changes, so any of those counts. A change is amended only by erasing it.
        """
        digests = self._log.with_ids({entry.id for entry in entries}).digests_by_id()
        for _, row_id, time, digest in entries:
            if self._log is CHANGES and row_id in self._sealed and row_id not in self._faults:
                continue
            self._sealed.add(row_id)
            self._faults.pop(row_id, None)
            found = digests.get(row_id)
            if found is None:
                if digest != FOREIGN and time >= self._expired_before:
                    self._faults[row_id] = "removed"
            elif found != digest:
                self._faults[row_id] = "added" if digest == FOREIGN else "changed"

    def finish(self, noun: str) -> list[str]:
        self._check_open()
        self._find_unknown()
        self._find_copies()
        return [f"{noun} {row_id} was {fault}." for row_id, fault in sorted(self._faults.items())]

    def _check_open(self) -> None:
        present = set(self._log.with_ids(self._progress.open).ids)
        for row_id in self._progress.open:
            self._sealed.add(row_id)
            self._faults.pop(row_id, None)
            if row_id not in present:
                self._faults[row_id] = "removed"

    def _find_unknown(self) -> None:
        """A row that no seal has must be one that toolcrib wrote a moment ago."""
        rows, signer = self._log.model.objects.order_by("pk"), Signer()
        page = list(rows.values_list("pk", flat=True)[:_IDS_PER_PAGE])
        while page:
            self.rows += len(page)
            if unknown := {row_id for row_id in page if row_id not in self._sealed}:
                in_page = rows.filter(unsealed(self._progress), pk__range=(page[0], page[-1]))
                waiting = self._log.with_ids(unknown.intersection(in_page.values_list("pk", flat=True)))
                unknown -= set(waiting.where(are_ours(waiting, self._progress, signer)).ids)
                self._faults |= dict.fromkeys(unknown, "added")
            page = list(rows.filter(pk__gt=page[-1]).values_list("pk", flat=True)[:_IDS_PER_PAGE])

    def _find_copies(self) -> None:
        """A copy of a row has a good stamp, and so is sealed like any other."""
        rows: QuerySet[Any] = self._log.model.objects.exclude(stamp=None)
        stamped: QuerySet[Any] = rows.annotate(nonce=Substr("stamp", 1, NONCE_LENGTH))
        repeated = stamped.values("nonce").annotate(rows=Count("pk")).filter(rows__gt=1).values("nonce")
        originals = set()
        for row_id, nonce in stamped.filter(nonce__in=repeated).order_by("pk").values_list("pk", "nonce"):
            if nonce in originals:
                self._faults[row_id] = "added"
            elif self._faults.get(row_id) != "added":
                originals.add(nonce)


class _IdSet:
    """A bit for each id."""

    def __init__(self) -> None:
        self._blocks: defaultdict[int, int] = defaultdict(int)

    def add(self, row_id: int) -> None:
        self._blocks[row_id // 1024] |= 1 << row_id % 1024

    def __contains__(self, row_id: int) -> bool:
        return bool(self._blocks[row_id // 1024] >> row_id % 1024 & 1)
