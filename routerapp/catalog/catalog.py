"""A tenant's servers and their tools, as one principal may see them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from routerapp.catalog.decision import WHOLE_TENANT, Decision, Scope, decide
from routerapp.catalog.tools import ServerEntry, Tool


class Catalog:
    def __init__(self, servers: Sequence[ServerEntry], scope: Scope = WHOLE_TENANT) -> None:
        self.scope = scope
        # Hidden ones too, so that a refused call's audit row can say why.
        self.all_servers = {server.name: server for server in servers}
        self._decisions: dict[tuple[str, str | None], Decision] = {}
        self.servers = tuple(self._redacted(server) for server in servers if not self.decision(server.name).is_hidden)
        self._by_name = {server.name: server for server in self.servers}
        self._exposed: dict[str, dict[str, Tool]] = {}

    def server(self, name: str) -> ServerEntry | None:
        return self._by_name.get(name)

    def decision(self, server: str, tool: str | None = None) -> Decision:
        """Raises KeyError for a server or a tool that does not exist."""
        if (decision := self._decisions.get((server, tool))) is None:
            entry = self.all_servers[server]
            decision = decide(self.scope, entry, None if tool is None else entry.all_tools[tool])
            self._decisions[server, tool] = decision
        return decision

    def knows(self, server: str, tool: str) -> bool:
        return server in self.all_servers and tool in self.all_servers[server].all_tools

    def allows(self, tool: Tool) -> bool:
        """Be it for the model or for an MCP App."""
        return not self.decision(tool.server, tool.name).is_hidden

    def tools_of(self, server: str) -> Mapping[str, Tool]:
        """A server's exposed tools by the names that are shown, in its own order."""
        if (entry := self.server(server)) is None:
            return {}
        if server not in self._exposed:
            tools = entry.all_tools.values()
            self._exposed[server] = {tool.shown_name: tool for tool in tools if not self._why_hidden(tool)}
        return self._exposed[server]

    def servers_with_tools(self) -> list[ServerEntry]:
        """Those with a tool that this principal may see, and those whose tools are not known yet."""
        return [server for server in self.servers if self.tools_of(server.name) or server.never_listed]

    def tools(self) -> Iterator[Tool]:
        for server in self.servers:
            yield from self.tools_of(server.name).values()

    def hidden_tools(self) -> Iterator[Tool]:
        for server in self.all_servers.values():
            exposed = self.tools_of(server.name)
            yield from (tool for tool in server.all_tools.values() if tool.shown_name not in exposed)

    def find(self, server: str, tool: str) -> Tool | None:
        """By either name, since the server's instructions and other descriptions still use its own."""
        if self.knows(server, tool):
            tool = self.all_servers[server].all_tools[tool].shown_name
        return self.tools_of(server).get(tool)

    def own_name(self, server: str, shown_name: str) -> str:
        """The server's name for the tool that is shown under this one."""
        entry = self.all_servers.get(server)
        return entry.own_names.get(shown_name, shown_name) if entry else shown_name

    def why_hidden(self, server: str, tool: str) -> str | None:
        """For the audit row only. None when the tool is exposed or does not exist."""
        return self._why_hidden(self.all_servers[server].all_tools[tool]) if self.knows(server, tool) else None

    def _redacted(self, server: ServerEntry) -> ServerEntry:
        """The reason why it is unavailable may quote its error."""
        redactor = self.decision(server.name).redactor if server.reason else None
        return replace(server, reason=redactor.text(server.reason)[0]) if redactor else server

    def _why_hidden(self, tool: Tool) -> str | None:
        if reason := self.decision(tool.server, tool.name).hidden_because:
            return reason
        return None if tool.for_model or self.scope.app_tools else "Its server keeps it from the model."
