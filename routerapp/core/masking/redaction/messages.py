"""Which parts of an MCP message are data, and which the protocol needs as they are."""

from typing import Any

from routerapp.core.masking.redaction.blobs import redacted_blob
from routerapp.core.masking.redaction.markers import URI_MARKERS
from routerapp.core.masking.redaction.values import Redaction
from routerapp.core.protocol import URL_ELICITATION_REQUIRED
from routerapp.core.wire import Json

# Each is kept only where the protocol puts it, and not inside data.
_KEPT = frozenset({
    *("type", "role", "mimeType", "isError", "resultType", "requestState", "nextCursor", "ttlMs", "cacheScope", "size"),
    *("code", "level", "progressToken", "progress", "total", "hasMore", "audience", "priority", "lastModified"),
    *("method", "mode", "elicitationId", "maxTokens", "temperature", "includeContext", "id", "toolUseId", "src"),
    *("sizes", "theme", "format", "required", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
    *("costPriority", "speedPriority", "intelligencePriority", "taskId", "status", "createdAt", "lastUpdatedAt", "ttl"),
    *("pollInterval", "pollIntervalMs", "io.modelcontextprotocol/subscriptionId", "io.modelcontextprotocol/logLevel"),
})  # fmt: skip
_PARTS = frozenset({
    *("content", "contents", "resource", "messages", "annotations", "icons", "completion", "params", "elicitations"),
    *("requestedSchema", "inputSchema", "items", "oneOf", "anyOf", "tools", "toolChoice", "modelPreferences", "hints"),
    *("resources", "resourceTemplates", "prompts", "arguments", "task", "result", "error"),
})  # fmt: skip
# The client's answer repeats their names.
_PARTS_BY_NAME = frozenset({"inputRequests", "properties"})
_DATA = frozenset({
    *("text", "structuredContent", "message", "data", "logger", "name", "title", "description", "values", "input"),
    *("systemPrompt", "stopSequences", "metadata", "enum", "enumNames", "const", "default", "statusMessage", "version"),
})  # fmt: skip
_OF_THE_PROTOCOL = _KEPT | _PARTS | _PARTS_BY_NAME | _DATA | {"_meta", "uri", "uriTemplate", "url", "blob"}
_RESERVED = "io.modelcontextprotocol/"


def redacted_part(part: Any, redaction: Redaction) -> Any:
    if isinstance(part, list):
        return [redacted_part(item, redaction) for item in part]
    if not isinstance(part, dict):
        return redaction.data(part)
    own = {name: _field(name, value, part, redaction) for name, value in part.items() if name in _OF_THE_PROTOCOL}
    return own | _other_fields(part, own, redaction)


def _other_fields(fields: Json, own: Json, redaction: Redaction) -> Json:
    others = {name: value for name, value in fields.items() if name not in own}
    return redaction.data(others) if others else others


def _field(name: str, value: Any, part: Json, redaction: Redaction) -> Any:
    if _is_kept(name, value, part):
        return value
    if name in _PARTS or (name == "data" and part.get("code") == URL_ELICITATION_REQUIRED):
        return redacted_part(value, redaction)
    if name in _PARTS_BY_NAME and isinstance(value, dict):
        return {key: redacted_part(item, redaction) for key, item in value.items()}
    if name == "_meta" and isinstance(value, dict):
        own = {key: item for key, item in value.items() if key == "progressToken" or key.startswith(_RESERVED)}
        own = {key: item if key in _KEPT else redacted_part(item, redaction) for key, item in own.items()}
        return own | _other_fields(value, own, redaction)
    if name in ("uri", "uriTemplate") and isinstance(value, str):
        return redaction.text(value, markers=URI_MARKERS)
    if name == "blob" and isinstance(value, str):
        return redacted_blob(value, part.get("mimeType"), redaction)
    return redaction.text(value) if isinstance(value, str) else redaction.data(value)


def _is_kept(name: str, value: Any, part: Json) -> bool:
    if name == "data":
        return part.get("type") in ("image", "audio")
    if name == "url":
        # The person opens it, and its token is what lets them in.
        return part.get("mode") == "url"
    items = value if isinstance(value, list) else [value]
    return name in _KEPT and not any(isinstance(item, dict | list) for item in items)
