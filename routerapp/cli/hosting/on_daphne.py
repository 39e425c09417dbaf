"""daphne, with what it lacks: a limit on bodies before it buffers them, lifespan events, and a graceful stop."""

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import uvloop

# daphne makes its event loop when it is imported.
asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())

from daphne.server import Server, twisted_loop  # noqa: E402
from twisted.internet import defer, reactor  # noqa: E402

from routerapp.cli.hosting.daphne_request import BoundedFactory  # noqa: E402
from routerapp.core.limits import MAX_BODY_BYTES  # noqa: E402

Application = Callable[..., Awaitable[None]]

_LAST_WRITES_SECONDS = 3
_reactor: Any = reactor


def run_daphne(application: Application, listener: socket.socket, ready: Callable[[], None] = lambda: None) -> None:
    _GracefulServer(application, listener, ready).run()


class _GracefulServer(Server):  # type: ignore[misc]
    def __init__(self, application: Application, listener: socket.socket, ready: Callable[[], None]) -> None:
        super().__init__(
            application,
            # daphne insists on an endpoint, but cannot describe a socket that is already bound.
            endpoints=["adopted"],
            signal_handlers=False,
            request_buffer_size=MAX_BODY_BYTES // 16,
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
            self._port = _reactor.adoptStreamPort(self._listener.fileno(), self._listener.family, BoundedFactory(self))
            self._listener.close()  # Twisted has its own copy
            self._ready()

    def create_application(self, protocol: Any, scope: Any) -> Any:
        scope["headers"] += protocol.dropped_param_headers()
        queue = super().create_application(protocol, scope)
        self.connections[protocol]["application_instance"].add_done_callback(partial(self._forget, protocol))
        return queue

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
