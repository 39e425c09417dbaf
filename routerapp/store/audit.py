"""Writes audit rows in batches, and settles those of workers that have died.

The SQL of a batch is by hand because every call waits for it.
"""

import os
import socket
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain

from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper
from django.db.models.functions import Now

from routerapp.core.statuses import CallStatus
from tenants.models import AuditRow, Change, Worker

NAME_LENGTH = AuditRow.NAME_LENGTH

_TABLE = AuditRow._meta.db_table
_OUTCOME_COLUMNS = "status, error, duration_ms, result_bytes"
_COLUMNS = (
    '"time", tenant_id, tenant_slug, "key", key_id, "user", client, method, server, server_id, tool, arguments, '
    f"approval, decided_by, parent, trace_id, worker, {_OUTCOME_COLUMNS}"
)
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
    user: str | None = None
    approval: str | None = None
    decided_by: str | None = None
    parent: int | None = None
    trace_id: str | None = None
    status: CallStatus = CallStatus.RUNNING
    error: str = ""
    duration_ms: float | None = None
    result_bytes: int | None = None
    id: int | None = None


def commit(new: Sequence[AuditEntry], ended: Sequence[AuditEntry], worker: int) -> None:
    """Insert the new rows and store the outcomes, all or nothing. The new entries get their ids."""
    ids: list[int] = []
    with transaction.atomic(), connection.cursor() as cursor:
        for start in range(0, len(new), _ROWS_PER_STATEMENT):
            ids += _insert(cursor, new[start : start + _ROWS_PER_STATEMENT], worker)
        for start in range(0, len(ended), _ROWS_PER_STATEMENT):
            _update(cursor, ended[start : start + _ROWS_PER_STATEMENT])
    for entry, row_id in zip(new, ids, strict=True):
        entry.id = row_id


def _insert(cursor: CursorWrapper, entries: Sequence[AuditEntry], worker: int) -> Sequence[int]:
    adapt = connection.ops.adapt_datetimefield_value
    rows = [
        (
            *(adapt(datetime.fromtimestamp(entry.time, UTC)), entry.tenant_id, entry.tenant_slug, entry.key),
            *(entry.key_id, entry.user, entry.client, entry.method, entry.server, entry.server_id, entry.tool),
            *(entry.arguments, entry.approval, entry.decided_by, entry.parent, entry.trace_id, worker),
            *(entry.status.value, entry.error, entry.duration_ms, entry.result_bytes),
        )
        for entry in entries
    ]
    values = ",".join([f"({','.join(['%s'] * len(rows[0]))})"] * len(rows))
    statement = f"INSERT INTO {_TABLE} ({_COLUMNS}) VALUES {values}"
    # Ids are given out in the order of the values.
    if connection.vendor == "sqlite":  # where reading each returned row would wait for the interpreter's lock
        cursor.execute(statement, list(chain(*rows)))
        return range(cursor.lastrowid - len(rows) + 1, cursor.lastrowid + 1)
    cursor.execute(f"{statement} RETURNING id", list(chain(*rows)))
    return sorted(row_id for (row_id,) in cursor.fetchall())


def _update(cursor: CursorWrapper, entries: Sequence[AuditEntry]) -> None:
    rows = [(entry.id, entry.status.value, entry.error, entry.duration_ms, entry.result_bytes) for entry in entries]
    values = ",".join(["(%s, %s, %s, CAST(%s AS double precision), CAST(%s AS integer))"] * len(rows))
    cursor.execute(
        f"UPDATE {_TABLE} SET ({_OUTCOME_COLUMNS}) = (ended.column2, ended.column3, ended.column4, ended.column5) "
        f"FROM (VALUES {values}) AS ended WHERE id = ended.column1",
        list(chain(*rows)),
    )


BATCH = 500


def delete_batch(before: float) -> int:
    old = AuditRow.objects.filter(time__lt=datetime.fromtimestamp(before, UTC)).order_by("time")
    # Read first, so that SQLite's one write lock is taken only when there is something to delete.
    if ids := list(old.values_list("pk", flat=True)[:BATCH]):
        AuditRow.objects.filter(pk__in=ids).delete()
    return len(ids)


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


def settle_refused(worker: int, times: Collection[float]) -> None:
    """A commit can succeed and its acknowledgement be lost. The calls that began at these times were then refused."""
    moments = [datetime.fromtimestamp(time, UTC) for time in times]
    rows = AuditRow.objects.filter(status=CallStatus.RUNNING, worker=worker, time__in=moments)
    rows.update(status=CallStatus.FAILED, error="The call was not made, because the database did not confirm this row.")


def _settle_orphans() -> None:
    # A worker that was only slow overwrites this with the real outcome.
    orphans = AuditRow.objects.filter(status=CallStatus.RUNNING).exclude(worker__in=Worker.objects.values("pk"))
    orphans.update(status=CallStatus.UNKNOWN, error="The gateway stopped before it could record the outcome.")


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
