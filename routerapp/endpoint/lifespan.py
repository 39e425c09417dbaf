"""Starts the gateway with its server, and stops it when the server stops."""

import signal
import threading

from routerapp.endpoint.asgi import Receive, Scope, Send
from routerapp.gateway import process
from routerapp.gateway.runtime import Gateway


async def lifespan(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    gateway = Gateway.for_serving()
    await gateway.bus.listening.wait()
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            _begin_stopping_on(number, gateway)
    process.tune()
    gateway.background.repeat(1, process.Collector().collect_if_due)
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await gateway.stop()
    await send({"type": "lifespan.shutdown.complete"})


def _begin_stopping_on(number: signal.Signals, gateway: Gateway) -> None:
    """uvicorn announces its shutdown only after every response has ended, which a standing stream never would."""
    servers_handler = signal.getsignal(number)
    if callable(servers_handler):

        def handle(*arguments: object) -> None:
            gateway.loop.call_soon_threadsafe(gateway.begin_stopping)
            servers_handler(number, None)

        signal.signal(number, handle)
