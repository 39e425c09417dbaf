"""daphne, with what it lacks: a limit on bodies, backpressure, lifespan events and a graceful stop."""

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

import uvloop

# daphne makes its event loop when it is imported.
asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())

from daphne.http_protocol import HTTPFactory, WebRequest  # noqa: E402
from daphne.server import Server, twisted_loop  # noqa: E402
from twisted.internet import defer, reactor, tcp  # noqa: E402
from twisted.web import http  # noqa: E402

from routerapp.core import wire  # noqa: E402
from routerapp.core.limits import BODY_TOO_LARGE, MAX_BODY_BYTES  # noqa: E402

Application = Callable[..., Awaitable[None]]

_LAST_WRITES_SECONDS = 3
_IDLE_SECONDS = 60
# Closing a socket that has unread data resets it, and the client may then never read the refusal.
_LINGER_SECONDS = 2
_BODY = wire.encode(wire.error_response(None, wire.invalid_request(BODY_TOO_LARGE)))
_REFUSAL = (
    b"HTTP/1.1 413 Content Too Large\r\ncontent-type: application/json\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_BODY), _BODY)
)
_reactor: Any = reactor
_HTTPChannel: Any = http.HTTPChannel


def run_daphne(application: Application, listener: socket.socket, ready: Callable[[], None]) -> None:
    _GracefulServer(application, listener, ready).run()


