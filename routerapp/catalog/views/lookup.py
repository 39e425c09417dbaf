"""The answers of `get_tool_schema`."""

from functools import partial

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.names import did_you_mean
from routerapp.catalog.options import SchemaStyle, ViewOptions
from routerapp.catalog.schemas.validation import Checker, InvalidArgumentsError, as_arguments
from routerapp.catalog.search import SearchIndex
from routerapp.catalog.signatures import best_matches, json_entry, match_line, signature, typed_line
from routerapp.catalog.tools import Tool
from routerapp.catalog.views import health
from routerapp.catalog.views.budget import summary_line
from routerapp.catalog.views.outcomes import Reply, Search
from routerapp.core.results import error_result, text_result
from routerapp.core.text import one_line, quoted
from routerapp.core.wire import Json, compact

SCHEMA: Json = {
    "type": "object",
    "properties": {
        "server": {"type": "string"},
        "servers": {"type": "array", "items": {"type": "string"}},
        "tools": {"type": "array", "items": {"type": "string"}},
        "query": {"type": "string"},
    },
}

MAX_SUGGESTIONS = 3

_CHECKER = Checker({**SCHEMA, "additionalProperties": False})
_MAX_NAMES = 200
_MAX_CORRECTED_NAMES = 5
_MAX_WEAK_MATCHES = 5
_LONG_LISTING = 30
_WEAK = "No tool matches well, so these may all be wrong. Try other words, or list the likeliest server."


class Lookup:
    def __init__(self, catalog: Catalog, options: ViewOptions) -> None:
        self._catalog = catalog
        self._style = options.schema_style
        self._with_results = options.code_mode
        self._index = SearchIndex(catalog.tools(), options.embedding_model)

    def resolve(self, arguments: object) -> Reply | Search:
        try:
            request = _request(arguments)
        except InvalidArgumentsError as error:
            return Reply(error_result(f"{error}\nCall again to fit this schema:\n{compact(SCHEMA)}"))
        servers = list(dict.fromkeys(filter(None, [request.get("server"), *request.get("servers", ())])))
        if max(len(servers), len(request.get("tools", ()))) > _MAX_NAMES:
            return Reply(error_result(f"Ask for at most {_MAX_NAMES} tools or servers at a time."))
        if servers and all(map(self.why_unlisted, servers)):
            return Reply(error_result("\n".join(map(self.why_unlisted, servers))))
        if "tools" in request:
            return Search(partial(self._schemas, servers, list(dict.fromkeys(request["tools"]))))
        if "query" in request:
            return Search(partial(self._matches, request["query"], servers))
        if "servers" in request:
            return Search(lambda: text_result("\n\n".join(map(self._section, servers))))
        return Search(lambda: text_result(self._tools_of(servers[0]) if servers else self._servers()))

    def why_unlisted(self, server: str) -> str:
        """Why this server's tools cannot be listed, if they cannot."""
        if entry := self._catalog.server(server):
            return health.advice(entry) if entry.never_listed else ""
        near = did_you_mean(server, (each.name for each in self._catalog.servers))
        return f"Unknown server {quoted(server)}.{near} Call get_tool_schema with no arguments to list the servers."

    def unknown_tool(self, server: str | None, name: str) -> str:
        elsewhere = [tool.shown_path for tool in self._namesakes(name)[:3]]
        if elsewhere:
            near = f" Did you mean {', '.join(elsewhere)}?"
        elif server:
            near = did_you_mean(name, self._catalog.tools_of(server))
        else:
            near = did_you_mean(name, (tool.shown_path for tool in self._catalog.tools()))
        return f"Unknown tool {quoted(name)}{f' on {server}' if server else ''}.{near}"

    def suggestions(self, server: str | None, name: str) -> str:
        """A name that a model made up says what it wants, though it may be spelt nothing like the tool that does it."""
        matches = self._index.search(name, MAX_SUGGESTIONS, [server] if server else [])
        if matches.are_weak:
            return self.suggestions(None, name) if server else ""
        return best_matches(match_line(tool, self._with_results) for tool in matches.tools)

    def _servers(self) -> str:
        lines = (
            summary_line(server, len(self._catalog.tools_of(server.name)), one_line(server.description))
            for server in self._catalog.servers
        )
        return "\n".join(lines) or "No servers are set up yet."

    def _tools_of(self, server: str) -> str:
        entry, tools = self._catalog.server(server), self._catalog.tools_of(server)
        if entry is None or not tools:
            return f"The server {server} has no tools."
        lines = "\n".join(typed_line(tool, self._with_results) for tool in tools.values())
        narrow = (
            f"{len(tools)} tools. To see only the best matches, pass query too." if len(tools) > _LONG_LISTING else ""
        )
        return "\n\n".join(filter(None, [health.advice(entry), narrow, entry.listing.instructions.strip(), lines]))

    def _section(self, server: str) -> str:
        return self.why_unlisted(server) or f"## {server}\n{self._tools_of(server)}"

    def _matches(self, query: str, servers: list[str]) -> Json:
        matches = self._index.search(query, servers=servers)
        lines = [match_line(tool, self._with_results) for tool in matches.tools]
        if lines and matches.are_weak:
            lines = [*lines[:_MAX_WEAK_MATCHES], _WEAK]
        return text_result("\n".join(lines) or "No tool matches. Try other words, or list a server's tools.")

    def _schemas(self, servers: list[str], names: list[str]) -> Json:
        found = {name: self._find(servers, name) for name in names}
        unknown = [name for name, tool in found.items() if tool is None]
        errors = {name: f"Unknown tool {quoted(name)}." for name in unknown}
        only = servers[0] if len(servers) == 1 else None
        for name in unknown[:_MAX_CORRECTED_NAMES]:
            errors[name] = f"{self.unknown_tool(only, name)}\n{self.suggestions(only, name)}".rstrip()
        if len(unknown) == len(names):
            return error_result("\n".join([*errors.values(), "List a server's tools, or search with query."]))
        of_several = len({tool.server for tool in found.values() if tool}) > 1
        if self._style == SchemaStyle.SIGNATURE:
            signatures = (
                signature(tool, tool.shown_path if of_several else None, self._with_results) if tool else errors[name]
                for name, tool in found.items()
            )
            return text_result("\n\n".join(signatures))
        entries = [
            ({"server": tool.server} if of_several else {}) | json_entry(tool, self._with_results)
            if tool
            else {"name": name, "error": errors[name]}
            for name, tool in found.items()
        ]
        return text_result(compact(entries))

    def _find(self, servers: list[str], name: str) -> Tool | None:
        """By its name, or as `server/tool`, which is how a search shows it."""
        namesakes = [tool for tool in self._namesakes(name) if not servers or tool.server in servers]
        if len(namesakes) == 1:
            return namesakes[0]
        owner, _, bare = name.partition("/")
        return self._catalog.find(owner, bare) if not servers or owner in servers else None

    def _namesakes(self, name: str) -> list[Tool]:
        return [tool for server in self._catalog.servers if (tool := self._catalog.find(server.name, name))]


def _request(arguments: object) -> Json:
    """Models that must fill in every field send null or "" for the ones they mean to leave out."""
    given = {name: value for name, value in as_arguments(arguments).items() if value not in (None, "", [])}
    if "tool" in given and "tools" not in given:
        given["tools"] = given.pop("tool")
    for field in ("tools", "servers"):
        if isinstance(names := given.get(field), str) and not names.lstrip().startswith("["):
            given[field] = [name.strip() for name in names.split(",")]
    return {name: value for name, value in _CHECKER.check(given).items() if value}
