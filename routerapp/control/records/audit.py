"""Reads the audit log: filtered, exported in constant memory, or followed as it grows."""

import csv
import io
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db.models import Q, QuerySet
from django.http import HttpRequest, StreamingHttpResponse

from routerapp.control.records.history import of_server
from routerapp.control.representation import AUDIT_FIELDS, audit_json
from routerapp.core.limits import MAX_SCRIPT_SECONDS
from routerapp.core.statuses import ANY_ERROR, ERRORS, CallStatus
from routerapp.core.wire import compact, storable
from tenants.models import AuditRow

Format = Literal["csv", "jsonl"]

_BATCH_SIZE = 500
_CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}


def filtered(
    rows: QuerySet[AuditRow],
    *,
    status: Sequence[str] = (),
    since: datetime | None = None,
    until: datetime | None = None,
    server: str | None = None,
    **names: str | None,
) -> QuerySet[AuditRow]:
    """`names` are exact matches on key, key_id, user, client, method or tool."""
    if server:
        rows = rows.filter(of_server(storable(server), "server"))
    conditions = {
        "status__in": [*status, *ERRORS] if ANY_ERROR in status else status,
        "time__gte": since,
        "time__lt": until,
    }
    conditions |= {column: storable(name) for column, name in names.items() if name}
    return rows.filter(**{lookup: value for lookup, value in conditions.items() if value})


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


def export(rows: Iterable[list[AuditRow]], format: Format) -> Iterator[str]:
    if format == "csv":
        yield _csv([AUDIT_FIELDS])
    for batch in rows:
        entries = [audit_json(row) for row in batch]
        if format == "csv":
            yield _csv([_cell(name, value) for name, value in entry.items()] for entry in entries)
        else:
            yield "".join(f"{storable(compact(entry))}\n" for entry in entries)


def export_response(request: HttpRequest, rows: QuerySet[AuditRow], format: Format) -> StreamingHttpResponse:
    chunks = export(batches(rows), format)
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


def _csv(lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue()


def _cell(name: str, value: object) -> object:
    if name == "arguments" and value is not None:
        value = storable(compact(value))
    # A spreadsheet would run such a cell as a formula.
    if isinstance(value, str) and (value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(tuple("=+-@"))):
        return f"'{value}"
    return value
