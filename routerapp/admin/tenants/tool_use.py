"""Which of a tenant's tools are used, and what its view has saved."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Sum

from routerapp.admin.tenants.agent_view import AgentView
from routerapp.catalog.options import ViewName
from routerapp.catalog.tools import Tool
from routerapp.control.records.usage import tool_totals
from tenants.models import Tenant

_MOST_USED = 8
_CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class ToolUse:
    most_used: list[tuple[Tool, int]]
    never_used: list[Tool]


@dataclass(frozen=True)
class Savings:
    listings: int
    saved_by_listings: int
    lookups: int
    lookup_tokens: int

    @property
    def tokens(self) -> int:
        return self.saved_by_listings - self.lookup_tokens


def tool_use(tenant: Tenant, seen: AgentView) -> ToolUse:
    totals: Counter[tuple[str, str]] = Counter()
    for each in tool_totals(tenant):
        if not each["removed"]:
            totals[each["server"], each["tool"]] += each["calls"] - each["refused"]
    calls = {name: total for name, total in totals.most_common() if total and name in seen.exposed}
    return ToolUse(
        [(seen.exposed[name], total) for name, total in calls.items()][:_MOST_USED],
        [tool for name, tool in seen.exposed.items() if name not in calls],
    )


def savings_since(start: datetime, tenant: Tenant, seen: AgentView) -> Savings:
    """An estimate: it takes today's catalog for every listing, and a look-up's length for its tokens."""
    listings = {f"{view}_listings": seen.views[view] for view in (ViewName.ROUTER, ViewName.GROUPS)}
    sums = {name: Sum(name, default=0) for name in (*listings, "lookups", "lookup_characters")}
    total = tenant.hourly_usage.filter(hour__gte=start).aggregate(**sums)
    return Savings(
        sum(total[name] for name in listings),
        sum(total[name] * (seen.uncompressed_tokens - sent.tokens) for name, sent in listings.items()),
        total["lookups"],
        total["lookup_characters"] // _CHARACTERS_PER_TOKEN,
    )
