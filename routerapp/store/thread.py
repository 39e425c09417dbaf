"""A thread with a database connection of its own, so that one kind of work never queues behind another.

It recovers from any outage: a connection that has ended is replaced, and one that hangs is closed.
"""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

from django.db import Error, OperationalError, connection

from routerapp.core.errors import ToolcribError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Past this, whoever can do without the database stops waiting for it.
SLOW_SECONDS = 2
_HANG_SECONDS = 10


class DatabaseAwayError(ToolcribError):
    pass


class StoreThread:
    def __init__(self, name: str, is_urgent: bool = False) -> None:
        self._is_urgent = is_urgent
        # Why the latest job failed, or empty if it did not.
        self.failure = ""
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix=name)
        self._loop = asyncio.get_running_loop()
        # Our own handle on a PostgreSQL connection's socket.
        self._socket: socket.socket | None = None
        self._busy_since: float | None = None
        self._away_at = 0.0
        self._watch()

    @property
    def is_held_up(self) -> bool:
        busy_since = self._busy_since
        return busy_since is not None and time.monotonic() - busy_since > SLOW_SECONDS

    def run(self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> "asyncio.Future[T]":
        return self._loop.run_in_executor(self._executor, self._guarded, time.monotonic(), lambda: job(*arguments))

    async def close(self) -> None:
        await self._loop.run_in_executor(self._executor, self._disconnect)
        self._watchdog.cancel()
        self._executor.shutdown()

    def _guarded(self, queued_at: float, job: Callable[[], T]) -> T:
        if queued_at < self._away_at:
            # Otherwise each job in the queue would wait out a timeout of its own.
            raise DatabaseAwayError(self.failure)
        try:
            self._busy_since = time.monotonic()
            self._connect()
            result = job()
        except Error as error:
            self._disconnect()
            # Later lines of a driver's message can quote the row's values.
            self.failure = f"The database is unavailable: {str(error).partition(chr(10))[0]}"
            if isinstance(error, OperationalError):
                self._away_at = time.monotonic()
            raise DatabaseAwayError(self.failure) from None
        finally:
            self._busy_since = None
        self.failure = ""
        return result

    def _connect(self) -> None:
        if self._socket and _has_ended(self._socket):
            self._disconnect()
        if self._is_urgent and connection.vendor == "sqlite" and connection.connection is None:
            with connection.cursor() as cursor:
                cursor.execute("PRAGMA busy_timeout = 1")
            connection.execute_wrappers[:] = [_until_unlocked]
        if self._socket is None and connection.vendor == "postgresql":
            connection.ensure_connection()
            self._socket = socket.socket(fileno=os.dup(connection.connection.fileno()))
            connection.execute_wrappers[:] = [self._timed_alone]
            with connection.cursor() as cursor:
                # The server may never learn that we have disconnected, and would then keep our locks for hours.
                # A pooler makes up the process id, and would pass the setting on to its other clients.
                cursor.execute(
                    "SELECT set_config('idle_in_transaction_session_timeout', %s, false) WHERE pg_backend_pid() = %s",
                    [f"{_HANG_SECONDS}s", connection.connection.info.backend_pid],
                )

    def _timed_alone(self, execute: Callable[..., T], *arguments: object) -> T:
        """A long job of many statements has not hung."""
        self._busy_since = time.monotonic()
        return execute(*arguments)

    def _disconnect(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None
        connection.close()

    def _watch(self) -> None:
        """No timeout of the driver's covers a server that takes a query and never answers."""
        self._watchdog = self._loop.call_later(1, self._watch)
        busy_since, ours = self._busy_since, self._socket
        if ours and busy_since and time.monotonic() - busy_since > _HANG_SECONDS:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)


def _until_unlocked(execute: Callable[..., T], *arguments: object) -> T:
    """SQLite's own waiter soon tries only every 100 ms, and so misses the gaps between another writer's commits."""
    deadline = time.monotonic() + _HANG_SECONDS
    while True:
        try:
            return execute(*arguments)
        except OperationalError as error:
            if "database is locked" not in str(error) or time.monotonic() > deadline:
                raise


def _has_ended(idle: socket.socket) -> bool:
    """An idle database socket becomes readable only when the server has closed it."""
    try:
        idle.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
