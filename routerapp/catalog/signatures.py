"""A tool in few words: its line at each compression level, and its schema in each style."""

from collections.abc import Iterable

from routerapp.catalog.options import Level, SchemaStyle
from routerapp.catalog.schemas.pruning import pruned
from routerapp.catalog.schemas.typescript import declaration
from routerapp.catalog.tools import Tool
from routerapp.core.text import first_sentence, label
from routerapp.core.wire import Json, compact


def tool_lines(tools: Iterable[Tool], level: Level) -> str:
    return (", " if level == Level.MAX else "\n").join(tool_line(tool, level) for tool in tools)


def tool_line(tool: Tool, level: Level = Level.MEDIUM, name: str | None = None) -> str:
    shown = label(name or tool.name)
    if level == Level.MAX:
        return shown
    call = f"{shown}({', '.join(map(label, tool.parameters))})"
    if level == Level.HIGH:
        return call
    about = first_sentence(tool.description) if level == Level.MEDIUM else tool.description
    line = f"{call}: {about}" if about else call
    return line if level == Level.MEDIUM else f"<tool>{line}</tool>"


def match_line(tool: Tool) -> str:
    return f"{tool.server}/{tool_line(tool)}"


def json_entry(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "inputSchema": pruned(tool.input_schema)}


def signature(tool: Tool, name: str | None = None) -> str:
    return "\n".join(filter(None, [declaration(label(name or tool.name), pruned(tool.input_schema)), tool.description]))


def schema_text(tool: Tool, style: SchemaStyle) -> str:
    """The schema alone, for a caller who already knows what the tool is for."""
    schema = pruned(tool.input_schema)
    return compact(schema) if style == SchemaStyle.JSON else declaration(label(tool.name), schema)
