"""The headers that mirror a stateless request's body. The SDK is imported only for the rare hard cases."""

import re

from routerapp.core import mcp_tasks
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS, STATELESS_VERSION
from routerapp.core.wire import Json, as_object, compact

_NAME_FIELDS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAME_FIELDS |= dict.fromkeys(mcp_tasks.METHODS, "taskId")
_PLAIN = re.compile(r"(?!=)[!-~]+")
_TRACEPARENT = re.compile(r"00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_ANNOTATION = "x-mcp-header"


def mirrored_headers(message: Json, input_schema: Json | None) -> dict[str, str]:
    method, params = message["method"], message["params"]
    headers = {"mcp-protocol-version": STATELESS_VERSION, "mcp-method": method}
    try:
        if isinstance(name := params.get(_NAME_FIELDS.get(method)), str):
            headers["mcp-name"] = name if _PLAIN.fullmatch(name) else _encoded(name)
        if input_schema and _mirrors_arguments(input_schema):
            headers |= _argument_headers(input_schema, as_object(params.get("arguments")))
    except UnicodeEncodeError:
        raise RpcError(INVALID_PARAMS, "A value that this server takes as a header is not valid Unicode.") from None
    return headers


def trace_headers(message: Json) -> dict[str, str]:
    """A server that is traced by its HTTP framework looks for the trace here, and not in `_meta`."""
    parent = as_object(message["params"].get("_meta")).get("traceparent")
    return {"traceparent": parent} if isinstance(parent, str) and _TRACEPARENT.fullmatch(parent) else {}


def invalid_annotation(tool: Json) -> str | None:
    """Why the protocol requires this tool to be left out, if it does."""
    if _ANNOTATION not in compact(tool.get("inputSchema")):
        return None
    from mcp.shared.inbound import find_invalid_x_mcp_header

    return find_invalid_x_mcp_header(tool["inputSchema"])


def _mirrors_arguments(schema: Json) -> bool:
    return any(
        isinstance(field, dict) and (_ANNOTATION in field or ("properties" in field and _mirrors_arguments(field)))
        for field in as_object(schema.get("properties")).values()
    )


def _encoded(value: str) -> str:
    from mcp.shared.inbound import encode_header_value

    return encode_header_value(value)


def _argument_headers(schema: Json, arguments: Json) -> dict[str, str]:
    from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

    return mcp_param_headers(x_mcp_header_map(schema), arguments)
