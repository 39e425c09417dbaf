"""Hourly totals of calls. They change in the transaction that seals the calls, so each is counted exactly once."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, compress
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import F, QuerySet
from django.db.models.functions import Greatest

from routerapp.core.statuses import ERRORS, REFUSED
from routerapp.store.chain.rows import MILLION, Rows
from routerapp.store.sql import placeholders, time_text
from routerapp.store.usage import add_to_hour, lock_tenants
from tenants.models import HourlyUsage, ToolUsage

HOUR_SECONDS = 3600
_ROWS_PER_STATEMENT = 500
_HOURLY = ("calls", "errors", "refused", "duration_ms")
_COUNTERS = (*_HOURLY, "result_bytes")


class _Series(NamedTuple):
    tenant_id: int
    hour: int
    server_id: int | None
    server: str
    tool: str
    key_pk: int | None
    key: str
    user_id: int | None
    user: str
    status: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(tuple(self)).encode()).hexdigest()[:32]


class _Total(NamedTuple):
    calls: int
    errors: int
    refused: int
    duration_ms: float
    result_bytes: int
    last_called_at: float


class Totals:
    """Of some audit rows, as the chain reads them."""

    def __init__(self, rows: Rows) -> None:
        amounts = zip(rows["calls"], rows["duration_ms"], rows["result_bytes"], rows["time"], strict=True)
        grouped: defaultdict[tuple[Any, ...], list[tuple[Any, ...]]] = defaultdict(list)
        for series, amount in zip(_series_of(rows), amounts, strict=True):
            grouped[series].append(amount)
        self._totals = {
            _Series._make(series): _total_of(series[-1], each)
            for series, each in grouped.items()
            if series[0] is not None
        }
        # Before the transaction, which on SQLite holds up every call.
        self._stored = [_stored(series, total) for series, total in self._totals.items()]

    def add(self) -> None:
        rows = self._stored
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            _add_or_insert(rows[start : start + _ROWS_PER_STATEMENT])
        hours = self._by_hour()
        remaining = lock_tenants({tenant_id for tenant_id, _ in hours})
        for (tenant_id, hour), amounts in hours.items():
            if tenant_id in remaining:
                add_to_hour(tenant_id, hour, amounts)

    def take_back(self) -> None:
        for series, total in self._totals.items():
            _subtract(ToolUsage.objects.filter(series=series.digest), dict(zip(_COUNTERS, total, strict=False)))
        hours = self._by_hour()
        lock_tenants({tenant_id for tenant_id, _ in hours})
        for (tenant_id, hour), amounts in hours.items():
            _subtract(HourlyUsage.objects.filter(tenant=tenant_id, hour=hour), amounts)

    def _by_hour(self) -> dict[tuple[int, datetime], Counter[str]]:
        hours: defaultdict[tuple[int, int], list[_Total]] = defaultdict(list)
        for series, total in self._totals.items():
            hours[series.tenant_id, series.hour].append(total)
        return {
            (tenant_id, datetime.fromtimestamp(hour, UTC)): Counter(
                {name: sum(getattr(total, name) for total in totals) for name in _HOURLY}
            )
            for (tenant_id, hour), totals in hours.items()
        }


def _series_of(rows: Rows) -> Iterator[tuple[Any, ...]]:
    """A name that the caller made up is left out, or there could be a total for each call."""
    hours = [moment // (HOUR_SECONDS * MILLION) * HOUR_SECONDS for moment in rows["time"]]
    servers, tools = list(rows["server"]), list(rows["tool"])
    server_ids, users = rows["server_id"], [user or "" for user in rows["user"]]
    for index in compress(range(len(rows)), rows["no_tool"]):
        tools[index] = ""
        if server_ids[index] is None:
            servers[index] = ""
    callers = rows["key_pk"], rows["key"], rows["user_id"], users
    return zip(rows["tenant_id"], hours, server_ids, servers, tools, *callers, rows["status"], strict=True)


def _total_of(status: str, amounts: list[tuple[Any, ...]]) -> _Total:
    counts, durations, sizes, times = zip(*amounts, strict=True)
    calls, is_refused = sum(counts), status in REFUSED
    errors, refused = calls if status in ERRORS else 0, calls if is_refused else 0
    duration = 0 if is_refused else sum(filter(None, durations)) / MILLION
    return _Total(calls, errors, refused, duration, sum(filter(None, sizes)), max(times) / MILLION)


def _stored(series: _Series, total: _Total) -> tuple[Any, ...]:
    """The values of `_COLUMNS`."""
    tenant_id, hour, *names = series
    return series.digest, tenant_id, _hour_text(hour), *names, *total[:-1], time_text(total.last_called_at)


_hour_text = lru_cache(maxsize=16)(time_text)
_COLUMNS = ("series", *_Series._fields, *_Total._fields)


def _add_or_insert(rows: list[tuple[Any, ...]]) -> None:
    """One statement, since on SQLite every call waits for this transaction."""
    table, columns = ToolUsage._meta.db_table, ", ".join(f'"{name}"' for name in _COLUMNS)
    marks = placeholders(len(_COLUMNS), len(rows))
    sums = ", ".join(f"{name} = {table}.{name} + excluded.{name}" for name in _COUNTERS)
    latest = (
        f"{'max' if connection.vendor == 'sqlite' else 'greatest'}({table}.last_called_at, excluded.last_called_at)"
    )
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({columns}) VALUES {marks} "
            f"ON CONFLICT (series) DO UPDATE SET {sums}, last_called_at = {latest}",
            list(chain.from_iterable(rows)),
        )


def _subtract(rows: QuerySet[Any], amounts: dict[str, Any]) -> None:
    fields = {name: rows.model._meta.get_field(name) for name in amounts}
    rows.update(**{name: Greatest(F(name) - amounts[name], 0, output_field=field) for name, field in fields.items()})
