"""Writes audit rows in batches. The SQL is by hand because every call waits for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain

from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper

from routerapp.core.statuses import CallStatus
from tenants.models import AuditRow

NAME_LENGTH = AuditRow.NAME_LENGTH

_TABLE = AuditRow._meta.db_table
_OUTCOME_COLUMNS = "status, error, duration_ms, result_bytes"
_COLUMNS = (
    '"time", tenant_id, tenant_slug, "key", key_id, "user", client, method, server, server_id, tool, arguments, '
    f"approval, decided_by, worker, {_OUTCOME_COLUMNS}"
)
_ROWS_PER_STATEMENT = 500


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


def _insert(cursor: CursorWrapper, entries: Sequence[AuditEntry], worker: int) -> list[int]:
    adapt = connection.ops.adapt_datetimefield_value
    rows = [
        (
            *(adapt(datetime.fromtimestamp(entry.time, UTC)), entry.tenant_id, entry.tenant_slug, entry.key),
            *(entry.key_id, entry.user, entry.client, entry.method, entry.server, entry.server_id, entry.tool),
            *(entry.arguments, entry.approval, entry.decided_by, worker),
            *(entry.status.value, entry.error, entry.duration_ms, entry.result_bytes),
        )
        for entry in entries
    ]
    values = ",".join([f"({','.join(['%s'] * len(rows[0]))})"] * len(rows))
    cursor.execute(f"INSERT INTO {_TABLE} ({_COLUMNS}) VALUES {values} RETURNING id", list(chain(*rows)))
    # Ids are given out in the order of the values, but SQLite may return them in any.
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
