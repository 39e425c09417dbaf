"""MCP Apps: a tool's `_meta` names a `ui://` page that the client shows, and says who may call the tool."""

from collections.abc import Callable

from routerapp.core.wire import Json, as_list, as_object, as_text

SCHEME = "ui://"

_EXTENSION = "io.modelcontextprotocol/ui"
_MIME_TYPE = "text/html;profile=mcp-app"
# Servers still send the extension's older key, and ChatGPT's, beside `ui.resourceUri` or in its place.
_FLAT_KEYS = ("ui/resourceUri", "openai/outputTemplate")

# The capability of a host, which is a client that can show apps.
CAPABILITY: Json = {"extensions": {_EXTENSION: {"mimeTypes": [_MIME_TYPE]}}}


def is_host(capabilities: Json) -> bool:
    settings = as_object(as_object(capabilities.get("extensions")).get(_EXTENSION))
    return _MIME_TYPE in as_list(settings.get("mimeTypes"))


def is_visible_to(party: str, definition: Json) -> bool:
    """`party` is `model` or `app`."""
    visibility = as_object(as_object(definition.get("_meta")).get("ui")).get("visibility")
    return not isinstance(visibility, list) or party in visibility


def pages_of(definition: Json) -> list[str]:
    meta = as_object(definition.get("_meta"))
    named = [as_object(meta.get("ui")).get("resourceUri"), *map(meta.get, _FLAT_KEYS)]
    return [as_text(uri) for uri in named if _is_page(uri)]


def with_pages_renamed(definition: Json, rename: Callable[[str], str]) -> Json:
    if not pages_of(definition):
        return definition

    def renamed(fields: Json, *keys: str) -> Json:
        return fields | {key: rename(fields[key]) for key in keys if _is_page(fields.get(key))}

    meta = renamed(definition["_meta"], *_FLAT_KEYS)
    if isinstance(meta.get("ui"), dict):
        meta["ui"] = renamed(meta["ui"], "resourceUri")
    return definition | {"_meta": meta}


def _is_page(uri: object) -> bool:
    return as_text(uri).startswith(SCHEME)
