"""A tool in few words: its line at each compression level, and its schema in each style."""

from collections.abc import Iterable
from itertools import accumulate

from routerapp.catalog.options import Level, SchemaStyle
from routerapp.catalog.schemas.outline import arguments_outline, result_outline
from routerapp.catalog.schemas.pruning import pruned
from routerapp.catalog.schemas.typescript import declaration
from routerapp.catalog.tools import Tool
from routerapp.core.text import first_sentence, label
from routerapp.core.wire import Json, as_list, compact

_SHORT_CALL_LENGTH = 40


def tool_lines(tools: Iterable[Tool], level: Level) -> str:
    return (", " if level == Level.MAX else "\n").join(tool_line(tool, level) for tool in tools)


def tool_line(tool: Tool, level: Level = Level.MEDIUM, name: str | None = None) -> str:
    shown = label(name or tool.shown_name)
    if level == Level.MAX:
        return shown
    call = f"{shown}({', '.join(map(label, tool.parameters))})"
    if level == Level.HIGH:
        return call
    about = first_sentence(tool.description) if level == Level.MEDIUM else tool.description
    line = f"{call}: {about}" if about else call
    return line if level == Level.MEDIUM else f"<tool>{line}</tool>"


def typed_line(tool: Tool, with_result: bool, name: str | None = None) -> str:
    about = first_sentence(tool.description)
    returns = _returns(tool) if with_result else ""
    call = f"{label(name or tool.shown_name)}({arguments_outline(tool.input_schema)}){returns}"
    return f"{call}: {about}" if about else call


def short_call(tool: Tool) -> str:
    """Its arguments' names while they are few, and otherwise the required ones."""
    if len(whole := tool_line(tool, Level.HIGH)) <= _SHORT_CALL_LENGTH:
        return whole
    required = [label(name) for name in tool.parameters if name in as_list(tool.input_schema.get("required"))]
    lengths = accumulate(len(name) + len(", ") for name in required)
    shown = [name for name, length in zip(required, lengths, strict=True) if length <= _SHORT_CALL_LENGTH]
    return f"{label(tool.shown_name)}({', '.join(shown + ['…'] * (len(shown) < len(tool.parameters)))})"


def match_line(tool: Tool, with_result: bool = False) -> str:
    return f"{tool.server}/{typed_line(tool, with_result)}"


def best_matches(lines: Iterable[str]) -> str:
    return "\n".join(["The best matches:", *lines])


def json_entry(tool: Tool, with_result: bool = False) -> Json:
    entry = {"name": tool.shown_name, "description": tool.description, "inputSchema": pruned(tool.input_schema)}
    return entry | {"returns": result_outline(tool.output_schema)} if with_result and tool.output_schema else entry


def signature(tool: Tool, name: str | None = None, with_result: bool = False) -> str:
    declared = declaration(
        label(name or tool.shown_name), pruned(tool.input_schema), _returns(tool) if with_result else ""
    )
    return "\n".join(filter(None, [declared, tool.description]))


def schema_text(tool: Tool, style: SchemaStyle) -> str:
    """The schema alone, for a caller who already knows what the tool is for."""
    schema = pruned(tool.input_schema)
    return compact(schema) if style == SchemaStyle.JSON else declaration(label(tool.shown_name), schema)


def _returns(tool: Tool) -> str:
    return f" -> {result_outline(tool.output_schema)}" if tool.output_schema else ""
