"""One run of a sandbox: its start, its network, the watch on its limits, and why it failed."""

import asyncio
import json
import os
import re
import resource
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from routerapp.core.limits import MAX_SANDBOX_THREADS
from routerapp.upstream.errors import SandboxError
from routerapp.upstream.sandbox import advice
from routerapp.upstream.sandbox.bubblewrap import Plan, Sandbox
from routerapp.upstream.sandbox.limits.disk import DiskMeter
from routerapp.upstream.sandbox.limits.processes import ProcessMeter
from routerapp.upstream.sandbox.mounts import HOME
from routerapp.upstream.sandbox.network.contacts import ContactLog

if TYPE_CHECKING:
    from routerapp.upstream.sandbox.network.relay import Relay

_FIRST_LOOK_SECONDS = 0.1


class Confinement:
    """Making one reads files and may ask other programs, so that is done in a thread."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._spec, self._host = sandbox.spec, sandbox.host
        self._plan: Plan = sandbox.plan()
        self._disk = DiskMeter(self._plan.bubblewrap, self._plan.home, self._spec.disk_limit)
        self._contacts = ContactLog(self._plan.home.parent)
        self._relay: Relay | None = None
        self._channels = ExitStack()
        self._has_ended = threading.Event()
        self._watchers: list[threading.Thread] = []
        self._excess: str | None = None

    @contextmanager
    def command(self) -> Iterator[tuple[list[str], list[int]]]:
        """The words to run, with no environment, and the descriptors that they must inherit.

        The options go by a descriptor. So no variable shows in the process list, or acts on bubblewrap itself.
        """
        with ExitStack() as stack:
            descriptors: list[int] = []

            def in_file(content: bytes) -> str:
                # In memory, since variables hold secrets. Python from conda has no `memfd_create`.
                file = stack.enter_context(tempfile.TemporaryFile(dir="/dev/shm"))
                file.write(content)
                file.seek(0)
                descriptors.append(file.fileno())
                return str(file.fileno())

            def channel() -> tuple[socket.socket, str]:
                ours, theirs = socket.socketpair()
                descriptors.append(stack.enter_context(theirs).fileno())
                return self._channels.enter_context(ours), str(theirs.fileno())

            self._info, info = channel()
            self._gate, gate = channel()
            options = [word if isinstance(word, str) else in_file(word) for word in self._plan.options]
            options += ["--info-fd", info, "--block-fd", gate]
            arguments = in_file(b"".join(os.fsencode(word) + b"\0" for word in options))
            yield [self._plan.bubblewrap, "--args", arguments, "--", *self._plan.command], descriptors

    async def start(self, kill: Callable[[], None]) -> None:
        """bubblewrap holds the command back until this has set the sandbox up."""
        try:
            if (pid := await self._first_process()) and await self._set_up(pid):
                self._start_watchers(pid, kill)
                self._gate.send(b".")
        except ConnectionError:  # bubblewrap has failed, and its own words say why
            return
        except BaseException:
            kill()  # closing the gate would let the command run
            raise

    async def settle(self) -> None:
        """Ends the watch, once the server has exited. It may have done so because it had filled the disk."""
        self._has_ended.set()
        with suppress(OSError):  # its home has been removed
            if self._watchers and self._disk.is_low:
                await asyncio.to_thread(self._last_look)

    async def close(self) -> None:
        try:
            await self.settle()
        finally:
            self._channels.close()
            if self._relay:
                await self._relay.close()

    def explain(self, reason: str, stderr: str) -> str:
        """The limit that the server passed, or else `reason` and what the server may have lacked."""
        if self._excess:
            return f"The server was stopped, because {self._excess}"
        hosts = advice.about_hosts(self._spec, self._contacts.latest)
        return " ".join([reason, *hosts, *advice.about_paths(self._spec, self._host, self._plan.mounts, stderr)])

    async def _first_process(self) -> int | None:
        """None if bubblewrap failed before it made one."""
        self._info.setblocking(False)
        said = b""
        while chunk := await asyncio.get_running_loop().sock_recv(self._info, 4096):
            said += chunk
        return int(json.loads(said)["child-pid"]) if said else None

    async def _set_up(self, pid: int) -> bool:
        """False if bubblewrap has failed meanwhile."""
        try:
            _restrain(pid)
            if self._plan.rules is not None:
                # Slow to import, and most commands start no sandbox.
                from routerapp.upstream.sandbox.network.relay import Relay

                self._relay = Relay(self._plan.rules, self._host, self._contacts)
                await self._relay.start(pid)
        except OSError as error:
            if not _is_running(pid):
                return False
            raise SandboxError(f"The sandbox could not be set up: {error}") from None
        return True

    def _start_watchers(self, pid: int, kill: Callable[[], None]) -> None:
        self._disk.root = root = Path(f"/proc/{pid}/root")
        for meter in (ProcessMeter(root, self._spec.memory_limit), self._disk):
            watcher = threading.Thread(target=self._watch, args=(meter, root, kill), name=f"meter-{pid}", daemon=True)
            self._watchers.append(watcher)
            watcher.start()

    def _watch(self, meter: ProcessMeter | DiskMeter, root: Path, kill: Callable[[], None]) -> None:
        pause = min(meter.interval, _FIRST_LOOK_SECONDS)
        while not self._has_ended.wait(pause):
            # Until bubblewrap has made the sandbox's root, and once that is gone, there is nothing to measure.
            with suppress(OSError):
                if (root / HOME.name).samefile(self._plan.home) and (excess := meter.excess()):
                    self._excess = excess
                    kill()
                    return
            pause = meter.interval

    def _last_look(self) -> None:
        for watcher in self._watchers:
            watcher.join()
        self._disk.root = None
        if excess := self._disk.excess():
            self._excess = excess
            self._disk.make_room()


def _restrain(pid: int) -> None:
    """What the kernel can do between two looks. Every process in the sandbox inherits it."""
    Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
    # Before Linux 5.14 this limit counted all the user's threads, in a sandbox or not.
    if [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]:
        with suppress(PermissionError):  # it is lower already
            resource.prlimit(pid, resource.RLIMIT_NPROC, (MAX_SANDBOX_THREADS, MAX_SANDBOX_THREADS))


def _is_running(pid: int) -> bool:
    return os.access(f"/proc/{pid}/ns/net", os.F_OK)
