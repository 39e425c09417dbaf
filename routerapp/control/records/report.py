"""Usage for any period, grouped. It equals the audit log's count for as long as the log has the rows.

Whole hours come from the totals. The period's edges, and calls that are not sealed yet, come from the log itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Case, F, Min, Q, QuerySet, Sum, TextField, Value, When
from django.db.models.functions import Coalesce
from django.http import HttpResponse

from routerapp.catalog.catalog import Catalog
from routerapp.control.records.audit import csv_cell, csv_lines
from routerapp.control.records.usage import present_names
from routerapp.core.statuses import ERRORS, REFUSED
from routerapp.core.wire import Json, storable
from routerapp.store.chain.head import BrokenHeadError, Head
from routerapp.store.chain.sealing import unsealed
from routerapp.store.moments import one_moment
from routerapp.store.snapshots import load_tenant
from tenants.models import AuditRow, Server, Tenant, ToolUsage

# The columns that each grouping shows.
GROUPINGS = {
    "tenant": ("tenant",),
    "user": ("user",),
    "key": ("tenant", "key", "user"),
    "server": ("tenant", "server"),
    "tool": ("tenant", "server", "tool"),
    "error": ("error",),
}
COUNTERS = ("calls", "errors", "refused", "duration_ms", "result_bytes", "result_tokens")
_SUMMED = COUNTERS[:-1]
_BYTES_PER_TOKEN = 4
_IDS = {"tenant": "tenant_id", "server": "server_id", "key": "key_pk", "user": "user_id"}
_HOUR = timedelta(hours=1)
_NEVER = datetime(9999, 1, 1, tzinfo=UTC)

# For each column, the id of what it names, or else the name.
_Group = tuple[int | str, ...]


@dataclass(frozen=True)
class Report:
    by: str
    totals: Json
    # The most calls first, each with the names that its calls were written with.
    groups: list[tuple[_Group, Json]]

    @property
    def columns(self) -> tuple[str, ...]:
        return (*GROUPINGS[self.by], *COUNTERS)

    def rows(self, start: int = 0, stop: int | None = None) -> list[Json]:
        page, columns = self.groups[start:stop], GROUPINGS[self.by]
        rows = [dict(row) for _, row in page]
        for index, column in enumerate(columns):
            names = present_names(column, [group[index] for group, _ in page])
            for (group, _), row in zip(page, rows, strict=True):
                row[column] = names.get(group[index], row[column]) or None
        return rows

    def unused(self, tenants: QuerySet[Tenant]) -> list[Json]:
        """The exposed tools that got no call, refusals aside. Only a report by tool knows them."""
        if self.by != "tool":
            return []
        used = {group[1:] for group, row in self.groups if row["calls"] > row["refused"]}
        unused = []
        for tenant_id, slug in tenants.values_list("pk", "slug"):
            ids = dict(Server.objects.filter(tenant=tenant_id).values_list("name", "pk"))
            unused += [
                {"tenant": slug, "server": tool.server, "tool": tool.name}
                for tool in Catalog(load_tenant(tenant_id).entries).tools()
                if (ids.get(tool.server), tool.name) not in used
            ]
        return unused

    def csv(self, unused: Sequence[Json]) -> str:
        rows = [*self.rows(), *(tool | dict.fromkeys(COUNTERS, 0) for tool in unused)]
        cells = ([csv_cell(name, row[name]) for name in self.columns] for row in rows)
        return storable(csv_lines([self.columns, *cells]))


def report(scope: Q, by: str, since: datetime, until: datetime | None = None) -> Report:
    """`scope` chooses the tenants' rows."""
    columns = GROUPINGS[by]
    sums: defaultdict[_Group, Counter[str]] = defaultdict(Counter)
    written: dict[_Group, Json] = {}
    with one_moment():
        for source in _sources(scope, since, until or _NEVER):
            for found in _grouped(source, columns):
                group = tuple(found.get(_IDS.get(column, "")) or found[f"{column}_name"] for column in columns)
                written[group] = {column: found[f"{column}_name"] for column in columns}
                for name in _SUMMED:
                    sums[group][name] += found[f"{name}_sum"] or 0
    groups = [(group, written[group] | _counters(total)) for group, total in sums.items() if total["calls"]]
    groups.sort(key=lambda each: (-each[1]["calls"], [each[1][column] for column in columns], str(each[0])))
    return Report(by, _counters({name: sum(total[name] for total in sums.values()) for name in _SUMMED}), groups)


