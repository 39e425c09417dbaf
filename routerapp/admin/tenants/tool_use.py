"""Which of a tenant's tools are used, and what its view has saved."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Sum

from routerapp.admin.tenants.agent_view import AgentView
from routerapp.catalog.tools import Tool
from tenants.models import Tenant

_MOST_USED = 8
_CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class ToolUse:
    most_used: list[tuple[Tool, int]]
    unused: list[Tool]


def tool_use(tenant: Tenant, seen: AgentView, since: datetime) -> ToolUse:
    names = dict(tenant.servers.values_list("pk", "name"))
    usage = tenant.tool_usage.filter(hour__gte=since, server_id__in=tenant.servers.values("pk"))
    served = usage.values_list("server_id", "tool").annotate(served=Sum("calls") - Sum("refused")).order_by("tool")
    totals = Counter({(names.get(server_id, ""), tool): calls for server_id, tool, calls in served})
    calls = {name: total for name, total in totals.most_common() if total and name in seen.exposed}
    return ToolUse(
        [(seen.exposed[name], total) for name, total in calls.items()][:_MOST_USED],
        [tool for name, tool in seen.exposed.items() if name not in calls],
    )


def tokens_saved(tenant: Tenant, since: datetime) -> int:
    saved: int = tenant.hourly_usage.filter(hour__gte=since).aggregate(sum=Sum("saved_characters", default=0))["sum"]
    return max(0, saved) // _CHARACTERS_PER_TOKEN
