"""A tenant's usage, from the running totals that the gateway keeps."""

from datetime import datetime

from django.db.models import Max, OuterRef, Subquery, Sum
from django.db.models.functions import Coalesce

from routerapp.control.moments import timestamp
from routerapp.core.wire import Json
from tenants.models import Tenant

_COUNTERS = ("calls", "errors", "refused", "duration_ms", "listings", "lookups", "lookup_characters")


def usage_of(tenant: Tenant, since: datetime, until: datetime | None = None) -> Json:
    """`totals` and `hours` cover each hour that the period touches. `tools` covers all time."""
    rows = tenant.hourly_usage.filter(hour__gte=since.replace(minute=0, second=0, microsecond=0))
    hours = list((rows.filter(hour__lt=until) if until else rows).order_by("hour").values("hour", *_COUNTERS))
    return {
        "totals": {name: sum(hour[name] for hour in hours) for name in _COUNTERS},
        "hours": [{**hour, "hour": timestamp(hour["hour"])} for hour in hours],
        "tools": [{**tool, "last_called_at": timestamp(tool["last_called_at"])} for tool in tool_totals(tenant)],
    }


def tool_totals(tenant: Tenant) -> list[Json]:
    """For each server, tool, key and user, the most used first. A server that remains has its present name."""
    present = Subquery(tenant.servers.filter(pk=OuterRef("server_id")).values("name"))
    named = tenant.tool_usage.annotate(present=present, name=Coalesce("present", "server"))
    totals = named.values_list("name", "present", "tool", "key", "user").annotate(
        Sum("calls"), Sum("errors"), Sum("refused"), Max("last_called_at")
    )
    tools: list[Json] = [
        {"server": name, "tool": tool, "key": key, "user": user or None, "calls": calls, "errors": errors}
        | {"refused": refused, "last_called_at": last, "removed": bool(name) and present is None}
        for name, present, tool, key, user, calls, errors, refused, last in totals
    ]
    return sorted(tools, key=lambda each: (each["refused"] - each["calls"], each["server"], each["tool"], each["key"]))
