"""A tenant's hourly totals, and its callers of each tool."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Case, F, Max, Q, QuerySet, Sum, Value, When
from django.utils import timezone

from routerapp.control.records.history import removed_tenants
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json
from routerapp.store.chain.rows import IDS_PER_QUERY
from tenants.models import Key, Server, Tenant, ToolUsage

_COUNTERS = ("calls", "errors", "refused", "duration_ms", "listings", "lookups", "lookup_characters")
_NAMED: dict[str, tuple[Any, str]] = {
    "tenant": (Tenant, "slug"),
    "server": (Server, "name"),
    "key": (Key, "name"),
    "user": (User, "username"),
}
_IDS = {"server": "server_id", "key": "key_pk", "user": "user_id"}


def default_start(until: datetime | None) -> datetime:
    return (until or timezone.now()) - timedelta(days=7)


def usage_of(tenant: Tenant, since: datetime, until: datetime | None, page: slice = slice(None)) -> Json:
    """It covers each hour that the period touches. `page` is of its tools."""
    period = Q(hour__gte=since.replace(minute=0, second=0, microsecond=0))
    if until:
        period &= Q(hour__lt=until)
    hours = list(tenant.hourly_usage.filter(period).order_by("hour").values("hour", *_COUNTERS))
    tools = tool_totals(tenant.tool_usage.filter(period), page)
    return {
        "totals": {name: sum(hour[name] for hour in hours) for name in _COUNTERS},
        "hours": [{**hour, "hour": timestamp(hour["hour"])} for hour in hours],
        "tools": [{**tool, "last_called_at": timestamp(tool["last_called_at"])} for tool in tools],
    }


def tool_totals(usage: QuerySet[ToolUsage], page: slice = slice(None)) -> list[Json]:
    """For each server, tool, key and user, the most used first. Those that remain have their present names."""
    # What has an id is one group under any name.
    unnumbered = {
        f"{name}_if_no_id": Case(When(Q((id, None)), then=name), default=Value("")) for name, id in _IDS.items()
    }
    groups = usage.exclude(tool="").filter(calls__gt=0).values("tool", *_IDS.values(), **unnumbered)
    summed = groups.annotate(Sum("calls"), Sum("errors"), Sum("refused"), Max("last_called_at"))
    summed = summed.annotate(Max("server"), Max("key"), Max("user"))
    order = F("refused__sum") - F("calls__sum"), "server__max", "tool", "key__max", *_IDS.values(), "user__max"
    found = list(summed.order_by(*order)[page])
    names = {name: present_names(name, [each[id] for each in found]) for name, id in _IDS.items()}
    tools = []
    for each in found:
        server, key, user = (names[name].get(each[id], each[f"{name}__max"]) for name, id in _IDS.items())
        tools.append(
            {"server": server, "tool": each["tool"], "key": key, "user": user or None}
            | {name: each[f"{name}__sum"] for name in ("calls", "errors", "refused")}
            | {"last_called_at": each["last_called_at__max"]}
            | {"removed": bool(server) and each["server_id"] not in names["server"]}
        )
    return tools


def present_names(kind: str, ids: Iterable[object]) -> dict[object, str]:
    """Of those that remain. A removed tenant has its handle."""
    numbers = list({each for each in ids if isinstance(each, int)})
    names: dict[object, str] = {}
    for start in range(0, len(numbers), IDS_PER_QUERY):
        model, field = _NAMED[kind]
        names.update(model.objects.filter(pk__in=numbers[start : start + IDS_PER_QUERY]).values_list("pk", field))
    if kind == "tenant" and len(names) < len(numbers):
        names.update((tenant.id, tenant.handle) for tenant in removed_tenants())
    return names
