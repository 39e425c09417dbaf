"""Writes audit rows in batches, and settles those of workers that have died.

The SQL of a batch is by hand because every call waits for it.
"""

import json
import os
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper
from django.db.models.functions import Now

from routerapp.core.statuses import CallStatus
from routerapp.store.chain.sealing import amending
from routerapp.store.sql import placeholders, time_text
from tenants.models import AuditRow, Change, Worker
from tenants.signatures import recent_signer

NAME_LENGTH = AuditRow.NAME_LENGTH

_TABLE = AuditRow._meta.db_table
# Each column is written from the entry's attribute of the same name.
_OUTCOME = ("status", "error", "duration_ms", "result_bytes", "redactions", "left")
_COLUMNS = (
    *("time", "tenant_id", "tenant_slug", "key", "key_id", "key_pk", "user", "user_id", "address", "client"),
    *("method", "server", "server_id", "tool", "arguments", "approval", "decided_by", "parent", "trace_id"),
    *("rules", "watched", "groups", "seen", "worker", "stamp", "no_tool", "calls", "open_until", *_OUTCOME),
)
_LISTS = frozenset({"rules", "watched", "groups", "seen", "left"})
# PostgreSQL would take a column of VALUES for text.
_TYPES = {"duration_ms": "double precision", "result_bytes": "integer", "redactions": "integer"}
_ROWS_PER_STATEMENT = 500
_SILENCE = timedelta(seconds=30)


@dataclass(slots=True, eq=False)
class AuditEntry:
    """All text is already masked and storable, and `arguments` is JSON text."""

    time: float
    tenant_id: int
    tenant_slug: str
    key: str
    client: str
    method: str
    server: str
    tool: str
    arguments: str | None
    server_id: int | None = None
    key_id: str | None = None
    key_pk: int | None = None
    user: str | None = None
    user_id: int | None = None
    approval: str | None = None
    decided_by: str | None = None
    parent: int | None = None
    trace_id: str | None = None
    address: str | None = None
    rules: tuple[str, ...] = ()
    watched: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    seen: tuple[str, ...] = ()
    left: tuple[str, ...] = ()
    redactions: int | None = None
    no_tool: bool | None = None
    status: CallStatus = CallStatus.RUNNING
    error: str = ""
    duration_ms: float | None = None
    result_bytes: int | None = None
    # A row that a flood of refusals shares counts them until this time.
    calls: int = 1
    open_until: float | None = None
    # Whether it has been given to the log. It has an id once it is committed.
    is_submitted: bool = False
    id: int | None = None
    worker: int | None = None
    stamp: str | None = None


def commit(new: Sequence[AuditEntry], ended: Sequence[AuditEntry]) -> list[int]:
    """Insert the new rows and store the outcomes in one transaction. The new entries get the ids that it returns."""
    for shared in {entry for entry in ended if entry.open_until}:
        _recount(shared)
    inserts, updates = _statements(new), _statements([entry for entry in ended if not entry.open_until])
    late: list[Sequence[AuditEntry]] = []
    # One statement is atomic by itself, and each further one waits for the interpreter's lock.
    with transaction.atomic() if len(inserts + updates) > 1 else nullcontext(), connection.cursor() as cursor:
        ids = [row_id for entries in inserts for row_id in _insert(cursor, entries)]
        for entries in updates:
            if _update(cursor, entries, CallStatus.RUNNING) < len(entries):
                late.append(entries)
    for entry, row_id in zip(new, ids, strict=True):
        entry.id = row_id
    for entries in late:
        _replace_unknown(entries)
    return ids


def _recount(entry: AuditEntry) -> None:
    row = AuditRow.objects.filter(pk=entry.id or 0)
    if not row.filter(open_until__gt=Now()).update(calls=entry.calls):
        with amending([entry.id or 0]):
            row.update(calls=entry.calls)


def _replace_unknown(entries: Sequence[AuditEntry]) -> None:
    """Another worker took this one for dead, and may have sealed these rows as `unknown`."""
    given_up = AuditRow.objects.filter(pk__in=[entry.id for entry in entries], status=CallStatus.UNKNOWN)
    if ids := list(given_up.values_list("pk", flat=True)):
        with amending(ids), connection.cursor() as cursor:
            _update(cursor, entries, CallStatus.UNKNOWN)


def _statements(entries: Sequence[AuditEntry]) -> list[Sequence[AuditEntry]]:
    return [entries[start : start + _ROWS_PER_STATEMENT] for start in range(0, len(entries), _ROWS_PER_STATEMENT)]


