"""The requests in flight on one connection, and whose they are."""

import asyncio
import time
from dataclasses import dataclass, field
from itertools import count

from routerapp.catalog.wire import Json
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.parties import Caller

# How long a server is assumed to go on with a cancelled call, which it need never answer.
LINGER_SECONDS = 30


@dataclass(slots=True)
class Position:
    """Where an event stream that was closed can be resumed, and how long its server asked us to wait first."""

    event_id: str = ""
    retry_seconds: float | None = None

    def advance(self, event_id: str, retry_milliseconds: int | None) -> None:
        if event_id and event_id.isascii():
            self.event_id = event_id
        if retry_milliseconds is not None:
            self.retry_seconds = min(max(retry_milliseconds, 10), 3_600_000) / 1000


@dataclass(slots=True, eq=False)
class Call:
    """`owner` is None for the gateway's own requests, such as listings."""

    stateless: bool
    caller: Caller | None = None
    owner: str | None = None
    input_schema: Json | None = None
    id: int = 0
    progress_token: object = None
    acknowledged: asyncio.Event | None = None
    position: Position | None = None
    reply: asyncio.Future[Json | UpstreamError] = field(default_factory=asyncio.Future)
    questions: dict[object, asyncio.Task[Json]] = field(default_factory=dict)

    def settle(self, reply: Json | UpstreamError) -> None:
        if not self.reply.done():
            self.reply.set_result(reply)


class Calls:
    def __init__(self) -> None:
        self.in_flight: dict[int, Call] = {}
        self._ids = count(1)
        self._lingering: dict[int, tuple[str, float]] = {}

    def add(self, call: Call) -> None:
        call.id = next(self._ids)
        self.in_flight[call.id] = call

    def remove(self, call: Call) -> None:
        del self.in_flight[call.id]
        for question in call.questions.values():
            question.cancel()

    def find(self, call_id: object) -> Call | None:
        """Some servers send a numeric id back as a string."""
        if isinstance(call_id, str) and call_id.isdecimal() and len(call_id) < 20:
            call_id = int(call_id)
        return self.in_flight.get(call_id) if isinstance(call_id, int) else None

    def abandon(self, call: Call) -> None:
        self._expire()
        if call.owner is not None:
            self._lingering[call.id] = (call.owner, time.monotonic() + LINGER_SECONDS)

    def answered_late(self, call_id: object) -> None:
        if isinstance(call_id, int):
            self._lingering.pop(call_id, None)

    def only(self) -> Call | None:
        """The one client's call that a message on a shared channel can be about, if there is just one."""
        running = (call for call in self.in_flight.values() if call.owner is not None and not call.reply.done())
        call = next(running, None)
        if call is None or next(running, None):
            return None
        self._expire()
        return call if all(owner == call.owner for owner, _ in self._lingering.values()) else None

    def _expire(self) -> None:
        now = time.monotonic()
        while self._lingering and self._lingering[oldest := next(iter(self._lingering))][1] < now:
            del self._lingering[oldest]
