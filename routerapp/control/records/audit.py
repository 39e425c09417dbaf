"""Reads the audit log: filtered, exported in constant memory, or followed as it grows."""

import csv
import io
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db.models import Q, QuerySet, Sum
from django.http import HttpRequest, StreamingHttpResponse

from routerapp.control.records.names import calls_of_key, calls_of_user, calls_to_server, calls_under_rule
from routerapp.control.records.reading import Reader
from routerapp.core.limits import MAX_SCRIPT_SECONDS
from routerapp.core.statuses import ANY_ERROR, ERRORS, CallStatus
from routerapp.core.wire import compact, storable
from routerapp.store.logs import AUDIT_FIELDS
from tenants.models import AuditRow

Format = Literal["csv", "jsonl"]

_BATCH_SIZE = 500
_BY_NAME = {
    "server": calls_to_server,
    "key": calls_of_key,
    "key_id": calls_of_key,
    "user": calls_of_user,
    "rule": calls_under_rule,
}
_CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}


def filtered(
    rows: QuerySet[AuditRow],
    *,
    status: Sequence[str] = (),
    since: datetime | None = None,
    until: datetime | None = None,
    **names: str | None,
) -> QuerySet[AuditRow]:
    """`names` may give a server, key, key_id, user, client, method, tool or rule."""
    for column, name in names.items():
        if name:
            rows = rows.filter(_BY_NAME[column](storable(name)) if column in _BY_NAME else Q((column, storable(name))))
    conditions = {
        "status__in": [*status, *ERRORS] if ANY_ERROR in status else status,
        "time__gte": since,
        "time__lt": until,
    }
    return rows.filter(**{lookup: value for lookup, value in conditions.items() if value})


def calls_in(rows: QuerySet[AuditRow]) -> int:
    """A row that a flood of refusals shares stands for many."""
    return int(rows.aggregate(count=Sum("calls", default=0))["count"])


def steps_of(script: AuditRow, log: QuerySet[AuditRow]) -> list[AuditRow]:
    """The calls that a script made, in order. No index has `parent`, so only the rows of its time are read."""
    lasted = timedelta(milliseconds=script.duration_ms or MAX_SCRIPT_SECONDS * 1000) + timedelta(seconds=1)
    return list(log.filter(time__range=(script.time, script.time + lasted), parent=script.pk).order_by("time", "pk"))


def batches(rows: QuerySet[AuditRow], limit: int = 0) -> Iterator[list[AuditRow]]:
    """Newest first, and all of them if `limit` is 0. No cursor stays open while the reader is slow."""
    rows, taken = rows.order_by("-id"), 0
    older = rows
    while batch := list(older[: min(_BATCH_SIZE, limit - taken) if limit else _BATCH_SIZE]):
        yield batch
        taken += len(batch)
        older = rows.filter(id__lt=batch[-1].pk)


def export(reader: Reader, rows: Iterable[list[AuditRow]], format: Format) -> Iterator[str]:
    if format == "csv":
        yield csv_lines([AUDIT_FIELDS])
    for batch in rows:
        entries = [reader.read(row) for row in batch]
        if format == "csv":
            yield csv_lines([csv_cell(name, value) for name, value in entry.items()] for entry in entries)
        else:
            yield "".join(f"{storable(compact(entry))}\n" for entry in entries)


def export_response(
    request: HttpRequest, reader: Reader, rows: QuerySet[AuditRow], format: Format
) -> StreamingHttpResponse:
    chunks = export(reader, batches(rows), format)
    return StreamingHttpResponse(
        # Under ASGI, Django reads a plain iterator into memory before it sends anything.
        _one_at_a_time(chunks) if isinstance(request, ASGIRequest) else chunks,
        content_type=_CONTENT_TYPES[format],
        headers={"Content-Disposition": f'attachment; filename="audit.{format}"'},
    )


class Follower:
    """Hands out each call once, when it has ended."""

    # Several workers can commit ids out of order, so each poll looks back over what the last few covered.
    _POLLS_TO_LOOK_BACK = 10

    def __init__(self, log: QuerySet[AuditRow]) -> None:
        self._log = log
        self.start = log.order_by("-id").values_list("id", flat=True).first() or 0
        self._floors = deque([self.start], maxlen=self._POLLS_TO_LOOK_BACK)
        self._running = set(log.filter(status=CallStatus.RUNNING, id__lte=self.start).values_list("id", flat=True))
        self._seen: set[int] = set()

    def earlier(self) -> QuerySet[AuditRow]:
        """The calls that had ended when following began."""
        return self._log.filter(id__lte=self.start).exclude(id__in=self._running)

    def poll(self) -> list[int]:
        """The ids of the calls that have ended since the last poll."""
        floor = self._floors[0]
        statuses = dict(self._log.filter(Q(id__gt=floor) | Q(id__in=self._running)).values_list("id", "status"))
        self._running = {number for number, status in statuses.items() if status == CallStatus.RUNNING}
        ended = statuses.keys() - self._running
        news, self._seen = sorted(ended - self._seen), ended
        self._floors.append(max([self._floors[-1], *statuses]))
        return news


async def _one_at_a_time(chunks: Iterator[str]) -> AsyncIterator[str]:
    while chunk := await sync_to_async(lambda: next(chunks, ""))():
        yield chunk


def csv_lines(lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue()


def csv_cell(name: str, value: object) -> object:
    if isinstance(value, list) or (name == "arguments" and value is not None):
        value = storable(compact(value))
    # A spreadsheet would run such a cell as a formula.
    if isinstance(value, str) and (value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(tuple("=+-@"))):
        return f"'{value}"
    return value
