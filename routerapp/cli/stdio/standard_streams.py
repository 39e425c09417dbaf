"""Standard input and output as one MCP client's channel."""

import asyncio
import os
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from routerapp.core import wire
from routerapp.core.limits import MAX_BODY_BYTES

Send = Callable[[object], object]


@contextmanager
def protocol_output() -> Iterator[Send]:
    """Sends messages in order, from a thread, so that a client that reads slowly stalls no call."""
    with suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb") as output, ThreadPoolExecutor(max_workers=1) as writer:
        # Whatever else prints to stdout would corrupt the protocol, so from here on stdout is stderr.
        os.dup2(2, 1)

        def write(line: bytes) -> None:
            output.write(line)
            output.flush()

        yield lambda message: writer.submit(write, wire.encode(message) + b"\n")


async def input_lines() -> AsyncIterator[bytes]:
    """The lines that are not blank. One that `is_too_long` has been cut."""
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            try:
                for line in _lines():
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            finally:
                loop.call_soon_threadsafe(lines.put_nowait, b"")

    # A thread, because standard input may be a file, which the event loop cannot wait on.
    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line


def is_too_long(line: bytes) -> bool:
    return len(line.removesuffix(b"\n")) > MAX_BODY_BYTES


def on_stop_signal(handler: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, handler)


def _lines() -> Iterator[bytes]:
    # Not sys.stdin's own buffer: the interpreter cannot exit while a daemon thread holds its lock.
    with suppress(ConnectionResetError), open(0, "rb", closefd=False) as source:
        while line := source.readline(MAX_BODY_BYTES + 1):
            if line.strip():
                yield line
            while line and not line.endswith(b"\n"):
                line = source.readline(MAX_BODY_BYTES)
