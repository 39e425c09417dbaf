"""The names that a rule's form offers: the groups, servers, tools and arguments that exist."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from routerapp.catalog.filters import is_pattern
from routerapp.catalog.rules import Effect, Rule
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.conditions.reads_only import DIALECTS
from routerapp.conditions.writing import Check
from routerapp.control.rules.data_flow import pattern_of
from routerapp.core.wire import Json, as_list, as_object
from routerapp.store.snapshots import entry_of
from tenants.models import Server, Tenant

_MOST_OFFERED = 12
_SAMPLED_SERVERS = 200


@dataclass(frozen=True)
class Offers:
    servers: Sequence[ServerEntry]
    # The lines of each box of the form, as they stand.
    typed: Json

    def by_field(self, groups: Sequence[str]) -> Json:
        tools = list(map(pattern_of, self._tools(self.typed["servers"])))
        arguments = self.arguments()
        names = {
            "groups": groups,
            "unless_groups": groups,
            "servers": [server.name for server in self.servers],
            "tools": tools,
            "except_tools": tools,
            "arguments": list(arguments) if self.typed["servers"] or self.typed["tools"] else [],
            "allowed": self._values(arguments),
        }
        return {field: _offer(each, self.typed[field]) for field, each in names.items()}

    def arguments(self) -> dict[str, Json]:
        """Those of the chosen tools, each with its schema."""
        tools = self._tools(self.typed["servers"], self.typed["tools"], self.typed["except_tools"])
        return {name: as_object(schema) for tool in tools for name, schema in tool.parameters.items()}

    def _tools(self, servers: Iterable[str], tools: Iterable[str] = (), but: Iterable[str] = ()) -> list[Tool]:
        globs, exceptions = tuple(filter(is_pattern, tools)), tuple(filter(is_pattern, but))
        rule = Rule(name="", effect=Effect.DENY, servers=tuple(servers), tools=globs, except_tools=exceptions)
        return [tool for server in self.servers for tool in server.all_tools.values() if rule.covers(server, tool)]

    def _values(self, arguments: dict[str, Json]) -> Sequence[str]:
        if self.typed["test"] == Check.READS_ONLY:
            return DIALECTS
        listed = (as_list(arguments.get(name, {}).get("enum")) for name in self.typed["arguments"])
        return [value for values in listed for value in values if isinstance(value, str)]


def servers_in(tenant: Tenant | None) -> list[ServerEntry]:
    """For all tenants, a sample, in which one from the library has the name that holds in every tenant."""
    rows = (tenant.servers if tenant else Server.objects).select_related("state", "pins", "library_entry")
    rows = rows.prefetch_related("headers", "env")
    if tenant:
        return list(map(entry_of, rows.order_by("name")))
    entries = map(entry_of, rows.order_by("pk")[:_SAMPLED_SERVERS])
    return [replace(entry, name=entry.library_name or entry.name) for entry in entries]


def _offer(names: Iterable[str], lines: list[str]) -> Json:
    """A last line that is part of some names searches them, and the one that is chosen completes it."""
    known = [name for name in dict.fromkeys(names) if name.isprintable()]
    search = lines[-1] if lines and lines[-1] not in known else ""
    unused = [name for name in known if name not in lines]
    found = [name for name in unused if search.lower() in name.lower()]
    offered = found or unused
    return {
        "names": offered[:_MOST_OFFERED],
        "more": len(offered[_MOST_OFFERED:]),
        "completes": search if found else "",
    }
