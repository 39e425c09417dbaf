"""Tool results that the gateway writes itself, or has to adapt."""

from routerapp.core.text import well_formed
from routerapp.core.wire import Json, as_list, as_object, as_text, compact, is_small

_MOST_BLOCKS = 1000


def text_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": well_formed(text)}]}


def error_result(text: str) -> Json:
    return {**text_result(text), "isError": True}


def reason_of(result: Json) -> str:
    """What a result with `isError` says went wrong."""
    texts = (as_text(as_object(block).get("text")) for block in as_list(result.get("content"))[:_MOST_BLOCKS])
    if text := "\n".join(filter(None, texts)):
        return text
    data = result.get("structuredContent")
    return compact(data) if data and is_small(data) else "The tool gave no reason."


def with_object_content(result: Json) -> Json:
    """Before 2026-07-28, `structuredContent` must be an object, and the official clients refuse any other result."""
    if isinstance(value := result.get("structuredContent", {}), dict):
        return result
    if value is None:
        return {name: each for name, each in result.items() if name != "structuredContent"}
    content = as_list(result.get("content"))
    if not any(as_object(block).get("type") == "text" for block in content):
        content = content + text_result(compact(value))["content"]
    return result | {"content": content, "structuredContent": {"result": value}}
