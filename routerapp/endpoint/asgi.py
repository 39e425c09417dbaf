"""ASGI's shapes, and a whole HTTP response in one call."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from mcp_types.jsonrpc import INVALID_REQUEST

from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.limits import BODY_TOO_LARGE, MAX_BODY_BYTES
from routerapp.gateway import jsonrpc

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]


class HttpError(RpcError):
    """A refusal with a status of its own. Its body is a JSON-RPC error, which MCP clients show."""

    def __init__(self, status: int, message: str, headers: Headers = ()) -> None:
        super().__init__(INVALID_REQUEST, message)
        self.status = status
        self.headers = headers


class ClientGoneError(Exception):
    pass


async def read_body(receive: Receive, declared_length: str) -> bytes:
    size = int(declared_length) if declared_length.isdecimal() else 0
    chunks, received = [], 0
    while max(size, received) <= MAX_BODY_BYTES:
        event = await receive()
        if event["type"] == "http.disconnect":
            raise ClientGoneError
        chunks.append(event.get("body", b""))
        received += len(chunks[-1])
        if not event.get("more_body") and received <= MAX_BODY_BYTES:
            return b"".join(chunks)
    raise HttpError(413, str(jsonrpc.invalid_request(BODY_TOO_LARGE)))


async def send_json(send: Send, status: int, value: object, headers: Headers = ()) -> None:
    await send_body(send, status, wire.encode(value), [(b"content-type", b"application/json"), *headers])


async def send_refusal(send: Send, error: HttpError) -> None:
    await send_json(send, error.status, jsonrpc.error_response(None, error), error.headers)


async def send_empty(send: Send, status: int) -> None:
    await send_body(send, status, b"", [])


async def send_body(send: Send, status: int, body: bytes, headers: Headers) -> None:
    headers = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
