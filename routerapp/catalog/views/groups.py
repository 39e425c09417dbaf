"""The groups view: one tool for each group, which takes a subcommand."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from routerapp.catalog.grouping import HELP, Group, group_tools
from routerapp.catalog.names import did_you_mean, exposed_names
from routerapp.catalog.quirks import without_wait_for_previous
from routerapp.catalog.schemas.validation import InvalidArgumentsError, as_arguments, unwrapped
from routerapp.catalog.search import SearchIndex
from routerapp.catalog.signatures import best_matches, typed_line
from routerapp.catalog.tools import Tool
from routerapp.catalog.views import health
from routerapp.catalog.views.base import OPEN_OBJECT, BuiltIn, View
from routerapp.catalog.views.help import description, group_help, subcommand_help
from routerapp.catalog.views.lookup import MAX_SUGGESTIONS
from routerapp.catalog.views.outcomes import Invocation, Outcome, Refusal, Reply
from routerapp.core.results import error_result, text_result
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import computed_once
from routerapp.core.text import quoted
from routerapp.core.wire import Json

# `command` is not required, because a caller may send `subcommand` in its place.
_SCHEMA: Json = {"type": "object", "properties": {"command": {"type": "string"}, "params": OPEN_OBJECT}}
_INSTRUCTIONS = (
    "Each tool groups subcommands. If you know the arguments, call directly: a wrong call returns the schema."
)
_FORMS = 'Send command: <subcommand> {"arg":"value"}, or the bare subcommand with its arguments in params.'
_FIRST_WORD = re.compile(r"[^\s{]*")


@dataclass(frozen=True)
class _Command:
    subcommand: str
    arguments: object = None
    wants_help: bool = False


class GroupsView(View):
    @computed_once
    def instructions(self) -> str:
        return " ".join(filter(None, [_INSTRUCTIONS, self._name_servers(), health.notice(self.catalog.servers)]))

    def _own_tools(self) -> dict[str, BuiltIn]:
        return self._connect_tools() | {
            name: BuiltIn(partial(self._define, group), partial(self._run, group))
            for name, group in self._groups.items()
        }

    def _resolve_unlisted(self, name: str, arguments: object) -> Outcome:
        if group := self._groups.get(name.removeprefix(f"{HELP}_")):  # MCPico's help_<group>
            return Reply(text_result(group_help(group, self.options.code_mode)))
        if (server := self.catalog.server(name)) and server.never_listed:
            return self._refuse_unreachable(server, "", arguments)
        if hidden_group := self._hidden_groups.get(name):
            try:
                command = _parse(without_wait_for_previous(arguments), hidden_group)
            except InvalidArgumentsError:
                command = _Command("")
            if tool := hidden_group.find(command.subcommand):
                return self._refuse_missing(tool.server, tool.name, command.arguments, self._unknown_name(name))
        return super()._resolve_unlisted(name, arguments)

    @computed_once
    def _groups(self) -> dict[str, Group]:
        return self._grouped(self.catalog.tools())

    @computed_once
    def _hidden_groups(self) -> dict[str, Group]:
        """Only so that the audit row can say `denied`."""
        return self._grouped(self.catalog.hidden_tools())

    def _grouped(self, tools: Iterable[Tool]) -> dict[str, Group]:
        groups = {group.name: group for group in group_tools(tools, self.options)}
        table = exposed_names({name: name for name in groups}, reserved=self._common_tools())
        return {exposed: groups[name] for exposed, name in table.items()}

    def _define(self, group: Group) -> Json:
        servers = map(self.catalog.server, dict.fromkeys(tool.server for tool in group.tools))
        text = description(group, health.notice(filter(None, servers)), self.options.catalog_budget)
        hints = {"annotations": {"readOnlyHint": True}} if all(tool.read_only for tool in group.tools) else {}
        return {"description": text, "inputSchema": _SCHEMA, **hints}

    def _run(self, group: Group, given: object) -> Outcome:
        try:
            command = _parse(given, group)
        except InvalidArgumentsError as error:
            return Refusal("", group.name, given, CallStatus.INVALID, str(error), error_result(f"{error} {_FORMS}"))
        tool = group.find(command.subcommand)
        if not command.wants_help:
            if tool:
                return Invocation(tool, command.arguments)
            return replace(self._refuse(group, command), suggest=partial(self._suggestions, group, command.subcommand))
        if not command.subcommand:
            return Reply(text_result(group_help(group, self.options.code_mode)))
        if tool is None:
            return Reply(self._unknown_subcommand(group, command.subcommand))
        return Reply(text_result(subcommand_help(group.name_of(tool), tool, self.options.code_mode)))

    def _refuse(self, group: Group, command: _Command) -> Refusal:
        name = command.subcommand
        owner, _, bare = name.partition("/")
        if (server := self.catalog.server(owner)) and bare and server.never_listed:
            return self._refuse_unreachable(server, bare, command.arguments)
        result = self._unknown_subcommand(group, name)
        if group.namesakes(name):
            return Refusal("", name, command.arguments, CallStatus.INVALID, "Several servers have this tool.", result)
        for tool in self.catalog.hidden_tools():
            if name in (tool.shown_name, tool.shown_path) or group.in_full(name) == tool.shown_name:
                return self._refuse_missing(tool.server, tool.name, command.arguments, result)
        return self._refuse_missing("", name, command.arguments, result)

    @computed_once
    def _indexes(self) -> dict[Group, SearchIndex]:
        return {group: SearchIndex(group.tools, self.options.embedding_model) for group in self._groups.values()}

    def _suggestions(self, group: Group, name: str) -> str:
        matches = self._indexes[group].search(name, MAX_SUGGESTIONS)
        lines = (typed_line(tool, self.options.code_mode, group.name_of(tool)) for tool in matches.tools)
        return "" if matches.are_weak else best_matches(lines)

    def _unknown_subcommand(self, group: Group, name: str) -> Json:
        if namesakes := group.namesakes(name):
            choices = ", ".join(tool.shown_path for tool in namesakes)
            return error_result(f"Several servers have {quoted(name)}. Say which: {choices}.")
        homes = [exposed for exposed, other in self._groups.items() if other.namesakes(name)]
        hint = f" It is a subcommand of the tool {homes[0]}." if homes else did_you_mean(name, group.subcommands)
        return error_result(f"Unknown subcommand {quoted(name)}.{hint} Send help to list the subcommands.")


def _parse(given: object, group: Group) -> _Command:
    request = {field: value for field, value in as_arguments(given).items() if value not in (None, "", {})}
    if strays := [field for field in request if field not in ("command", "subcommand", "params")]:
        raise InvalidArgumentsError(f"a group does not take {', '.join(map(quoted, strays[:5]))}")
    parts = [request[field] for field in ("command", "subcommand") if field in request]
    if not all(isinstance(part, str) for part in parts):
        raise InvalidArgumentsError("command must be of type string")
    parts = list(dict.fromkeys(part.strip() for part in parts))
    if len(parts) > 1 and parts[0] != HELP:
        raise InvalidArgumentsError("command and subcommand differ")
    if not parts and "params" in request:
        raise InvalidArgumentsError("command is required")
    name, inline = _split(" ".join(parts), group)
    if name in (HELP, "") and not inline.startswith("{"):
        return _Command(inline, wants_help=True)
    if inline not in ("", "{}") and "params" in request:
        raise InvalidArgumentsError("arguments were given both in command and in params")
    arguments = unwrapped(request.get("params", inline or None))
    return _Command("", wants_help=True) if name == HELP else _Command(name, arguments)


def _split(text: str, group: Group) -> tuple[str, str]:
    """The subcommand and what follows it. A tool's name may have spaces, so known names are tried first."""
    for name in (text, text.partition("{")[0].rstrip()):
        if name != HELP and group.find(name):
            return name, text[len(name) :].strip()
    word = _FIRST_WORD.match(text)
    end = word.end() if word else 0
    return text[:end], text[end:].strip()