def _insert(cursor: CursorWrapper, entries: Sequence[AuditEntry]) -> Sequence[int]:
    signer = recent_signer()
    for entry in entries:
        entry.stamp = signer.stamp(datetime.fromtimestamp(entry.time, UTC))
    names, values = _filled(_COLUMNS, entries)
    statement = _insert_statement(names, len(entries))
    # Ids are given out in the order of the values.
    if cursor.db.vendor == "sqlite":  # where reading each returned row would wait for the interpreter's lock
        cursor.execute(statement, values)
        return range(cursor.lastrowid - len(entries) + 1, cursor.lastrowid + 1)
    cursor.execute(f"{statement} RETURNING id", values)
    return sorted(row_id for (row_id,) in cursor.fetchall())


@lru_cache(maxsize=256)
def _insert_statement(names: tuple[str, ...], rows: int) -> str:
    columns = ", ".join(f'"{name}"' for name in names)
    return f"INSERT INTO {_TABLE} ({columns}) VALUES {placeholders(len(names), rows)}"


def _update(cursor: CursorWrapper, entries: Sequence[AuditEntry], status: CallStatus) -> int:
    """Stores the outcomes of the rows that have this status, and returns how many did."""
    names, values = _filled(("id", *_OUTCOME), entries)
    settings = ", ".join(
        f'"{name}" = CAST(column{number} AS {_TYPES.get(name, "text")})' for number, name in enumerate(names[1:], 2)
    )
    rows = placeholders(len(names), len(entries))
    # Joined to nothing, the status keeps a planner from reading every running row through its index.
    matching = f"id = ended.column1 AND status || '' = '{status}'"
    cursor.execute(f"UPDATE {_TABLE} SET {settings} FROM (VALUES {rows}) AS ended WHERE {matching}", values)
    return int(cursor.rowcount)


def _filled(names: tuple[str, ...], entries: Sequence[AuditEntry]) -> tuple[tuple[str, ...], list[Any]]:
    """The columns that are not null throughout, which is about half of them, and their values row by row."""
    columns: dict[str, Iterable[Any]] = {}
    for name, values in zip(names, zip(*map(attrgetter(*names), entries), strict=True), strict=True):
        if values.count(() if name in _LISTS else None) < len(values):
            columns[name] = map(_AS_STORED[name], values) if name in _AS_STORED else values
    return tuple(columns), list(chain(*zip(*columns.values(), strict=True)))


@lru_cache(maxsize=1024)
def _listed(names: tuple[str, ...]) -> str | None:
    return json.dumps(names, separators=(",", ":")) if names else None


_AS_STORED: dict[str, Callable[[Any], object]] = {
    "time": time_text,
    "open_until": lambda until: until and time_text(until),
    "status": str,
    **dict.fromkeys(_LISTS, _listed),
}
BATCH = 500


def claim_changes() -> list[Change]:
    """The changes of configuration that no worker has logged yet."""
    # Read first, so that SQLite's one write lock is taken only when there is something to claim.
    if not (waiting := Change.objects.filter(awaits_logging=True).order_by("pk")).exists():
        return []
    with transaction.atomic():
        changes = list(waiting.select_for_update(skip_locked=True)[:BATCH])
        Change.objects.filter(pk__in=[change.pk for change in changes]).update(awaits_logging=False)
    return changes


def beat(worker: int) -> None:
    """Record that this worker is alive, and mark the running calls of dead workers `unknown`."""
    Worker.objects.update_or_create(
        pk=worker, defaults={"host": socket.gethostname(), "pid": os.getpid(), "seen_at": Now()}
    )
    neighbours = Worker.objects.filter(host=socket.gethostname()).values_list("pk", "pid")
    dead = [pk for pk, pid in neighbours if not is_alive(pid)]
    (Worker.objects.filter(pk__in=dead) | Worker.objects.filter(seen_at__lt=Now() - _SILENCE)).delete()
    _settle_orphans()


def leave(worker: int) -> None:
    Worker.objects.filter(pk=worker).delete()
    _settle_orphans()


def settle_unconfirmed(worker: int, confirmed: set[int]) -> None:
    """A commit can succeed and its acknowledgement be lost, and its calls were then refused.

    `confirmed` has the ids whose commit the worker saw succeed. Those that no longer run are dropped from it.
    """
    running = AuditRow.objects.filter(status=CallStatus.RUNNING, worker=worker)
    ids = set(running.values_list("pk", flat=True))
    confirmed &= ids
    if refused := ids - confirmed:
        reason = "The call was not made, because the database did not confirm this row."
        running.filter(pk__in=refused).update(status=CallStatus.FAILED, error=reason)


def _settle_orphans() -> None:
    # A worker that was only slow overwrites this with the real outcome.
    running = AuditRow.objects.filter(status=CallStatus.RUNNING, worker__isnull=False)
    orphans = running.exclude(worker__in=Worker.objects.values("pk"))
    orphans.update(status=CallStatus.UNKNOWN, error="The gateway stopped before it could record the outcome.")


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
