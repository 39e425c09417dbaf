"""A server's tools with the rule and cost of each, and what a filter would change before it is saved."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta
from operator import itemgetter

from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils import timezone

from routerapp.admin.forms import Baseline
from routerapp.admin.servers.form import ServerFilterForm
from routerapp.admin.tenants.agent_view import tokens_of
from routerapp.catalog.decision import Decision, decide_each
from routerapp.catalog.filters import PatternError, ToolFilter, check_pattern, unmatched
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.control.records.usage import tool_totals
from routerapp.core.text import first_sentence
from routerapp.core.wire import Json
from routerapp.store.snapshots import entry_of
from tenants.models import Server
from tenants.models.base import caller_label

_MOST_ROWS = 200
_LATELY = timedelta(days=30)


@dataclass(frozen=True)
class ToolRow:
    tool: Tool
    summary: str
    tokens: int
    decision: Decision


def tool_named_by(request: HttpRequest, server: Server) -> Tool:
    if tool := entry_of(server).all_tools.get(request.GET.get("tool", "")):
        return tool
    raise Http404


def tool_table(server: Server, search: str) -> Json:
    entry = entry_of(server)
    words = search.lower().split()
    tools, decisions = entry.all_tools.values(), decide_each(entry)
    found = [tool for tool in tools if all(word in _searched(tool) for word in words)]
    return {
        "total": len(tools),
        "exposed": sum(not decision.is_hidden for decision in decisions.values()),
        "rows": [_row(tool, decisions[tool.name]) for tool in found[:_MOST_ROWS]],
        "left_out": len(found[_MOST_ROWS:]),
    }


def filter_preview(request: HttpRequest, server: Server) -> HttpResponse:
    form = ServerFilterForm(request.POST)
    form.full_clean()
    shown = (Baseline.posted(request.POST, Server, server) or Baseline()).shown
    # Saving stores only the boxes that were edited.
    untouched = [
        name for name in form.fields.keys() & shown if not form.fields[name].has_changed(shown[name], form[name].data)
    ]
    saved = form.cleaned_data | {name: getattr(server, name) for name in untouched}
    proposed = ToolFilter.of(saved["allowed_tools"], saved["disabled_tools"] or (), server.tool_filter.outer)
    try:
        context = _effect(server, proposed)
        context["is_stale"] = any(shown[name] != getattr(server, name) for name in form.fields.keys() & shown)
    except PatternError as error:
        context = {"problem": str(error)}
    return TemplateResponse(request, "admin/tenants/server/filter_preview.html", context)


def _searched(tool: Tool) -> str:
    return f"{tool.name} {tool.shown_name} {tool.description}".lower()


def _row(tool: Tool, decision: Decision) -> ToolRow:
    return ToolRow(tool, first_sentence(tool.description), tokens_of(tool.definition), decision)


def _exposed(entry: ServerEntry) -> set[str]:
    return {name for name, decision in decide_each(entry).items() if not decision.is_hidden}


def _effect(server: Server, proposed: ToolFilter) -> Json:
    patterns = [*(proposed.allowed or ()), *proposed.disabled]
    for pattern in patterns:
        check_pattern(pattern)
    entry = entry_of(server)
    names = list(entry.all_tools)
    before, after = _exposed(entry), _exposed(replace(entry, filter=proposed))
    callers = _recent_callers(server)
    hidden = [(name, callers[name]) for name in names if name in before and name not in after]
    return {
        "total": len(names),
        "exposed": len(after),
        "hidden": sorted(hidden, key=lambda tool: not tool[1]),
        "uncovered": sorted(after - before),
        "unmatched": unmatched(patterns, names),
    }


def _recent_callers(server: Server) -> defaultdict[str, list[Json]]:
    callers: defaultdict[str, list[Json]] = defaultdict(list)
    recent = server.tenant.tool_usage.filter(server_id=server.pk, hour__gte=timezone.now() - _LATELY)
    for usage in sorted(tool_totals(recent), key=itemgetter("last_called_at"), reverse=True):
        callers[usage["tool"]].append(usage | {"caller": caller_label(usage["key"], usage["user"])})
    return callers
