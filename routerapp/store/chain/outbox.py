"""The chain as the sink's queue: what comes next, and how far the sink has got."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import islice

from django.conf import settings
from django.db.models import Q, QuerySet, Sum
from django.db.models.functions import Coalesce, Length, Now

from routerapp.core.wire import Json, compact, storable
from routerapp.store.chain.head import BrokenHeadError, Head
from routerapp.store.chain.links import ENTRY_SIZE, Entry, Kind, entries_of
from routerapp.store.chain.rows import CALLS, CHANGES
from routerapp.store.logs import call_json, change_json
from routerapp.store.moments import one_moment
from tenants.models import AuditRow, Change
from tenants.models.chain import Seal, Sink

_MOST_LINES = 500
_MOST_BYTES = 900_000
# Longer than a post may take. After it, another worker sends the same lines.
_LEASE = timedelta(seconds=15)
_RETRY = timedelta(seconds=3)


@dataclass
class Parcel:
    # Where the sink stands once it has taken this.
    seal: int
    offset: int
    lines: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class Health:
    is_sealing: bool
    # The rest is about the sink.
    waiting: int = 0
    error: str = ""
    failing_since: datetime | None = None


def next_to_send() -> int:
    """The number of the first seal that no sink has all of."""
    return _sink().seal


def undelivered() -> QuerySet[Seal]:
    """With no sink there are none."""
    if not settings.TOOLCRIB_AUDIT_SINK_URL:
        return Seal.objects.none()
    return Seal.objects.filter(pk__gte=next_to_send())


def health() -> Health:
    try:
        Head.read()
        is_sealing = True
    except BrokenHeadError:
        is_sealing = False
    if not settings.TOOLCRIB_AUDIT_SINK_URL:
        return Health(is_sealing)
    sink = _sink()
    size = undelivered().aggregate(size=Sum(Length("entries"), default=0))["size"]
    return Health(is_sealing, max(0, size // ENTRY_SIZE - sink.offset), sink.error, sink.failing_since)


def take_parcel() -> Parcel | None:
    """The next lines, unless another process is sending them or the sink has just failed."""
    # Read first, so that SQLite's one write lock is taken only when there is something to send.
    if not undelivered().exists():
        return None
    Sink.objects.get_or_create(pk=1)
    free = Sink.objects.filter(Q(busy_until=None) | Q(busy_until__lt=Now()), pk=1)
    if not (free.exists() and free.update(busy_until=Now() + _LEASE)):
        return None
    with one_moment():
        return _pack(_sink())


def record_delivery(parcel: Parcel) -> None:
    # A sender that outlasted its lease may move this back, which only repeats lines.
    Sink.objects.update(seal=parcel.seal, offset=parcel.offset, busy_until=None, error="", failing_since=None)


def record_failure(error: str) -> None:
    Sink.objects.update(busy_until=Now() + _RETRY, error=error, failing_since=Coalesce("failing_since", Now()))


def release() -> None:
    Sink.objects.update(busy_until=None)


def _sink() -> Sink:
    return Sink.objects.filter(pk=1).first() or Sink()


@dataclass(frozen=True)
class _Queued:
    seal: Seal
    entry: Entry
    # The place of the entry after it.
    next: tuple[int, int]


def _queue(sink: Sink) -> Iterator[_Queued]:
    number = sink.seal
    while page := list(Seal.objects.filter(pk__gte=number).order_by("pk")[:20]):
        for seal in page:
            entries, number = entries_of(seal), seal.pk + 1
            for index in range(sink.offset if seal.pk == sink.seal else 0, len(entries)):
                yield _Queued(seal, entries[index], (seal.pk, index + 1) if index + 1 < len(entries) else (number, 0))


def _pack(sink: Sink) -> Parcel:
    queue = list(islice(_queue(sink), _MOST_LINES))
    call_ids = [each.entry.id for each in queue if each.entry.kind == Kind.CALL]
    change_ids = [each.entry.id for each in queue if each.entry.kind == Kind.CHANGE]
    digests = {
        (log.kind.value, row_id): digest
        for log, ids in ((CALLS, call_ids), (CHANGES, change_ids))
        for row_id, digest in log.with_ids(ids).digests_by_id().items()
    }
    head = Head.read()
    # Only a seal that was tampered with can leave the queue empty. It is passed over.
    parcel, size = Parcel(sink.seal + 1, 0), 0
    intact = {each.entry for each in queue if digests.get(each.entry[:2]) == each.entry.digest}
    calls = AuditRow.objects.in_bulk([entry.id for entry in intact if entry.kind == Kind.CALL])
    changes = Change.objects.in_bulk([entry.id for entry in intact if entry.kind == Kind.CHANGE])
    for each in queue:
        entry = each.entry
        parcel.seal, parcel.offset = each.next
        if entry.kind == Kind.KEPT_CHANGE:
            continue
        if entry not in intact:
            if head and _is_explained(each, head, is_gone=entry[:2] not in digests):
                continue
            event = {"type": "tampered", "log": "audit" if entry.kind == Kind.CALL else "history", "id": entry.id}
        elif entry.kind == Kind.CALL:
            event = {"type": "call", **call_json(calls[entry.id])}
        else:
            change = changes[entry.id]
            event = {"type": "login" if change.kind == "login" else "change", **change_json(change)}
        parcel.lines.append(_line(event, each))
        if (size := size + len(parcel.lines[-1])) > _MOST_BYTES:
            break
    return parcel


def _line(event: Json, queued: _Queued) -> bytes:
    event_id = f"{event['type']}-{queued.entry.id}-{queued.seal.hash[:20].lstrip('0')}"
    return storable(compact({**event, "event_id": event_id, "head": queued.seal.hash})).encode() + b"\n"


def _is_explained(queued: _Queued, head: Head, is_gone: bool) -> bool:
    """Whether the call expired before there was a sink, or was amended and so is further down the queue."""
    entry = queued.entry
    if entry.kind != Kind.CALL:
        return False
    if is_gone:
        return entry.time < head.expired_before
    if entry.id in head.calls.open:
        return True
    later = Seal.objects.filter(pk__gt=queued.seal.pk, earliest__lte=datetime.fromtimestamp(entry.time, UTC))
    return any(other[:2] == entry[:2] for seal in later for other in entries_of(seal))
