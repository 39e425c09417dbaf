"""HTTP over ASGI: reads a body, and sends a response whole or as an event stream."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.limits import BODY_TOO_LARGE, MAX_BODY_BYTES
from routerapp.core.protocol import INVALID_REQUEST

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]

# Most calls end sooner than this, and so never pay for a task that watches their connection.
_WATCH_AFTER_SECONDS = 0.05
_KEEP_ALIVE_SECONDS = 10
_MAX_BACKLOG = 10_000
_COMMENT = b": keep-alive\n\n"
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)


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
    raise HttpError(413, str(wire.invalid_request(BODY_TOO_LARGE)))


async def send_json(send: Send, status: int, value: object, headers: Headers = ()) -> None:
    await send_body(send, status, wire.encode(value), [(b"content-type", b"application/json"), *headers])


async def send_refusal(send: Send, error: HttpError) -> None:
    await send_json(send, error.status, wire.error_response(None, error), error.headers)


async def send_empty(send: Send, status: int) -> None:
    await send_body(send, status, b"", [])


async def send_body(send: Send, status: int, body: bytes, headers: Headers) -> None:
    headers = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class Reply:
    """The response to one request: plain JSON if only the answer is sent, or else an event stream."""

    def __init__(self, receive: Receive, send: Send, accept: str, headers: Headers = ()) -> None:
        self.takes_stream = "text/event-stream" in accept
        self._takes_json = not self.takes_stream or "application/json" in accept or "*/*" in accept
        self._receive, self._send, self._headers = receive, send, headers
        self._loop = asyncio.get_running_loop()
        self._backlog: deque[bytes] = deque()
        self._started = self._ended = False
        self._timer: asyncio.TimerHandle | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._writer: asyncio.Task[None] | None = None

    def watch(self, on_disconnect: Callable[[], object]) -> None:
        def begin() -> None:
            self._watcher = asyncio.create_task(self._await_disconnect(on_disconnect))
            self._timer = self._loop.call_later(_KEEP_ALIVE_SECONDS, self._keep_alive)

        self._timer = self._loop.call_later(_WATCH_AFTER_SECONDS, begin)

    def open_stream(self) -> None:
        # daphne sends the headers only with the first chunk of the body.
        self._write(_COMMENT)

    def emit(self, message: object) -> None:
        if len(self._backlog) < _MAX_BACKLOG:
            self._write(_event(message))

    async def finish(self, status: int, message: object | None) -> None:
        """Without a message, the response is a stream that just ends."""
        self.close()
        if message is not None and self._writer is None and (self._takes_json or status != 200):
            await send_json(self._send, status, message, self._headers)
            return
        self._backlog.append(_COMMENT if message is None else _event(message))
        if self._writer:
            await self._writer
        await self._flush()
        await self._send({"type": "http.response.body", "body": b""})

    def close(self) -> None:
        self._ended = True
        if self._timer:
            self._timer.cancel()
        if self._watcher:
            self._watcher.cancel()

    def _write(self, chunk: bytes) -> None:
        if self._ended:
            return
        self._backlog.append(chunk)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        if not self._started:
            self._started = True
            headers = [*_STREAM_HEADERS, *self._headers]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        while self._backlog:
            await self._send({"type": "http.response.body", "body": self._backlog.popleft(), "more_body": True})

    def _keep_alive(self) -> None:
        if self.takes_stream or self._writer:
            self._write(_COMMENT)
            self._timer = self._loop.call_later(_KEEP_ALIVE_SECONDS, self._keep_alive)

    async def _await_disconnect(self, on_disconnect: Callable[[], object]) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        on_disconnect()


def _event(message: object) -> bytes:
    return b"event: message\ndata: %b\n\n" % wire.encode(message)
