"""The stdio transport: one JSON message a line, over non-blocking pipes to and from a child process."""

import asyncio
import fcntl
import os
import sys
import termios
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import IO

from routerapp.core import wire
from routerapp.core.limits import MAX_UPSTREAM_MESSAGE_BYTES
from routerapp.core.masking.known import KnownSecrets
from routerapp.core.tasks import Tasks
from routerapp.core.wire import Json
from routerapp.upstream.errors import NeverRanError, SandboxError, UpstreamError
from routerapp.upstream.sandbox.bubblewrap import Sandbox, explain_failure
from routerapp.upstream.sandbox.confinement import Confinement
from routerapp.upstream.session.inbox import Inbox, Request
from routerapp.upstream.spec import ServerSpec
from routerapp.upstream.transports.child import Child, describe_exit, prepare
from routerapp.upstream.transports.link import TOO_LARGE, Link

# Linux and macOS pipes hold no more, and a larger buffer is slower to allocate.
_READ_BYTES = 64 * 1024
STDERR_TAIL_CHARACTERS = 4096
# More is kept than shown, so that a secret is masked before the cut can split it.
_STDERR_KEPT_BYTES = 8 * STDERR_TAIL_CHARACTERS
_EXIT_STATUS_SECONDS = 3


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

    def pause(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_reader(self._descriptor)

    def resume(self) -> None:
        if not self._pipe.closed:
            self._loop.add_reader(self._descriptor, self._read)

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
        self._is_gathering = False
        os.set_blocking(self._descriptor, False)

    def write(self, data: bytes) -> bool:
        """Returns False if nobody can read it. After a write, what follows in this turn of the loop goes as one."""
        if self._pipe.closed:
            return False
        if self._is_gathering:
            self.backlog += data
        else:
            self.backlog += memoryview(data)[self._write(data) :]
            self._is_gathering = True
            self._loop.call_soon(self._flush)
        return not self._pipe.closed

    def close(self) -> None:
        if not self._pipe.closed:
            with suppress(OSError):
                os.write(self._descriptor, self.backlog)
            self._loop.remove_writer(self._descriptor)
            self._pipe.close()
            self.backlog = bytearray()

    def _flush(self) -> None:
        if self.backlog:
            written = self._write(self.backlog)
            del self.backlog[:written]
        self._is_gathering = bool(self.backlog)
        if self.backlog:
            self._loop.add_writer(self._descriptor, self._flush)
        elif not self._pipe.closed:
            self._loop.remove_writer(self._descriptor)

    def _write(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._descriptor, data)
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            self.close()
            return len(data)


class StdioLink(Link):
    transport = "stdio"

    def __init__(self, inbox: Inbox, spec: ServerSpec, mask: KnownSecrets, sandbox: Sandbox | None) -> None:
        super().__init__(inbox)
        self._spec = spec
        self._mask = mask
        self._sandbox = sandbox
        self._confinement: Confinement | None = None
        self._child: Child | None = None
        self._line = bytearray()
        self._waiting_lines: deque[bytes | bytearray] = deque()
        self._parsing: asyncio.Task[None] | None = None
        self._tasks = Tasks()
        self._errors = b""
        self._has_spoken = False
        self._bytes_sent = 0

    async def open(self) -> None:
        # We keep the child's end open until it answers, because on macOS only that end tells how much is unread.
        read_end, write_end = os.pipe()
        self._unread, self._stdin = os.fdopen(read_end, "rb", 0), PipeWriter(os.fdopen(write_end, "wb", 0))
        try:
            self._confinement = await prepare(self._spec, self._sandbox)
            self._child = child = Child(self._spec, self._unread, self._confinement)
        except BaseException:
            self._unread.close()
            self._stdin.close()
            raise
        self._stdout = PipeReader(child.stdout, self._on_output)
        self._stderr = PipeReader(child.stderr, self._on_errors)
        self._tasks.start(self._report_exit(child))
        if self._confinement:
            await self._confinement.start(child.kill)

    @property
    def is_starting(self) -> bool:
        return not self._unread.closed and unread_bytes(self._unread) == self._bytes_sent

    def greeted(self) -> None:
        self._unread.close()

    async def deliver(self, request: Request, message: Json) -> None:
        if len(self._stdin.backlog) > MAX_UPSTREAM_MESSAGE_BYTES:
            raise UpstreamError("The server has stopped reading its input.")
        line = await wire.encode_fairly(self._spec.tenant, message) + b"\n"
        self._bytes_sent += len(line)
        if not self._stdin.write(line):
            self._expect_exit("The server closed its input.")
            await request.reply
            raise NeverRanError(str(self.inbox.failure), self.stderr_tail())

    async def send(self, message: Json) -> None:
        if len(self._stdin.backlog) <= MAX_UPSTREAM_MESSAGE_BYTES:
            self._stdin.write(await wire.encode_fairly(self._spec.tenant, message) + b"\n")

    async def close(self) -> None:
        async with AsyncExitStack() as afterwards:
            if self._confinement:
                afterwards.push_async_callback(self._confinement.close)
            if self._child:
                afterwards.push_async_callback(self._tasks.cancel)
                afterwards.callback(self._stderr.close)
                afterwards.callback(self._stdout.close)
                self._unread.close()
                self._stdin.close()
                await self._child.end(patient=self._has_spoken)

    def explain(self, reason: str) -> str:
        return self._confinement.explain(reason, self.stderr_tail()) if self._confinement else reason

    def stderr_tail(self) -> str:
        return wire.storable(self._mask(self._errors.decode(errors="replace"))[-STDERR_TAIL_CHARACTERS:].strip())

    def _on_output(self, chunk: bytes) -> None:
        *lines, rest = chunk.split(b"\n") if chunk else (b"", b"")
        for line in lines:
            self._has_spoken = True
            if self._line:
                whole, self._line = self._line, bytearray()
                whole += line
                self._on_line(whole)
            else:
                self._on_line(line)
        self._line += rest
        if len(self._line) > MAX_UPSTREAM_MESSAGE_BYTES:
            self._refuse_line()
        if not chunk:
            self._expect_exit("The server closed its output.")

    def _on_line(self, line: bytes | bytearray) -> None:
        if len(line) > MAX_UPSTREAM_MESSAGE_BYTES:
            self._refuse_line()
        elif self._waiting_lines or len(line) > wire.FEW_BYTES:
            if not self._waiting_lines:
                self._stdout.pause()
                self._parsing = self._tasks.start(self._parse_waiting_lines())
            self._waiting_lines.append(line)
        elif b"{" in line:
            self.inbox.receive_small(line, shared=True)

    async def _parse_waiting_lines(self) -> None:
        """A long line is parsed off the loop. Those behind it wait, since the order of messages matters."""
        while self._waiting_lines:
            await self.inbox.receive(self._waiting_lines[0], shared=True)
            self._waiting_lines.popleft()
        self._stdout.resume()

    def _refuse_line(self) -> None:
        self._line = bytearray()
        self._stdout.close()
        self._fail(TOO_LARGE)

    def _on_errors(self, chunk: bytes) -> None:
        self._errors = (self._errors + chunk)[-_STDERR_KEPT_BYTES:]

    async def _report_exit(self, child: Child) -> None:
        status = await asyncio.shield(child.exited)
        self._stdout.drain()
        self._stderr.drain()
        if self._confinement:
            await self._confinement.settle()
        if self._confinement and (reason := explain_failure(self.stderr_tail())):
            self.inbox.fail(SandboxError(reason))
        else:
            self._fail(describe_exit(status))

    def _expect_exit(self, otherwise: str) -> None:
        """A closed pipe nearly always means an exit, whose status is the better reason."""
        asyncio.get_running_loop().call_later(_EXIT_STATUS_SECONDS, self._fail, otherwise)

    def _fail(self, reason: str) -> None:
        if self._parsing and not self._parsing.done():  # it may hold the server's last reply
            self._parsing.add_done_callback(lambda _: self._fail(reason))
        elif not self.inbox.failure:
            self.inbox.fail(UpstreamError(self.explain(reason), self.stderr_tail()))
