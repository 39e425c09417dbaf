"""A server's process: its environment, its start, and the end of its whole tree."""

import asyncio
import os
import resource
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.sandbox.bubblewrap import CERTIFICATES, Sandbox
from routerapp.upstream.sandbox.confinement import Confinement
from routerapp.upstream.spec import ServerSpec
from routerapp.upstream.transports import reaper

_BASICS = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_INHERITED = {*_BASICS, *CERTIFICATES, *_PROXIES, *map(str.lower, _PROXIES)}
_INHERITED_PREFIXES = ("LC_", "XDG_")


class Child:
    """Started with Popen because uvloop's own spawning leaks open files and cannot run in two threads."""

    def __init__(self, spec: ServerSpec, stdin: IO[bytes], confinement: Confinement | None) -> None:
        with _registry.lock, _explaining_failure(spec):
            try:
                _registry.start_reaper()
                with _marking() as self._mark:
                    self._process = _spawn(spec, stdin, confinement)
                _registry.add(self._process.pid, self._mark)
            finally:
                _registry.stop_reaper_if_unused()
        assert self._process.stdout and self._process.stderr  # noqa: PT018
        self.stdout, self.stderr = self._process.stdout, self._process.stderr
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = loop.create_future()
        threading.Thread(target=self._wait, args=(loop,), name=f"child-{self._process.pid}", daemon=True).start()

    def kill(self) -> None:
        """At once, from any thread. `end` must still follow."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    async def end(self, *, patient: bool) -> None:
        """With `patient`, first give the server time to notice that its input is closed."""
        tree = (self._process.pid, self._mark)
        try:
            if patient:
                await asyncio.wait([self.exited], timeout=reaper.GRACE_SECONDS)
            reaper.signal_tree(*tree, signal.SIGTERM)
            with suppress(TimeoutError):
                async with asyncio.timeout(reaper.GRACE_SECONDS):
                    while reaper.is_running(*tree):  # noqa: ASYNC110 - a grandchild's exit sends us no event
                        await asyncio.sleep(reaper.POLL_SECONDS)
        finally:
            reaper.kill_tree(*tree)
            with _registry.lock:
                _registry.remove(*tree)
                _registry.stop_reaper_if_unused()
        await asyncio.wait([self.exited], timeout=reaper.GRACE_SECONDS)

    def _wait(self, loop: asyncio.AbstractEventLoop) -> None:
        status = self._process.wait()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self.exited.set_result, status)


async def prepare(spec: ServerSpec, sandbox: Sandbox | None) -> Confinement | None:
    """What must come before a `Child`."""
    if not spec.host_access:
        raise UpstreamError("Only a server with host access may run a command, and only an operator can grant it.")
    with _explaining_failure(spec):
        return await asyncio.to_thread(Confinement, sandbox) if sandbox else None


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"The server exited with status {status}."
    return f"The server was ended by signal {-status} ({signal.strsignal(-status)})."


def _spawn(spec: ServerSpec, stdin: IO[bytes], confinement: Confinement | None) -> subprocess.Popen[bytes]:
    command, cwd, pipe = _from_home(spec.command), _from_home(spec.cwd), subprocess.PIPE

    def start(words: list[str], **options: Any) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            words, bufsize=0, stdin=stdin, stdout=pipe, stderr=pipe, start_new_session=True, **options
        )

    if confinement:
        with confinement.command() as (words, descriptors):
            return start(words, env={}, cwd="/", pass_fds=descriptors)
    inherited = {
        name: value for name, value in os.environ.items() if name in _INHERITED or name.startswith(_INHERITED_PREFIXES)
    }
    return start([command, *spec.args], env={**inherited, **spec.env}, cwd=cwd or None)


def _from_home(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 - Path would turn ./server into server


@contextmanager
def _explaining_failure(spec: ServerSpec) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UpstreamError(f"Cannot run {spec.command!r}: {error}.") from None
    except OSError as error:
        if spec.cwd and not Path(_from_home(spec.cwd)).is_dir():
            raise UpstreamError(f"The working folder {spec.cwd!r} does not exist.") from None
        reason = error.strerror
        if isinstance(error, FileNotFoundError) and " " in spec.command:
            reason = "the command was not found. Give its arguments separately"
        elif isinstance(error, FileNotFoundError):
            reason = "the command was not found. Install it, or give its full path"
        raise UpstreamError(f"Cannot run {spec.command!r}: {reason}.") from None


@contextmanager
def _marking() -> Iterator[int]:
    """Carry a new mark while a child starts, so that it has the mark before it can fork."""
    if sys.platform != "linux" or (before := resource.getrlimit(reaper.MARK_LIMIT))[1] != resource.RLIM_INFINITY:
        yield 0
        return
    mark = 1 << 62 | secrets.randbits(62)
    resource.setrlimit(reaper.MARK_LIMIT, (mark, resource.RLIM_INFINITY))
    try:
        yield mark
    finally:
        resource.setrlimit(reaper.MARK_LIMIT, before)


class _Registry:
    """Tells one reaper about the trees of every loop in this process. It runs only while there are some."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._trees: set[tuple[int, int]] = set()
        self._reaper: subprocess.Popen[bytes] | None = None

    def start_reaper(self) -> None:
        if self._reaper and self._reaper.poll() is None:
            return
        self._stop_reaper()
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        for tree in self._trees:
            self._tell("+", *tree)

    def stop_reaper_if_unused(self) -> None:
        if not self._trees:
            self._stop_reaper()

    def add(self, group: int, mark: int) -> None:
        self._trees.add((group, mark))
        self._tell("+", group, mark)

    def remove(self, group: int, mark: int) -> None:
        self._trees.discard((group, mark))
        self._tell("-", group, mark)

    def _tell(self, change: str, group: int, mark: int) -> None:
        if self._reaper and self._reaper.stdin:
            with suppress(BrokenPipeError):  # the next start replaces it
                self._reaper.stdin.write(f"{change} {group} {mark}\n".encode())

    def _stop_reaper(self) -> None:
        if self._reaper:
            with self._reaper:
                self._reaper.kill()
            self._reaper = None


_registry = _Registry()
