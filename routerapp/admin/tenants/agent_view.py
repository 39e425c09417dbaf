"""What an agent is sent in each view, and what that costs beside the uncompressed list."""

from dataclasses import dataclass, replace
from functools import lru_cache
from uuid import UUID

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.decision import Scope
from routerapp.catalog.options import ViewName
from routerapp.catalog.quirks import CURSOR_REMEDY, cursor_warning
from routerapp.catalog.tools import Tool
from routerapp.catalog.views import View, build_view
from routerapp.catalog.views.base import read_by_model
from routerapp.control.snippets import entry_name
from routerapp.core.tokens import count_tokens
from routerapp.core.wire import Json, compact, storable
from routerapp.store.snapshots import load_tenant

_SHORTENED_TO = {"max": "tool names only", "summary": "one line", "omitted": "left out"}


@dataclass(frozen=True)
class Sent:
    view: ViewName
    tools: list[Json]
    instructions: str
    tokens: int
    # The servers at each level.
    shortened: dict[str, list[str]]
    warning: str


@dataclass(frozen=True)
class AgentView:
    exposed: dict[tuple[str, str], Tool]
    uncompressed_tokens: int
    views: dict[str, Sent]


# Counting is slow, and most definitions stay the same over many revisions.
_count = lru_cache(maxsize=4096)(count_tokens)


def tokens_of(*definitions: Json) -> int:
    return sum(_count(storable(compact(read_by_model(definition)))) for definition in definitions)


@lru_cache(maxsize=16)
def agent_view(tenant_id: int, revision: UUID) -> AgentView:
    """Kept by revision, which changes with every setting, rule and listing."""
    tenant = load_tenant(tenant_id)
    # What a rule hides from only some callers is shown on their own pages.
    for_all = [rule for rule in tenant.rules if not (rule.groups or rule.unless_groups or rule.when or rule.unless)]
    catalog = Catalog(tenant.entries, Scope(rules=tuple(for_all)))
    exposed = {(tool.server, tool.name): tool for tool in catalog.tools()}
    return AgentView(
        exposed,
        tokens_of(*(tool.definition for tool in exposed.values())),
        {name: _sent(tenant.slug, name, build_view(catalog, replace(tenant.options, view=name))) for name in ViewName},
    )


def _sent(slug: str, name: ViewName, view: View) -> Sent:
    shortened: dict[str, list[str]] = {}
    for server, level in view.shortened.items():
        shortened.setdefault(_SHORTENED_TO.get(level, level), []).append(server)
    tokens = tokens_of(*view.tools) + _count(storable(view.instructions))
    warning = cursor_warning(entry_name(slug), view.tools)
    return Sent(name, view.tools, view.instructions, tokens, shortened, warning and f"{warning} {CURSOR_REMEDY}")