class _GracefulServer(Server):  # type: ignore[misc]
    def __init__(self, application: Application, listener: socket.socket, ready: Callable[[], None]) -> None:
        super().__init__(
            application,
            # daphne insists on an endpoint, but cannot describe a socket that is already bound.
            endpoints=["adopted"],
            signal_handlers=False,
            # A session's call goes on when its client disconnects, bounded by the server's own call timeout.
            application_close_timeout=float("inf"),
            ready_callable=self._begin,
            server_name="",
        )
        self.endpoints: list[str] = []
        self._listener = listener
        self._ready = ready
        self._port: Any = None
        self._stopping = False
        self._to_application: asyncio.Queue[dict[str, str]] = asyncio.Queue()

    def _begin(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            twisted_loop.add_signal_handler(number, self._stop_once)
        self._to_application.put_nowait({"type": "lifespan.startup"})
        scope = {"type": "lifespan"}
        self._lifespan = twisted_loop.create_task(self.application(scope, self._to_application.get, self._hear))

    async def _hear(self, event: dict[str, str]) -> None:
        if event["type"] == "lifespan.startup.complete":
            self._port = _reactor.adoptStreamPort(self._listener.fileno(), self._listener.family, _BoundedFactory(self))
            self._port.transport = _Connection
            self._listener.close()  # Twisted has its own copy
            self._ready()

    def create_application(self, protocol: Any, scope: Any) -> Any:
        queue = super().create_application(protocol, scope)
        self.connections[protocol]["application_instance"].add_done_callback(partial(self._forget, protocol))
        return queue

    async def handle_reply(self, protocol: Any, message: Any) -> None:
        """Waits, as uvicorn does, until the client has read what was sent before."""
        if not protocol.has_room.is_set():
            await protocol.has_room.wait()
        await super().handle_reply(protocol, message)

    def _forget(self, protocol: Any, task: "asyncio.Task[None]") -> None:
        """daphne sweeps once a second, by when a request has aged into the slowest kind of garbage collection."""
        if protocol.finished and not task.cancelled() and not task.exception():
            self.connections.pop(protocol, None)

    def _stop_once(self) -> None:
        if not self._stopping:
            self._stopping = True
            self.stop()

    def kill_all_applications(self) -> "defer.Deferred[None]":
        return defer.Deferred.fromFuture(twisted_loop.create_task(self._drain()))

    async def _drain(self) -> None:
        if self._port:
            self._port.stopListening()
        self._to_application.put_nowait({"type": "lifespan.shutdown"})
        await self._lifespan
        deadline = twisted_loop.time() + _LAST_WRITES_SECONDS
        while (self._requests() or _reactor.getWriters()) and twisted_loop.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        for request in self._requests():
            request.cancel()

    def _requests(self) -> "list[asyncio.Task[None]]":
        tasks = (details.get("application_instance") for details in self.connections.values())
        return [task for task in tasks if task and not task.done()]


class _BoundedRequest(WebRequest):  # type: ignore[misc]
    """daphne reads a whole body before the application sees its request, so the size limit has to act here."""

    _received = 0
    _refused = False

    def __init__(self, *arguments: Any) -> None:
        # daphne never looks at what Twisted would parse, which takes a tenth of a call's time.
        super().__init__(*arguments, parsePOSTFormSubmission=False)
        self.has_room = self.channel.has_room

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        if length and length > MAX_BODY_BYTES:
            self.requestHeaders.removeHeader(b"expect")
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > MAX_BODY_BYTES and not self._refused:
            self._refuse()
        if not self._refused:
            super().handleContentChunk(data)

    def process(self) -> None:
        """Shorter than daphne's, which checks again what Twisted has checked, and takes WebSockets as no route does."""
        if self._refused:
            return
        if not self.uri.isascii():
            self.basic_error(400, b"Bad Request", "Invalid characters in the URL")
            return
        lines = ((name.lower(), values) for name, values in self.requestHeaders.getAllRawHeaders())
        scope = {
            "type": "http",
            "http_version": self.clientproto.partition(b"/")[2].decode(),
            "method": self.method.decode(),
            "scheme": "http",
            "path": unquote(self.path.decode()),
            "raw_path": self.path,
            "query_string": self.uri.partition(b"?")[2],
            "headers": [(name, value) for name, values in lines if _is_unambiguous(name) for value in values],
            "client": (self.client.host, self.client.port),
            "server": (self.host.host, self.host.port),
        }
        self.application_queue = self.server.create_application(self, scope)
        self.application_queue.put_nowait({"type": "http.request", "body": self.content.read()})

    def _refuse(self) -> None:
        self._refused = True
        self.channel.dataReceived = lambda data: None
        self.channel.write(_REFUSAL)
        self.channel.callLater(_LINGER_SECONDS, self.channel.loseConnection)


def _is_unambiguous(header: bytes) -> bool:
    """Django reads `_` as `-`, so one header could pose as another. A tool may choose it for an Mcp-Param-* one."""
    return b"_" not in header or header.startswith(b"mcp-param-")


class _Connection(tcp.Server):
    """Twisted would wait to hear that the socket can be written to, which it nearly always can."""

    _is_due = False

    def startWriting(self) -> None:
        if not self._is_due:
            self._is_due = True
            twisted_loop.call_soon(self._write_now)

    def _write_now(self) -> None:
        self._is_due = False
        # The reactor takes over what is left to write, and finds any error again.
        if self.connected and (self.doWrite() or self.dataBuffer):  # type: ignore[no-untyped-call]
            super().startWriting()  # type: ignore[no-untyped-call]


class _Channel(_HTTPChannel):  # type: ignore[misc]
    """One connection. Twisted pauses it while its socket's buffer is full."""

    requestFactory = _BoundedRequest

    def __init__(self, factory: HTTPFactory) -> None:
        super().__init__()
        self.factory, self.callLater = factory, _reactor.callLater
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._was_active = False

    def connectionMade(self) -> None:
        super().connectionMade()
        self._host, self._peer = super().getHost(), super().getPeer()
        self._idle_check = twisted_loop.call_later(_IDLE_SECONDS, self._close_if_idle)

    def getHost(self) -> Any:
        return self._host

    def getPeer(self) -> Any:
        return self._peer

    def resetTimeout(self) -> None:
        """Twisted's own timeout would set three timers for each request."""
        self._was_active = True

    def _close_if_idle(self) -> None:
        if not (self._was_active or self._handlingRequest):
            self.timeoutConnection()
        self._was_active = self._handlingRequest
        self._idle_check = twisted_loop.call_later(_IDLE_SECONDS, self._close_if_idle)

    def pauseProducing(self) -> None:
        self.has_room.clear()
        super().pauseProducing()

    def resumeProducing(self) -> None:
        self.has_room.set()
        super().resumeProducing()

    def connectionLost(self, reason: Any) -> None:
        super().connectionLost(reason)
        self._idle_check.cancel()
        self.has_room.set()


class _BoundedFactory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, addr: Any) -> _Channel:
        return _Channel(self)

    def log(self, request: Any) -> None:
        """Twisted would format an access line for every request, only for daphne to throw it away."""
