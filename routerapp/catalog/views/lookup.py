"""The answers of `get_tool_schema`."""

from functools import partial

from routerapp.catalog.names import did_you_mean
from routerapp.catalog.options import Level, SchemaStyle, ViewOptions
from routerapp.catalog.schemas.validation import Checker, as_arguments
from routerapp.catalog.search import SearchIndex
from routerapp.catalog.signatures import json_entry, match_line, signature, tool_lines
from routerapp.catalog.tools import Catalog, InvalidArgumentsError, Tool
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
        "tools": {"type": "array", "items": {"type": "string"}},
        "query": {"type": "string"},
    },
}

_CHECKER = Checker({**SCHEMA, "additionalProperties": False})
_MAX_NAMES = 200
_MAX_CORRECTED_NAMES = 5


class Lookup:
    def __init__(self, catalog: Catalog, options: ViewOptions) -> None:
        self._catalog = catalog
        self._style = options.schema_style
        self._index = SearchIndex(catalog.tools(), options.embedding_model)

    def resolve(self, arguments: object) -> Reply | Search:
        try:
            request = _request(arguments)
        except InvalidArgumentsError as error:
            return Reply(error_result(f"{error}\nCall again to fit this schema:\n{compact(SCHEMA)}"))
        server = request.get("server")
        if server and (why_unlisted := self.why_unlisted(server)):
            return Reply(error_result(why_unlisted))
        if "tools" in request:
            return Reply(self._schemas(server, list(dict.fromkeys(request["tools"]))))
        if "query" in request:
            return Search(partial(self._matches, request["query"], server))
        return Reply(text_result(self._tools_of(server) if server else self._servers()))

    def why_unlisted(self, server: str) -> str:
        """Why this server's tools cannot be listed, if they cannot."""
        if entry := self._catalog.server(server):
            return health.advice(entry) if entry.never_listed else ""
        near = did_you_mean(server, (each.name for each in self._catalog.servers))
        return f"Unknown server {quoted(server)}.{near} Call get_tool_schema with no arguments to list the servers."

    def unknown_tool(self, server: str | None, name: str) -> str:
        elsewhere = [tool.qualified_name for tool in self._namesakes(name)[:3]]
        if elsewhere:
            near = f" Did you mean {', '.join(elsewhere)}?"
        elif server:
            near = did_you_mean(name, self._catalog.tools_of(server))
        else:
            near = did_you_mean(name, (tool.qualified_name for tool in self._catalog.tools()))
        return f"Unknown tool {quoted(name)}{f' on {server}' if server else ''}.{near}"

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
        parts = [health.advice(entry), entry.listing.instructions.strip(), tool_lines(tools.values(), Level.MEDIUM)]
        return "\n\n".join(filter(None, parts))

    def _matches(self, query: str, server: str | None) -> Json:
        lines = "\n".join(map(match_line, self._index.search(query, server=server)))
        return text_result(lines or "No tool matches. Try other words, or list a server's tools.")

    def _schemas(self, server: str | None, names: list[str]) -> Json:
        if len(names) > _MAX_NAMES:
            return error_result(f"Ask for at most {_MAX_NAMES} tools at a time.")
        found = {name: self._find(server, name) for name in names}
        unknown = [name for name, tool in found.items() if tool is None]
        errors = {name: f"Unknown tool {quoted(name)}." for name in unknown}
        errors |= {name: self.unknown_tool(server, name) for name in unknown[:_MAX_CORRECTED_NAMES]}
        if len(unknown) == len(names):
            return error_result("\n".join([*errors.values(), "List a server's tools, or search with query."]))
        if self._style == SchemaStyle.SIGNATURE:
            return text_result("\n\n".join(signature(tool) if tool else errors[name] for name, tool in found.items()))
        entries = [json_entry(tool) if tool else {"name": name, "error": errors[name]} for name, tool in found.items()]
        return text_result(compact(entries))

    def _find(self, server: str | None, name: str) -> Tool | None:
        """By its name, or as `server/tool`, which is how a search shows it."""
        namesakes = [self._catalog.find(server, name)] if server else self._namesakes(name)
        if len(namesakes) == 1 and namesakes[0]:
            return namesakes[0]
        owner, _, bare = name.partition("/")
        return self._catalog.find(owner, bare) if server in (None, owner) else None

    def _namesakes(self, name: str) -> list[Tool]:
        return [tool for server in self._catalog.servers if (tool := self._catalog.find(server.name, name))]


def _request(arguments: object) -> Json:
    """Models that must fill in every field send null or "" for the ones they mean to leave out."""
    given = {name: value for name, value in as_arguments(arguments).items() if value not in (None, "", [])}
    if "tool" in given and "tools" not in given:
        given["tools"] = given.pop("tool")
    if isinstance(names := given.get("tools"), str) and not names.lstrip().startswith("["):
        given["tools"] = [name.strip() for name in names.split(",")]
    return {name: value for name, value in _CHECKER.check(given).items() if value}
