"""Conversations between two workers. The Channels layer may lose a message, so a line notices a loss and breaks."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any, Literal
from weakref import WeakValueDictionary

from routerapp.core import wire
from routerapp.core.limits import MAX_UNSENT_BYTES
from routerapp.core.tasks import Background, is_set_within, off_loop
from routerapp.core.wire import Json
from routerapp.gateway.bus import Bus

# The first message is one `open` frame. Any other is a number of `more` frames and a `last`.
Kind = Literal["open", "more", "last", "end"]

# Redis drops a subscriber that falls megabytes behind. So few large frames are on their way to a worker at once.
_FRAME_BYTES = 256 * 1024
_LARGE_FRAME_BYTES = 16 * 1024
_LARGE_FRAMES_AT_ONCE = 4
_ACKNOWLEDGEMENT_SECONDS = 10
_BEAT_SECONDS = 1
_MAX_MISSED_BEATS = 5


class LineEndedError(Exception):
    """The other worker has closed the line or fallen silent, or a frame was lost."""


class Line:
    """Messages arrive whole, once and in order, until it ends."""

    def __init__(self, bus: Bus, line_id: str, peer: int, tenant: str, window: asyncio.Semaphore) -> None:
        self.id, self.peer, self.tenant = line_id, peer, tenant
        self.frames_sent = self.frames_received = self.missed_beats = 0
        self.acknowledged = asyncio.Event()
        self._bus = bus
        self._window = window
        self._has_ended = False
        self._outbox: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._inbox: asyncio.Queue[bytearray | None] = asyncio.Queue()
        self._unsent_bytes = 0
        self._partial = bytearray()

    async def send(self, message: Json) -> None:
        self._queue(await wire.encode_fairly(self.tenant, message))

    def offer(self, message: Json) -> None:
        """Drops the message if the line is far behind, as a client's own stream does."""
        if self._unsent_bytes < MAX_UNSENT_BYTES:
            self._queue(wire.encode(message))

    async def receive(self) -> Json:
        if (data := await self._inbox.get()) is None:
            raise LineEndedError
        message = _decode(data) if len(data) <= wire.FEW_BYTES else await off_loop(self.tenant, _decode, data)
        return wire.sized(message, len(data))

    def close(self) -> None:
        """What is queued is still sent."""
        self._outbox.put_nowait(None)

    def end(self) -> None:
        """What has arrived can still be received."""
        self._has_ended = True
        self._inbox.put_nowait(None)
        self._outbox.put_nowait(None)
        self.acknowledged.set()

    def take(self, number: int, kind: Kind, data: bytes) -> None:
        if self._has_ended or number != self.frames_received or kind == "end":
            self.end()
            return
        self.frames_received += 1
        self.missed_beats = 0
        self._partial += data
        if kind != "more":
            self._inbox.put_nowait(self._partial)
            self._partial = bytearray()

    async def transmit(self, opening: Json | None) -> None:
        """Runs for as long as the line is open."""
        if opening:
            await self._send_frame("open", wire.encode(opening))
        while (data := await self._outbox.get()) is not None:
            for start in range(0, len(data), _FRAME_BYTES):
                if not self._has_ended:
                    stop = start + _FRAME_BYTES
                    await self._send_in_window("more" if stop < len(data) else "last", data[start:stop])
            self._unsent_bytes -= len(data)
        if not self._has_ended:
            await self._send_frame("end", b"")

    def _queue(self, data: bytes) -> None:
        self._unsent_bytes += len(data)
        self._outbox.put_nowait(data)

    async def _send_in_window(self, kind: Kind, data: bytes) -> None:
        if len(data) < _LARGE_FRAME_BYTES:
            await self._send_frame(kind, data)
            return
        async with self._window:
            if not self._has_ended:
                self.acknowledged.clear()
                await self._send_frame(kind, data)
                if not await is_set_within(self.acknowledged, _ACKNOWLEDGEMENT_SECONDS):
                    self.end()

    async def _send_frame(self, kind: Kind, data: bytes) -> None:
        frame = {"line_id": self.id, "tenant": self.tenant, "number": self.frames_sent, "kind": kind, "data": data}
        self.frames_sent += 1
        if not await self._bus.send(self.peer, "frame", peer=self._bus.worker, **frame):
            self.end()


class Lines:
    """`answer` is run for each line that another worker opens."""

    def __init__(self, bus: Bus, background: Background, answer: Callable[[Line], Coroutine[Any, Any, None]]) -> None:
        self._bus = bus
        self._background = background
        self._answer = answer
        self._open: dict[str, Line] = {}
        self._windows: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()
        self._transmitting: set[asyncio.Task[None]] = set()
        bus.on("frame", self._frame)
        bus.on("frame_taken", self._frame_taken)
        bus.on("beat", self._heard)
        background.repeat(_BEAT_SECONDS, self._beat)

    def open(self, peer: int, tenant: str, opening: Json) -> Line:
        """`opening` is a short first message. The caller closes the line."""
        return self._add(secrets.token_hex(12), peer, tenant, opening)

    async def flush(self, seconds: float) -> None:
        if self._transmitting:
            await asyncio.wait(self._transmitting, timeout=seconds)

    def _add(self, line_id: str, peer: int, tenant: str, opening: Json | None) -> Line:
        window = self._windows.setdefault(peer, asyncio.Semaphore(_LARGE_FRAMES_AT_ONCE))
        line = self._open[line_id] = Line(self._bus, line_id, peer, tenant, window)
        transmitting = self._background.start(line.transmit(opening))
        self._transmitting.add(transmitting)
        transmitting.add_done_callback(self._transmitting.discard)
        transmitting.add_done_callback(lambda _: self._open.pop(line_id).end())
        return line

    def _frame(self, peer: int, line_id: str, tenant: str, number: int, kind: Kind, data: bytes) -> None:
        if kind == "open" and line_id not in self._open:
            self._background.start(self._answer(self._add(line_id, peer, tenant, None)))
        if line := self._open.get(line_id):
            line.take(number, kind, data)
        if len(data) >= _LARGE_FRAME_BYTES:
            self._background.start(self._bus.send(peer, "frame_taken", line_id=line_id))

    def _frame_taken(self, line_id: str) -> None:
        if line := self._open.get(line_id):
            line.acknowledged.set()

    async def _beat(self) -> None:
        """Silence is counted in beats, so that a worker which was itself held up does not blame the others."""
        frames_sent: defaultdict[int, dict[str, int]] = defaultdict(dict)
        for line in self._open.values():
            line.missed_beats += 1
            if line.missed_beats > _MAX_MISSED_BEATS:
                line.end()
            frames_sent[line.peer][line.id] = line.frames_sent
        for peer, counts in frames_sent.items():
            self._background.start(self._bus.send(peer, "beat", frames_sent=counts))

    def _heard(self, frames_sent: dict[str, int]) -> None:
        for line_id, count in frames_sent.items():
            if (line := self._open.get(line_id)) and count <= line.frames_received:
                line.missed_beats = 0


def _decode(data: bytearray) -> Json:
    message: Json = wire.decode_stored(data.decode())
    return message
