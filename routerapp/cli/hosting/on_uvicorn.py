"""uvicorn, in this process or as several workers under its own process manager."""

import asyncio
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from routerapp.cli.bootstrap import bind_our_packages
from routerapp.core.limits import CANCEL_SECONDS, DRAIN_SECONDS


def run_uvicorn(listener: socket.socket, workers: int) -> None:
    config = uvicorn.Config(
        f"{__name__}:{load_application.__name__}",
        factory=True,
        workers=workers,
        lifespan="on",
        http=_Protocol,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        # Longer than a balancer's, so that it is never we who close a connection that is about to be used.
        timeout_keep_alive=75,
        # Longer than the gateway's own, since uvicorn would answer a call that it cancels with a 500.
        timeout_graceful_shutdown=DRAIN_SECONDS + CANCEL_SECONDS,
        timeout_worker_healthcheck=30,
    )
    # Once it has stopped, uvicorn raises the signal again. A graceful stop should end with status 0.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    if workers > 1:
        # Each worker keeps its metrics in files here, so that any of them can report the sum.
        with tempfile.TemporaryDirectory(prefix="toolcrib-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            _Supervisor(config, sockets=[listener]).run()
    else:
        uvicorn.Server(config).run(sockets=[listener])


class _Protocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.transport = _PairedWrites(transport)  # type: ignore[assignment]


class _PairedWrites:
    """A transport that sends a response's head and body in one packet. Each packet wakes the client."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.is_closing = transport, transport.is_closing
        self._call_soon = asyncio.get_running_loop().call_soon
        self._held: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._held.append(data)
        if len(self._held) == 1:
            self._call_soon(self._flush)
        else:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._held and not self.is_closing():
            self._transport.writelines(self._held)
        self._held = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # While we hold the worker's end of its pipe too, a ping to one that has just died waits out its timeout.
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()


def _stop_with(supervisor: BaseProcess) -> None:
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)


def load_application() -> Any:
    """Called in each worker, on its event loop. The database is up to date by then."""
    if supervisor := multiprocessing.parent_process():
        threading.Thread(target=_stop_with, args=[supervisor], name="supervisor-watch", daemon=True).start()
    bind_our_packages()
    return import_module("config.asgi").application
