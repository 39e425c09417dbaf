"""What all views share: built-in tools, tools exposed as themselves, and refusals that reveal nothing."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from routerapp.catalog import apps
from routerapp.catalog.catalog import Catalog
from routerapp.catalog.definitions import listed_tool
from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.names import did_you_mean, exposed_names, prefixed
from routerapp.catalog.namespace import Namespace
from routerapp.catalog.options import ViewName, ViewOptions
from routerapp.catalog.quirks import ALWAYS_LOAD, without_wait_for_previous
from routerapp.catalog.schemas.loosening import loosened
from routerapp.catalog.schemas.validation import InvalidArgumentsError, unwrapped
from routerapp.catalog.signatures import schema_text
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.catalog.views import health, read_result, run_code
from routerapp.catalog.views.outcomes import Invocation, Outcome, Refusal, Reply
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.core.results import error_result, text_result
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import computed_once
from routerapp.core.text import one_line, quoted, well_formed
from routerapp.core.wire import Json, compact

# Some model APIs take an object with no properties to be empty, unless it says otherwise.
OPEN_OBJECT: Json = {"type": "object", "additionalProperties": True}
# Instructions cost tokens in every turn.
_SERVER_NAMES_LENGTH = 300
_CONNECT = "connect"


@dataclass(frozen=True)
class BuiltIn:
    """A tool of the gateway's own. `define` gives its `tools/list` entry, without the name."""

    define: Callable[[], Json]
    resolve: Callable[[object], Outcome]


