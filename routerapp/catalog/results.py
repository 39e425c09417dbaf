"""Tool results that the gateway writes itself, or has to adapt."""

from routerapp.catalog.schemas.walk import as_list, as_object
from routerapp.catalog.text import well_formed
from routerapp.catalog.wire import Json, compact


def text_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": well_formed(text)}]}


def error_result(text: str) -> Json:
    return {**text_result(text), "isError": True}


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
