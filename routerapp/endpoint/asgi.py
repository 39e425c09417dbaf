"""HTTP over ASGI: reads a body, and sends a response whole or as an event stream."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.limits import BODY_TOO_LARGE, MAX_BODY_BYTES, MAX_UNSENT_BYTES, MIB
from routerapp.core.protocol import INVALID_REQUEST

logger = logging.getLogger(__name__)

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]

# Most calls end sooner than this, and so never pay for a task that watches their connection.
_WATCH_AFTER_SECONDS = 0.05
_KEEP_ALIVE_SECONDS = 10
_OVERFLOW = f"Messages are dropped past the limit of {MAX_UNSENT_BYTES // MIB} MiB that the client has yet to read."
_COMMENT = b": keep-alive\n\n"
_JSON = (b"content-type", b"application/json")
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


async def read_body(receive: Receive, declared_length: str) -> bytes | None:
    """None if the client has gone."""
    size = int(declared_length) if declared_length.isdecimal() else 0
    chunks, received = [], 0
    while max(size, received) <= MAX_BODY_BYTES:
        event = await receive()
        if event["type"] == "http.disconnect":
            return None
        chunks.append(event.get("body", b""))
        received += len(chunks[-1])
        if not event.get("more_body") and received <= MAX_BODY_BYTES:
            return b"".join(chunks)
    raise HttpError(413, str(wire.invalid_request(BODY_TOO_LARGE)))


async def send_json(send: Send, status: int, value: object, headers: Headers = ()) -> None:
    await send_body(send, status, wire.encode(value), (_JSON, *headers))


async def send_refusal(send: Send, error: HttpError) -> None:
    await send_json(send, error.status, wire.error_response(None, error), error.headers)


async def send_body(send: Send, status: int, body: bytes = b"", headers: Headers = ()) -> None:
    headers = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class Reply:
    """The response to one request: plain JSON if only the answer is sent, or else an event stream."""

    def __init__(self, receive: Receive, send: Send, tenant: str, accept: str, headers: Headers = ()) -> None:
        self._tenant = tenant
        self.takes_stream = "text/event-stream" in accept
        self._takes_json = not self.takes_stream or "application/json" in accept or "*/*" in accept
        self._receive, self._send, self._headers = receive, send, headers
        self._loop = asyncio.get_running_loop()
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        self._started = self._ended = self._has_overflowed = False
        self._on_overflow: Callable[[], object] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._writer: asyncio.Task[None] | None = None

    def watch(self, on_disconnect: Callable[[], object], *, is_standing: bool = False) -> None:
        """A standing stream ends rather than lose a message, so that its client connects again and looks."""
        self._on_overflow = on_disconnect if is_standing else None

        def begin() -> None:
            self._watcher = asyncio.create_task(self._await_disconnect(on_disconnect))
            self._timer = self._loop.call_later(_KEEP_ALIVE_SECONDS, self._keep_alive)

        self._timer = self._loop.call_later(_WATCH_AFTER_SECONDS, begin)

    def open_stream(self) -> None:
        # daphne sends the headers only with the first chunk of the body.
        self._write(_COMMENT)

    def emit(self, message: object) -> bool:
        """False if it is dropped, because the client is not reading."""
        if self._backlog_bytes < MAX_UNSENT_BYTES:
            event = _event(wire.encode(message))
            if not self._backlog or self._backlog_bytes + len(event) <= MAX_UNSENT_BYTES:
                self._write(event)
                return True
        if not self._has_overflowed:
            self._has_overflowed = True
            logger.warning("A client of %s is not reading. %s", self._tenant, _OVERFLOW)
            self._write(f": {_OVERFLOW}\n\n".encode())
            if self._on_overflow:
                self._on_overflow()
        return False

    async def finish(self, status: int, message: object | None) -> None:
        """Without a message, the response is a stream that just ends."""
        self.close()
        body = None if message is None else await wire.encode_fairly(self._tenant, message)
        if body is not None and self._writer is None and (self._takes_json or status != 200):
            await send_body(self._send, status, body, (_JSON, *self._headers))
            return
        self._backlog.append(_COMMENT if body is None else _event(body))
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
        # They refer back to the request, whose memory would then wait for a garbage collection.
        self._timer = self._watcher = self._on_overflow = None

    def _write(self, chunk: bytes) -> None:
        if self._ended:
            return
        self._backlog.append(chunk)
        self._backlog_bytes += len(chunk)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        if not self._started:
            self._started = True
            headers = [*_STREAM_HEADERS, *self._headers]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        while self._backlog:
            chunk = self._backlog.popleft()
            self._backlog_bytes -= len(chunk)
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    def _keep_alive(self) -> None:
        if self.takes_stream or self._writer:
            if not self._backlog:
                self._write(_COMMENT)
            self._timer = self._loop.call_later(_KEEP_ALIVE_SECONDS, self._keep_alive)

    async def _await_disconnect(self, on_disconnect: Callable[[], object]) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        on_disconnect()


def _event(message: bytes) -> bytes:
    return b"event: message\ndata: %b\n\n" % message
