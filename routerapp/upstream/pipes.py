"""A child's pipes, read and written straight from the event loop with no task in between."""

import asyncio
import fcntl
import os
import sys
import termios
from collections.abc import Callable
from typing import IO

# Linux and macOS pipes hold no more, and a larger buffer is slower to allocate.
_READ_BYTES = 64 * 1024


def unread_bytes(read_end: IO[bytes]) -> int:
    return int.from_bytes(fcntl.ioctl(read_end, termios.FIONREAD, bytes(4)), sys.byteorder)


class PipeReader:
    """`on_data` gets an empty chunk at the end."""

    def __init__(self, pipe: IO[bytes], on_data: Callable[[bytes], None]) -> None:
        self._pipe = pipe
        self._descriptor = pipe.fileno()
        self._on_data = on_data
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._descriptor, False)
        self._loop.add_reader(self._descriptor, self._read)

    def drain(self) -> None:
        """Take what a process wrote just before it exited. Bounded, since a grandchild may still be writing."""
        for _ in range(16):
            if self._pipe.closed or not self._read():
                return

    def close(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_reader(self._descriptor)
            self._pipe.close()

    def _read(self) -> bool:
        try:
            chunk = os.read(self._descriptor, _READ_BYTES)
        except BlockingIOError:
            return False
        if not chunk:
            self.close()
        self._on_data(chunk)
        return True


class PipeWriter:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._descriptor = pipe.fileno()
        self._loop = asyncio.get_running_loop()
        self.backlog = bytearray()
        os.set_blocking(self._descriptor, False)

    def write(self, data: bytes) -> bool:
        """Returns False if nobody can read it."""
        if self.backlog:
            self.backlog += data
        elif not self._pipe.closed and (written := self._write(data)) < len(data):
            self.backlog += memoryview(data)[written:]
            self._loop.add_writer(self._descriptor, self._flush)
        return not self._pipe.closed

    def close(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_writer(self._descriptor)
            self._pipe.close()
            self.backlog = bytearray()

    def _flush(self) -> None:
        written = self._write(self.backlog)
        del self.backlog[:written]
        if not self.backlog and not self._pipe.closed:
            self._loop.remove_writer(self._descriptor)

    def _write(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._descriptor, data)
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            self.close()
            return len(data)
