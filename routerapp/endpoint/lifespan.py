"""Starts the gateway with its server, and stops it when the server stops."""

import gc
import signal
import threading

from routerapp.endpoint.asgi import Receive, Scope, Send
from routerapp.gateway.runtime import Gateway

_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000


async def lifespan(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    gateway = Gateway.for_serving()
    await gateway.bus.listening.wait()
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            _end_streams_on(number, gateway)
    _freeze_imported_objects()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await gateway.stop()
    await send({"type": "lifespan.shutdown.complete"})


def _freeze_imported_objects() -> None:
    """A full collection would walk every imported module, and hold up all calls for a tenth of a second."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)


def _end_streams_on(number: signal.Signals, gateway: Gateway) -> None:
    """uvicorn announces its shutdown only after every response has ended, which a standing stream never would."""
    servers_handler = signal.getsignal(number)
    if callable(servers_handler):

        def handle(*arguments: object) -> None:
            gateway.loop.call_soon_threadsafe(gateway.begin_stopping)
            servers_handler(number, None)

        signal.signal(number, handle)
