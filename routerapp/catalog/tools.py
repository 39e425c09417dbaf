"""A tenant's servers and their tools, as one key may see them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from routerapp.catalog import apps
from routerapp.catalog.filters import ToolFilter, matching_pattern
from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.catalog.options import Level
from routerapp.catalog.schemas.validation import Checker, InvalidArgumentsError, as_arguments
from routerapp.core.tasks import computed_once
from routerapp.core.wire import Json, as_object, as_text, is_small

__all__ = ["Catalog", "InvalidArgumentsError", "KeyScope", "ServerEntry", "Tool"]

_QUICKLY_COMPILED = 1000


@dataclass(frozen=True)
class Tool:
    server: str
    name: str
    definition: Json
    read_only: bool = False
    direct: bool = False
    needs_approval: bool = False
    validate: bool = True
    pinned: bool = False

    @property
    def qualified_name(self) -> str:
        return f"{self.server}/{self.name}"

    @property
    def description(self) -> str:
        return as_text(self.definition.get("description")).strip()

    @computed_once
    def input_schema(self) -> Json:
        schema = as_object(self.definition.get("inputSchema"))
        return schema if "type" in schema else {"type": "object", **schema}

    @property
    def output_schema(self) -> Json:
        return as_object(self.definition.get("outputSchema"))

    @property
    def parameters(self) -> Json:
        return as_object(self.input_schema.get("properties"))

    @property
    def for_model(self) -> bool:
        return apps.is_visible_to("model", self.definition)

    @property
    def for_app(self) -> bool:
        return apps.is_visible_to("app", self.definition)

    @property
    def problem(self) -> str | None:
        """Why calls to this tool are forwarded unvalidated, though its server is set to validate."""
        if not self.validate:
            return None
        if not isinstance(self.definition.get("inputSchema", {}), dict):
            return "Its schema is not an object."
        return self._checker.problem

    @computed_once
    def has_small_schema(self) -> bool:
        return is_small(self.input_schema, _QUICKLY_COMPILED)

    def check(self, arguments: object) -> Json:
        """The arguments to forward, or InvalidArgumentsError."""
        return self._checker.check(arguments) if self.validate else as_arguments(arguments)

    @computed_once
    def _checker(self) -> Checker:
        return Checker(self.input_schema)


@dataclass(frozen=True, kw_only=True)
class ServerEntry:
    name: str
    prefix: str
    description: str = ""
    level: Level | None = None
    listing: Listing = field(default_factory=Listing)
    filter: ToolFilter = field(default_factory=ToolFilter)
    direct_tools: tuple[str, ...] = ()
    approval_tools: tuple[str, ...] = ()
    read_only_tools: tuple[str, ...] = ()
    pinned: bool = False
    withheld: frozenset[str] = frozenset()
    validate: bool = True
    status: ServerStatus = ServerStatus.OK
    reason: str = ""
    # Where the person connects an account. Empty unless the server is personal and the principal is a person.
    account_link: str = ""

    @computed_once
    def all_tools(self) -> Mapping[str, Tool]:
        """Hidden ones too. Every key's catalog shares these, and with them the compiled validators."""
        return {definition["name"]: self._tool(definition) for definition in self.listing.tools}

    @property
    def never_listed(self) -> bool:
        return self.status != ServerStatus.OK and not self.listing.tools

    @computed_once
    def has_app(self) -> bool:
        return any(apps.pages_of(tool.definition) or not tool.for_model for tool in self.all_tools.values())

    def exposes(self, name: str) -> bool:
        """Whether a key with no filter of its own may see the tool."""
        return self.filter.exposes(name) and name not in self.withheld

    def rule(self, name: str) -> str:
        is_withheld = name in self.withheld and self.filter.exposes(name)
        return "withheld until its change is accepted" if is_withheld else self.filter.rule(name)

    def _tool(self, definition: Json) -> Tool:
        name = definition["name"]
        annotated = as_object(definition.get("annotations")).get("readOnlyHint") is True
        return Tool(
            self.name,
            name,
            definition,
            read_only=annotated or bool(matching_pattern(self.read_only_tools, name)),
            direct=bool(matching_pattern(self.direct_tools, name)),
            needs_approval=bool(matching_pattern(self.approval_tools, name)),
            validate=self.validate,
            pinned=self.pinned,
        )


@dataclass(frozen=True)
class KeyScope:
    """How a key narrows the catalog. Its globs match `tool` or `server/tool`."""

    read_only: bool = False
    filter: ToolFilter = field(default_factory=ToolFilter)
    # For a person at a terminal or an admin page, who may also call the tools that are kept from a model.
    app_tools: bool = False


_WHOLE_TENANT = KeyScope()


class Catalog:
    def __init__(self, servers: Sequence[ServerEntry], scope: KeyScope = _WHOLE_TENANT) -> None:
        self.servers = tuple(servers)
        self.scope = scope
        self._by_name = {server.name: server for server in servers}
        self._exposed: dict[str, dict[str, Tool]] = {}

    def server(self, name: str) -> ServerEntry | None:
        return self._by_name.get(name)

    def tools_of(self, server: str) -> Mapping[str, Tool]:
        """A server's exposed tools by name, in its own order."""
        if (entry := self.server(server)) is None:
            return {}
        if server not in self._exposed:
            tools = entry.all_tools.items()
            self._exposed[server] = {name: tool for name, tool in tools if not self._hiding_rule(entry, tool)}
        return self._exposed[server]

    def servers_with_tools(self) -> list[ServerEntry]:
        """Those with a tool that this key may see, and those whose tools are not known yet."""
        return [server for server in self.servers if self.tools_of(server.name) or server.never_listed]

    def tools(self) -> Iterator[Tool]:
        for server in self.servers:
            yield from self.tools_of(server.name).values()

    def hidden_tools(self) -> Iterator[Tool]:
        for server in self.servers:
            exposed = self.tools_of(server.name)
            yield from (tool for name, tool in server.all_tools.items() if name not in exposed)

    def find(self, server: str, tool: str) -> Tool | None:
        return self.tools_of(server).get(tool)

    def why_hidden(self, server: str, tool: str) -> str | None:
        """For the audit row only. None when the tool is exposed or does not exist."""
        entry = self.server(server)
        return self._hiding_rule(entry, entry.all_tools[tool]) if entry and tool in entry.all_tools else None

    def allows(self, tool: Tool) -> bool:
        """Whether the filters let this key call it, be it for the model or for an app."""
        return not self._filtering_rule(self._by_name[tool.server], tool)

    def _hiding_rule(self, server: ServerEntry, tool: Tool) -> str | None:
        is_shown = tool.for_model or self.scope.app_tools
        return self._filtering_rule(server, tool) or (None if is_shown else "Its server keeps it from the model.")

    def _filtering_rule(self, server: ServerEntry, tool: Tool) -> str | None:
        if not server.filter.exposes(tool.name):
            return f"Hidden by the server's filter: {server.filter.rule(tool.name)}."
        if tool.name in server.withheld:
            return "Withheld by pinning: its definition has not been accepted."
        if self.scope.read_only and not tool.read_only:
            return "The key is read-only, and the tool is not."
        if not self.scope.filter.exposes(tool.name, server.name):
            return f"Hidden by the key's filter: {self.scope.filter.rule(tool.name, server.name)}."
        return None
