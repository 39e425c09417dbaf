"""Takes each connection that a sandbox makes, and either refuses it or copies its bytes. TLS stays end to end."""

import asyncio
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from routerapp.core.confinement.hosts import ANY_PUBLIC_HOST, LOCALHOST, Destination
from routerapp.core.tasks import Tasks
from routerapp.upstream.errors import AddressRefusedError, UnreachableError
from routerapp.upstream.network.tunnels import Tunnels
from routerapp.upstream.sandbox.network import sockets
from routerapp.upstream.sandbox.network.contacts import ContactLog, Outcome
from routerapp.upstream.sandbox.network.names import NameServer
from routerapp.upstream.spec import Host

# Each takes two of the gateway's open files. Further ones wait in the listener's queue.
_MOST_CONNECTIONS = 256
# After the server has closed its side, a host that stays silent for this long is let go.
_HALF_CLOSED_SECONDS = 300
_CHUNK_BYTES = 64 * 1024
_SET_UP_SECONDS = 10
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Relay:
    """The sandbox reaches what `rules` cover, and nothing else."""

    def __init__(self, rules: Sequence[Destination], host: Host, contacts: ContactLog) -> None:
        # A rule that names the host comes first, since only such a host may be private.
        self._rules = sorted(rules, key=lambda rule: rule.host == ANY_PUBLIC_HOST)
        self._contacts = contacts
        self._names = NameServer(self._admits_name)
        self._tunnels = Tunnels(host)
        self._room = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._loop = asyncio.get_running_loop()
        self._tasks = Tasks()
        self._sockets = ExitStack()

    async def start(self, pid: int) -> None:
        """`pid` is a process in the sandbox. Raises `OSError`."""
        opened = await _open_sockets(pid, {rule.port for rule in self._rules})
        for each in opened:
            self._sockets.enter_context(each).setblocking(False)
        name_server, closed_ports, *listeners = opened
        self._when_readable(name_server, self._answer_lookup)
        self._when_readable(closed_ports, self._note_closed_port)
        for listener in listeners:
            self._tasks.start(self._accept(listener))

    async def close(self) -> None:
        with self._sockets:
            await self._tasks.cancel()

    def _when_readable(self, source: socket.socket, handle: Callable[[socket.socket], None]) -> None:
        self._loop.add_reader(source.fileno(), handle, source)
        self._sockets.callback(self._loop.remove_reader, source.fileno())

    def _answer_lookup(self, server: socket.socket) -> None:
        with suppress(OSError):  # the resolver asks again
            query, client = server.recvfrom(512)
            if answer := self._names.answer(query):
                server.sendto(answer, client)

    def _admits_name(self, name: str) -> bool:
        if any(rule.covers_host(name) for rule in self._rules):
            return True
        self._contacts.note(name, Outcome.REFUSED)
        return False

    def _note_closed_port(self, watcher: socket.socket) -> None:
        """No rule has this port, so the kernel has refused the connection. Its answer says where that was to go."""
        with suppress(BlockingIOError):
            address, port = struct.unpack_from("!12x4s4xH", watcher.recv(64))
            self._contacts.note(str(self._destination(IPv4Address(address), port)), Outcome.REFUSED)

    def _destination(self, address: IPv4Address | IPv6Address, port: int) -> Destination:
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        host = self._names.host_at(str(address))
        return Destination("localhost" if host in LOCALHOST else host, port)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                inside, _ = await self._loop.sock_accept(listener)
            except OSError:  # the gateway is out of open files
                await asyncio.sleep(1)
                continue
            with ExitStack() as unless_served:
                unless_served.enter_context(inside)
                await self._room.acquire()
                self._tasks.start(self._serve(inside)).add_done_callback(lambda _: self._room.release())
                unless_served.pop_all()

    async def _serve(self, inside: socket.socket) -> None:
        with inside, suppress(OSError):
            address, port, *_ = inside.getsockname()
            asked = self._destination(ip_address(address), port)
            try:
                reader, writer = await self._dial(asked)
            except (AddressRefusedError, UnreachableError) as error:
                is_refused = isinstance(error, AddressRefusedError)
                self._contacts.note(str(asked), Outcome.REFUSED if is_refused else Outcome.UNREACHABLE)
                inside.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                return
            self._contacts.note(str(asked), Outcome.REACHED)
            with closing(writer):
                inside.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await self._copy_both_ways(inside, reader, writer)

    async def _dial(self, asked: Destination) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        rule = next((rule for rule in self._rules if rule.covers(asked)), None)
        if rule is None:
            raise AddressRefusedError(f"{asked} is not allowed.")
        to = rule if asked.host in LOCALHOST else asked
        return await self._tunnels.open(to, may_be_private=rule.host != ANY_PUBLIC_HOST)

    async def _copy_both_ways(
        self, inside: socket.socket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        async def outward() -> None:
            while data := await self._loop.sock_recv(inside, _CHUNK_BYTES):
                writer.write(data)
                await writer.drain()
                await asyncio.sleep(0)  # neither call waits while there is data and room
            if writer.can_write_eof():
                writer.write_eof()
            silence.reschedule(self._loop.time() + _HALF_CLOSED_SECONDS)

        async def inward() -> None:
            while data := await reader.read(_CHUNK_BYTES):
                await self._loop.sock_sendall(inside, data)
                if silence.when():
                    silence.reschedule(self._loop.time() + _HALF_CLOSED_SECONDS)
            inside.shutdown(socket.SHUT_WR)

        try:
            async with asyncio.timeout(None) as silence, asyncio.TaskGroup() as both:
                both.create_task(outward())
                both.create_task(inward())
        except* (OSError, RuntimeError):  # uvloop raises the latter for a write to a closed connection
            inside.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)


async def _open_sockets(pid: int, ports: set[int]) -> list[socket.socket]:
    """The name server's, the one that sees connections to closed ports, and a listener for each port."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            command = [sys.executable, "-I", "-S", sockets.__file__, *map(str, (pid, theirs.fileno(), *ports))]
            helper = subprocess.Popen(  # noqa: ASYNC220 - see `Child`
                command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, pass_fds=[theirs.fileno()]
            )
        said = await asyncio.to_thread(_finish, helper)
        if helper.returncode:
            raise OSError(said or "Its network took too long.")
        _, descriptors, *_ = socket.recv_fds(ours, 1, len(ports) + 2)
    return [socket.socket(fileno=descriptor) for descriptor in descriptors]


def _finish(helper: "subprocess.Popen[str]") -> str:
    """Returns the last line of its errors."""
    with helper:
        try:
            return helper.communicate(timeout=_SET_UP_SECONDS)[1].strip().rpartition("\n")[2]
        except subprocess.TimeoutExpired:
            helper.kill()
            return ""
