"""A group's description and its help text."""

from routerapp.catalog.grouping import Group
from routerapp.catalog.schemas.examples import candidates
from routerapp.catalog.schemas.validation import InvalidArgumentsError
from routerapp.catalog.signatures import signature, tool_line
from routerapp.catalog.tools import Tool
from routerapp.core.text import client_length, label, well_formed
from routerapp.core.wire import Json, compact

_USAGE = 'command: <subcommand> {"arg":"value"}, or help [subcommand].'
_MAX_FULL_HELP_LENGTH = 12_000


def description(group: Group, notice: str, budget: int) -> str:
    start = f"{_USAGE}{notice and ' '}{notice}\nSubcommands: "
    names = [label(name) for name in group.subcommands]
    whole = start + ", ".join(names)
    if not budget or client_length(whole) <= budget:
        return well_formed(whole)
    room, shown = budget - client_length(start + _rest(len(names))), ""
    for count, name in enumerate(names):
        room -= client_length(name) + 2
        if room < 0:
            return well_formed(start + shown + _rest(len(names) - count))
        shown += f"{name}, "
    return well_formed(whole)


def group_help(group: Group, with_results: bool) -> str:
    """Everything about each subcommand while that is short, and otherwise a line for each."""
    sections, length = [], 0
    for name, tool in group.subcommands.items():
        sections.append(subcommand_help(name, tool, with_results))
        length += len(sections[-1])
        if length > _MAX_FULL_HELP_LENGTH and len(group.tools) > 1:
            lines = (tool_line(each, name=shown) for shown, each in group.subcommands.items())
            return "\n".join(["Send help <subcommand> for its parameters and an example.", *lines])
    return "\n\n".join(sections)


def subcommand_help(name: str, tool: Tool, with_result: bool) -> str:
    arguments = example(tool)
    return signature(tool, name, with_result) + ("" if arguments is None else f"\nExample: {name} {compact(arguments)}")


def example(tool: Tool) -> Json | None:
    """Arguments that the tool's schema accepts. There is no example if no guess is valid."""
    for candidate in candidates(tool.input_schema):
        try:
            return tool.check(candidate)
        except InvalidArgumentsError:
            continue
    return None


def _rest(count: int) -> str:
    return f"and {count} more, which help lists."