def csv_response(text: str) -> HttpResponse:
    download = {"Content-Disposition": 'attachment; filename="usage.csv"'}
    return HttpResponse(text, content_type="text/csv; charset=utf-8", headers=download)


def _counters(sums: dict[str, Any]) -> Json:
    derived = {"duration_ms": round(sums["duration_ms"], 2), "result_tokens": sums["result_bytes"] // _BYTES_PER_TOKEN}
    return {name: sums[name] for name in _SUMMED} | derived


def _sources(scope: Q, since: datetime, until: datetime) -> Iterator[QuerySet[Any]]:
    """Between them they have each call once."""
    totals, log = ToolUsage.objects.filter(scope), AuditRow.objects.filter(scope)
    head = None
    with suppress(BrokenHeadError):
        head = Head.read()
    since, until = min(since, _NEVER), min(until, _NEVER)
    # Where the rows have expired, each hour that the period touches counts whole.
    log_from = _floor(AuditRow.objects.aggregate(time=Min("time"))["time"] or _NEVER)
    if head and head.expired_before:
        log_from = max(log_from, _ceiling(datetime.fromtimestamp(head.expired_before, UTC)))
    yield totals.filter(hour__gte=_floor(since), hour__lt=min(until, log_from))
    since = max(since, log_from)
    first = _ceiling(max(since, datetime.fromtimestamp(head.counted_from, UTC))) if head else _NEVER
    last = _floor(until)
    if head is None or first >= last:
        yield _logged(log, since, until)
        return
    yield _logged(log, since, first)
    yield totals.filter(hour__gte=first, hour__lt=last)
    waiting = AuditRow.objects.filter(unsealed(head.calls)).values("pk")
    # Named by id alone, or the database may walk the whole period in the index by time.
    yield log.filter(pk__in=waiting).alias(began=Coalesce("time", "time")).filter(began__gte=first, began__lt=last)
    yield _logged(log, last, until)


def _logged(log: QuerySet[AuditRow], since: datetime, until: datetime) -> QuerySet[AuditRow]:
    """The ids come first, or the database may walk all of a tenant's rows in the index by tenant."""
    return log.filter(pk__in=AuditRow.objects.filter(time__gte=since, time__lt=until).values("pk"))


def _grouped(source: QuerySet[Any], columns: Sequence[str]) -> list[Json]:
    is_log = source.model is AuditRow
    names: Json = {"tenant": Value(""), "key": F("key"), "user": Coalesce("user", Value(""), output_field=TextField())}
    sums = {name: Sum(name) for name in _SUMMED}
    names |= {"server": F("server"), "tool": F("tool")}
    if is_log:
        names["server"] = Case(When(no_tool=True, server_id=None, then=Value("")), default="server")
        names["tool"] = Case(When(no_tool=True, then=Value("")), default="tool")
        sums["errors"] = Sum("calls", filter=Q(status__in=ERRORS))
        sums["refused"] = Sum("calls", filter=Q(status__in=REFUSED))
        sums["duration_ms"] = Sum("duration_ms", filter=~Q(status__in=REFUSED))
    names["error"] = Case(When(status__in=ERRORS, then="status"), default=Value(""))
    ids = [_IDS[column] for column in columns if column in _IDS]
    grouped = source.order_by().values(*ids, **{f"{column}_name": names[column] for column in columns})
    return list(grouped.annotate(**{f"{name}_sum": total for name, total in sums.items()}))


def _floor(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)


def _ceiling(moment: datetime) -> datetime:
    return moment if moment == _floor(moment) else _floor(moment) + _HOUR
