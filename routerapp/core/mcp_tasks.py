"""MCP's tasks extension: a server answers a tool call with a task, which its client then polls."""

from routerapp.core.errors import RpcError
from routerapp.core.protocol import INTERNAL_ERROR
from routerapp.core.wire import Json, as_object

EXTENSION = "io.modelcontextprotocol/tasks"
GET, UPDATE, CANCEL = METHODS = ("tasks/get", "tasks/update", "tasks/cancel")

_MISSING_CAPABILITY = -32021
_LONGEST_MS = 7 * 24 * 60 * 60 * 1000


def is_declared(capabilities: object) -> bool:
    return EXTENSION in as_object(as_object(capabilities).get("extensions"))


def declaring(capabilities: Json) -> Json:
    return capabilities | {"extensions": as_object(capabilities.get("extensions")) | {EXTENSION: {}}}


def require_declared(capabilities: Json) -> None:
    if not is_declared(capabilities):
        message = f"This request needs the client to declare the extension {EXTENSION}."
        raise RpcError(_MISSING_CAPABILITY, message, {"requiredCapabilities": declaring({})})


def is_required_by(error: RpcError) -> bool:
    return error.code == _MISSING_CAPABILITY and is_declared(as_object(error.data).get("requiredCapabilities"))


def is_task(result: Json) -> bool:
    return result.get("resultType") == "task"


def has_ended(state: Json) -> bool:
    return state.get("status") in ("completed", "failed", "cancelled")


def lifetime_ms(state: Json) -> int:
    asked = state.get("ttlMs")
    return int(max(0, min(asked, _LONGEST_MS))) if isinstance(asked, int | float) else _LONGEST_MS


def error_of(failed: Json) -> RpcError:
    """What the call would have raised, had it not become a task."""
    error = as_object(failed.get("error"))
    code = error["code"] if isinstance(error.get("code"), int) else INTERNAL_ERROR
    message = error.get("message") or failed.get("statusMessage") or "The server gave no reason."
    return RpcError(code, str(message), error.get("data"))
