"""A server's tools with the rule and cost of each, and what a filter would change before it is saved."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils import timezone

from routerapp.admin.servers.form import ServerFilterForm
from routerapp.admin.tenants.agent_view import tokens_of
from routerapp.catalog.filters import PatternError, ToolFilter, check_pattern, unmatched
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.core.text import first_sentence
from routerapp.core.wire import Json
from routerapp.store.snapshots import entry_of
from routerapp.store.specs import listing_of
from tenants.models import Server, ToolUsage

_MOST_ROWS = 200
_LATELY = timedelta(days=30)


@dataclass(frozen=True)
class ToolRow:
    tool: Tool
    summary: str
    tokens: int
    exposed: bool
    rule: str


def tool_table(server: Server, search: str) -> Json:
    entry = entry_of(server)
    words = search.lower().split()
    tools = entry.all_tools.values()
    found = [tool for tool in tools if all(word in f"{tool.name} {tool.description}".lower() for word in words)]
    return {
        "total": len(tools),
        "exposed": sum(entry.exposes(tool.name) for tool in tools),
        "rows": [_row(tool, entry) for tool in found[:_MOST_ROWS]],
        "left_out": len(found[_MOST_ROWS:]),
    }


def filter_preview(request: HttpRequest, server: Server) -> HttpResponse:
    form = ServerFilterForm(request.POST)
    form.full_clean()
    typed = form.cleaned_data
    proposed = ToolFilter.of(typed["allowed_tools"], typed["disabled_tools"] or (), server.tool_filter.outer)
    try:
        context = _effect(server, proposed)
    except PatternError as error:
        context = {"problem": str(error)}
    return TemplateResponse(request, "admin/tenants/server/filter_preview.html", context)


def _row(tool: Tool, entry: ServerEntry) -> ToolRow:
    cost = tokens_of(tool.definition)
    return ToolRow(tool, first_sentence(tool.description), cost, entry.exposes(tool.name), entry.rule(tool.name))


def _effect(server: Server, proposed: ToolFilter) -> Json:
    patterns = [*(proposed.allowed or ()), *proposed.disabled]
    for pattern in patterns:
        check_pattern(pattern)
    names = [tool["name"] for tool in listing_of(server).tools]
    before, after = set(filter(server.tool_filter.exposes, names)), set(filter(proposed.exposes, names))
    callers = _recent_callers(server)
    hidden = [(name, callers[name]) for name in names if name in before and name not in after]
    return {
        "total": len(names),
        "exposed": len(after),
        "hidden": sorted(hidden, key=lambda tool: not tool[1]),
        "uncovered": sorted(after - before),
        "unmatched": unmatched(patterns, names),
    }


def _recent_callers(server: Server) -> defaultdict[str, list[ToolUsage]]:
    callers: defaultdict[str, list[ToolUsage]] = defaultdict(list)
    recent = server.tenant.tool_usage.filter(server_id=server.pk, last_called_at__gte=timezone.now() - _LATELY)
    for usage in recent.order_by("-last_called_at"):
        # A key has a row for each name that the server has had.
        if earlier := next((each for each in callers[usage.tool] if each.key == usage.key), None):
            earlier.calls += usage.calls
        else:
            callers[usage.tool].append(usage)
    return callers
