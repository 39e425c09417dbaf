"""The shapes of JSON-RPC messages."""

from typing import Any

from mcp_types.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR

from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.wire import Json

RequestId = str | int

_REVISION_WITH_BATCHES = "2025-03-26"
_MAX_BATCH = 100


def parse(data: bytes) -> Any:
    try:
        return wire.decode(data)
    except wire.TooDeepError as error:
        raise invalid_request(str(error)) from None
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"Parse error: {error}") from None


def checked(message: object) -> Json:
    """The message, if it is a request, a notification or a response."""
    if not isinstance(message, dict):
        problem = "a message must be one JSON object"
    elif message.get("jsonrpc") != "2.0":
        problem = '"jsonrpc" must be "2.0"'
    elif "method" not in message:
        is_response = ("result" in message) != ("error" in message)
        problem = "" if is_response else 'a message needs a "method", a "result" or an "error"'
    elif not isinstance(message["method"], str):
        problem = '"method" must be a string'
    elif "id" in message and id_of(message) is None:
        problem = '"id" must be a string or an integer'
    else:
        problem = "" if isinstance(message.get("params"), dict | None) else '"params" must be an object'
    if problem or not isinstance(message, dict):
        raise invalid_request(problem)
    return message


def checked_batch(messages: list[object], version: str) -> list[Json]:
    if version != _REVISION_WITH_BATCHES:
        raise invalid_request(f"only revision {_REVISION_WITH_BATCHES} has batches")
    if not 0 < len(messages) <= _MAX_BATCH:
        raise invalid_request(f"a batch holds 1 to {_MAX_BATCH} messages")
    return [checked(message) for message in messages]


def invalid_request(problem: str) -> RpcError:
    return RpcError(INVALID_REQUEST, f"Invalid request: {problem}.")


def id_of(message: object, field: str = "id") -> RequestId | None:
    value = message.get(field) if isinstance(message, dict) else None
    return value if type(value) in (str, int) else None


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def text_param(params: Json, name: str) -> str:
    if not isinstance(value := params.get(name), str):
        raise RpcError(INVALID_PARAMS, f'Invalid params: "{name}" must be a string.')
    return value


def request(request_id: RequestId, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def response(request_id: RequestId, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def error_response(request_id: RequestId | None, error: RpcError) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": error.as_json()}
