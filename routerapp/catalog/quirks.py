"""What particular MCP clients need beyond the protocol. `scripts/clients` checks most of it against the real ones."""

import re
from collections.abc import Iterable

from routerapp.catalog.names import MAX_NAME_LENGTH
from routerapp.core.wire import Json, as_list, as_object, as_text

# Claude Code keeps any other tool from the model until its own tool search finds it.
ALWAYS_LOAD: Json = {"anthropic/alwaysLoad": True}

# How its client name starts.
GEMINI_CLI = "gemini-cli"
# Gemini CLI adds this argument to every tool's schema, to order its own calls, and then sends it on.
WAIT_FOR_PREVIOUS = "wait_for_previous"

# Cursor drops a tool whose name and whose server's name reach this length together.
_CURSOR_NAME_LIMIT = 60
CURSOR_REMEDY = (
    f"In Cursor's mcp.json, give the entry a name of at most {_CURSOR_NAME_LIMIT - MAX_NAME_LENGTH - 1} characters, "
    "such as toolcrib. Every tool then fits."
)
_MOST_NAMES = 50

# Looser than JSON, so that a large result need not be parsed. A false match only adds a field.
_JSON_BUT_NO_OBJECT = re.compile(r'\[.*\]|".*"|-?\d[\d.eE+-]*|true|false|null', re.DOTALL)


def result_for_gemini(result: Json) -> Json:
    """Gemini CLI parses the first text block in place of missing structured content, and refuses all but an object.

    Its model is shown only the content, so the added field costs no tokens.
    """
    blocks = as_list(result.get("content"))
    if not blocks or isinstance(result.get("structuredContent"), dict):
        return result
    text = as_text(as_object(blocks[0]).get("text"))
    return result | {"structuredContent": {"result": text}} if _JSON_BUT_NO_OBJECT.fullmatch(text.strip()) else result


def without_wait_for_previous(arguments: object) -> object:
    """For a tool that has no argument of that name."""
    if not isinstance(arguments, dict) or WAIT_FOR_PREVIOUS not in arguments:
        return arguments
    return {name: value for name, value in arguments.items() if name != WAIT_FOR_PREVIOUS}


def cursor_warning(entry_name: str, tools: Iterable[Json]) -> str:
    """Names the listed tools that Cursor drops, if any. `entry_name` is what its settings call the gateway."""
    names = [tool["name"] for tool in tools if len(entry_name + tool["name"]) >= _CURSOR_NAME_LIMIT]
    if not names:
        return ""
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return (
        f"Cursor drops a tool whose name, together with {entry_name}, has {_CURSOR_NAME_LIMIT} characters or more: "
        f"{', '.join(names[:_MOST_NAMES])}{more}."
    )
