"""The router view: `get_tool_schema`, whose description holds the catalog, and `invoke_tool`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from routerapp.catalog.schemas.validation import InvalidArgumentsError, as_arguments, unwrapped
from routerapp.catalog.views import lookup
from routerapp.catalog.views.base import OPEN_OBJECT, BuiltIn, View
from routerapp.catalog.views.budget import Overview, overview
from routerapp.catalog.views.outcomes import Invocation, Outcome, Refusal
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import computed_once
from routerapp.core.text import quoted
from routerapp.core.wire import Json, as_text, compact

_LOOKUP_USAGE = (
    "Look up tools to run with invoke_tool. Pass servers to list their tools, "
    "tools (as server/tool) for full schemas, or query to search."
)
_INVOKE_USAGE = (
    "Run a tool from get_tool_schema's catalog. If you know its arguments, call directly: "
    "a wrong call returns the schema."
)
# Of a crowd, the instructions could name only a small part anyway.
_FEW_NAMES_LENGTH = 40
_INVOKE_SCHEMA: Json = {
    "type": "object",
    "properties": {
        "server": {"type": "string"},
        "tool": {"type": "string"},
        "arguments": OPEN_OBJECT,
    },
    "required": ["server", "tool"],
}


class RouterView(View):
    @computed_once
    def instructions(self) -> str:
        servers = self._name_servers(_FEW_NAMES_LENGTH) if self._overview.is_crowded else self._name_servers()
        return f"Find tools with get_tool_schema and run them with invoke_tool. {servers}".strip()

    @property
    def shortened(self) -> Mapping[str, str]:
        return self._overview.shortened

    def _own_tools(self) -> dict[str, BuiltIn]:
        return {
            "get_tool_schema": BuiltIn(self._define_lookup, self._lookup.resolve),
            "invoke_tool": BuiltIn(self._define_invoke, self._invoke),
        }

    @computed_once
    def _lookup(self) -> lookup.Lookup:
        return lookup.Lookup(self.catalog, self.options)

    @computed_once
    def _overview(self) -> Overview:
        return overview(self.catalog, _LOOKUP_USAGE, self.options.catalog_budget)

    def _define_lookup(self) -> Json:
        return {"description": self._overview.text, "inputSchema": lookup.SCHEMA, "annotations": {"readOnlyHint": True}}

    def _define_invoke(self) -> Json:
        hints = {"annotations": {"readOnlyHint": True}} if self.catalog.scope.read_only else {}
        return {"description": _INVOKE_USAGE, "inputSchema": _INVOKE_SCHEMA, **hints}

    def _invoke(self, given: object) -> Outcome:
        request: Json = {}
        try:
            request = as_arguments(given)
            _check_shape(request)
        except InvalidArgumentsError as error:
            result = error_result(f"{error}\nCall invoke_tool again to fit this schema:\n{compact(_INVOKE_SCHEMA)}")
            server, name = as_text(request.get("server")), as_text(request.get("tool"))
            return Refusal(server, name, unwrapped(request.get("arguments")), CallStatus.INVALID, str(error), result)
        server, name, arguments = request["server"], request["tool"], unwrapped(request.get("arguments"))
        # A search shows a tool as server/tool, and models copy that.
        bare = name.removeprefix(f"{server}/")
        if tool := self.catalog.find(server, name) or self.catalog.find(server, bare):
            return Invocation(tool, arguments)
        if (entry := self.catalog.server(server)) and entry.never_listed:
            return self._refuse_unreachable(entry, name, arguments)
        message = self._lookup.why_unlisted(server) or (
            f"{self._lookup.unknown_tool(server, bare)} List or search the tools with get_tool_schema."
        )
        audited = name if self.catalog.why_hidden(server, name) else bare
        refusal = self._refuse_missing(server, audited, arguments, error_result(message))
        return replace(refusal, suggest=partial(self._lookup.suggestions, server, bare))


def _check_shape(request: Json) -> None:
    """A stray field is refused: it is usually an argument, and the tool would run without it."""
    problems = [
        f"{field} is required" if request.get(field) in (None, "") else f"{field} must be of type string"
        for field in ("server", "tool")
        if not as_text(request.get(field))
    ]
    if strays := [field for field in request if field not in _INVOKE_SCHEMA["properties"]]:
        problems.append(f"the tool's own arguments go inside arguments, not in {', '.join(map(quoted, strays[:5]))}")
    if problems:
        raise InvalidArgumentsError("; ".join(problems))