class View:
    """Everything is computed on first use, since a view is built again after each change."""

    def __init__(self, catalog: Catalog, options: ViewOptions) -> None:
        self.catalog = catalog
        self.options = options

    @computed_once
    def tools(self) -> list[Json]:
        own = [{"name": name, **built_in.define(), "_meta": ALWAYS_LOAD} for name, built_in in self._built_ins.items()]
        listed = [self._listed(tool, name) for name, tool in self._as_themselves.items()]
        if self.options.max_result_tokens is not None:
            # A result that was cut short has no structured content, and a client that knows the schema refuses it.
            listed = [{field: value for field, value in tool.items() if field != "outputSchema"} for tool in listed]
        return own + listed

    @computed_once
    def app_tools(self) -> list[Json]:
        """Listed only to a host of MCP Apps, which keeps them from its model."""
        names = {tool.qualified_name: (name, tool) for name, tool in self._app_routes.items() if not tool.for_model}
        return [self._listed(tool, name) for name, tool in names.values() if self.catalog.allows(tool)]

    @property
    def instructions(self) -> str:
        return ""

    @property
    def shortened(self) -> Mapping[str, str]:
        """The servers that were stepped down to fit the catalog budget: to `max`, `summary` or `omitted`."""
        return {}

    @computed_once
    def saved_characters(self) -> int:
        """How much less a model reads than if the catalog's tools were listed whole. It can be negative."""
        if self.options.view == ViewName.FLAT:
            return 0
        whole = [read_by_model(tool.definition) for tool in self.catalog.tools()]
        sent = [read_by_model(definition) for definition in self.tools]
        return len(compact(whole)) - len(compact(sent)) - len(self.instructions)

    def resolve(self, name: str, arguments: object) -> Outcome:
        is_direct, arguments = isinstance(arguments, dict), unwrapped(arguments)
        if built_in := self._built_ins.get(name):
            return built_in.resolve(without_wait_for_previous(arguments))
        if tool := self._as_themselves.get(name):
            return Invocation(tool, arguments, is_direct)
        if tool := self._app_routes.get(name):
            if self.catalog.allows(tool):
                return Invocation(tool, arguments, is_direct)
            return self._refuse_missing(tool.server, tool.name, arguments, self._unknown_name(name))
        return self._resolve_unlisted(name, arguments)

    def explain_invalid(self, tool: Tool, error: InvalidArgumentsError) -> Json:
        return error_result(f"{error}\nCall again to fit this schema:\n{schema_text(tool, self.options.schema_style)}")

    def _name_servers(self, most: int = _SERVER_NAMES_LENGTH) -> str:
        """A sentence for the instructions, which a client may show while it still defers the tools."""
        names = [server.name for server in self.catalog.servers_with_tools()]
        lengths = accumulate(len(name) + len(", ") for name in names)
        shown = [name for name, length in zip(names, lengths, strict=True) if length <= most]
        more = f" and {len(names) - len(shown)} more" if shown != names else ""
        return f"Servers: {', '.join(shown)}{more}." if names else ""

    def _own_tools(self) -> dict[str, BuiltIn]:
        return {}

    def _common_tools(self) -> dict[str, BuiltIn]:
        """Built-in tools that every view offers. No group or upstream tool can take their names."""
        common = {}
        if self.options.code_mode:
            define = partial(run_code.define, self.options.view, self.catalog.scope.read_only)
            common[run_code.RUN_CODE.name] = BuiltIn(define, run_code.resolve)
        if self.options.max_result_tokens is not None:
            common[read_result.READ_RESULT.name] = BuiltIn(read_result.define, read_result.resolve)
        return common

    def _connect_tools(self) -> dict[str, BuiltIn]:
        """For a view in which a personal server with nothing to list would otherwise have no tool to call."""
        return {
            _connect_name(server): BuiltIn(
                partial(_define_connect, server), partial(self._refuse_unreachable, server, _CONNECT)
            )
            for server in self.catalog.servers
            if server.account_link and server.status == ServerStatus.NEEDS_ACCOUNT and server.never_listed
        }

    def _shows_as_itself(self, tool: Tool) -> bool:
        return tool.direct

    @computed_once
    def _built_ins(self) -> dict[str, BuiltIn]:
        return self._own_tools() | self._common_tools()

    @computed_once
    def _as_themselves(self) -> dict[str, Tool]:
        return self._named(self.catalog.tools(), reserved=self._built_ins)

    @computed_once
    def _app_routes(self) -> dict[str, Tool]:
        """An app calls its server's tools by their own names. Those that are for it alone also have flat names.

        A filtered tool keeps its name here, or else its app's call would go to another server's tool of that name.
        """
        allows = self.catalog.allows
        servers = [each for each in self.catalog.servers if each.has_app and any(map(allows, each.all_tools.values()))]
        prefixes = {server.name: server.prefix for server in servers}
        tools = {(server.name, name): tool for server in servers for name, tool in server.all_tools.items()}
        taken = [*self._built_ins, *self._as_themselves]
        for_app = {key: tool for key, tool in tools.items() if tool.for_app}
        wanted = {
            key: prefixed(prefixes[tool.server], tool.shown_name) for key, tool in for_app.items() if not tool.for_model
        }
        flat = {name: tools[key] for name, key in exposed_names(wanted, taken).items()}
        claims = Counter([*taken, *flat, *(name for _, name in tools)])
        # Own names come last, so that `app_tools` lists a tool under that one if it can.
        return flat | {tool.name: tool for tool in for_app.values() if claims[tool.name] == 1}

    @computed_once
    def _namespace(self) -> Namespace:
        return Namespace(self.catalog.servers)

    def _listed(self, tool: Tool, name: str) -> Json:
        listed = apps.with_pages_renamed(listed_tool(tool, name), partial(self._namespace.expose_uri, tool.server))
        redactor = self.catalog.decision(tool.server, tool.name).redactor
        if redactor and "outputSchema" in listed:  # a strict client refuses a result that does not fit it
            return listed | {"outputSchema": loosened(listed["outputSchema"], redactor.changes)}
        return listed

    @computed_once
    def _hidden(self) -> dict[str, Tool]:
        """Hidden tools under the names that they would have had, so that the audit row can say `denied`."""
        hidden = list(self.catalog.hidden_tools())
        return self._named([*self.catalog.tools(), *hidden], self._built_ins) | self._named(hidden, ())

    def _named(self, tools: Iterable[Tool], reserved: Collection[str]) -> dict[str, Tool]:
        prefixes = {server.name: server.prefix for server in self.catalog.all_servers.values()}
        chosen = {(tool.server, tool.name): tool for tool in tools if self._shows_as_itself(tool)}
        wanted = {key: prefixed(prefixes[tool.server], tool.shown_name) for key, tool in chosen.items()}
        return {name: chosen[key] for name, key in exposed_names(wanted, reserved).items()}

    def _resolve_unlisted(self, name: str, arguments: object) -> Outcome:
        for entry in self.catalog.servers:
            if entry.never_listed and entry.prefix and name.startswith(start := prefixed(entry.prefix, "")):
                return self._refuse_unreachable(entry, name.removeprefix(start), arguments)
            if entry.account_link and entry.status == ServerStatus.OK and name == _connect_name(entry):
                return Reply(text_result(f"The user's account at {entry.name} is connected. Its tools are listed now."))
        hidden = self._hidden.get(name)
        server, tool = (hidden.server, hidden.name) if hidden else ("", name)
        return self._refuse_missing(server, tool, arguments, self._unknown_name(name))

    def _unknown_name(self, name: str) -> RpcError:
        near = did_you_mean(name, [*self._built_ins, *self._as_themselves])
        return RpcError(INVALID_PARAMS, well_formed(f"Unknown tool: {quoted(name)}.{near}"))

    def _refuse_missing(self, server: str, tool: str, arguments: object, result: Json | RpcError) -> Refusal:
        """The caller writes `result` without knowing whether the tool is hidden or absent."""
        tool = self.catalog.own_name(server, tool)
        if rule := self.catalog.why_hidden(server, tool):
            return Refusal(server, tool, arguments, CallStatus.DENIED, rule, result)
        return Refusal(server, tool, arguments, CallStatus.INVALID, "No such tool.", result)

    def _refuse_unreachable(self, server: ServerEntry, tool: str, arguments: object) -> Refusal:
        advice = health.advice(server)
        status = CallStatus.NEEDS_ACCOUNT if server.status == ServerStatus.NEEDS_ACCOUNT else CallStatus.FAILED
        return Refusal(server.name, tool, arguments, status, advice, error_result(advice))


def read_by_model(definition: Json) -> Json:
    """Icons, annotations and output schemas stay with the client, so counting them would overstate a saving."""
    return {field: definition[field] for field in ("name", "description", "inputSchema") if field in definition}


def _connect_name(server: ServerEntry) -> str:
    return prefixed(server.prefix or server.name, _CONNECT)


def _define_connect(server: ServerEntry) -> Json:
    about = f"Get the link with which the user connects their {server.name} account. Its tools are listed after that."
    return {
        "description": well_formed(f"{about} {one_line(server.description)}".strip()),
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": True},
    }
