"""The limit on child processes, and each tenant's share of it."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Protocol
from weakref import WeakValueDictionary

from routerapp.upstream.errors import NoRoomError
from routerapp.upstream.spec import ServerSpec


class ProcessOwner(Protocol):
    spec: ServerSpec
    last_used: float

    @property
    def is_idle(self) -> bool: ...

    def disconnect(self) -> None: ...


class Permit:
    """Held from before a child starts until its tree has ended."""

    def __init__(self, held: set["Permit"], owner: ProcessOwner) -> None:
        self._held = held
        self.owner = owner
        self.tenant = owner.spec.tenant
        self.is_stopping = False
        self.is_awaited = False
        self.released = asyncio.Event()
        held.add(self)

    def mark_stopping(self) -> None:
        self.is_stopping = True

    def release(self) -> None:
        self._held.discard(self)
        self.released.set()


class ProcessLimit:
    """A tenant may pass its equal share while there is room, but then takes nothing that a smaller one needs."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # For tenants below their share, since a busy process cannot be stopped for them.
        self._reserve = limit // 10
        self._held: set[Permit] = set()

    def __len__(self) -> int:
        return len(self._held)

    async def acquire(self, owner: ProcessOwner) -> Permit:
        """With no room, it waits for a child that is stopping, or stops the one that has been idle longest."""
        while permit := self._in_the_way(owner.spec.tenant):
            permit.is_awaited = True
            await permit.released.wait()
        return Permit(self._held, owner)

    def _in_the_way(self, tenant: str) -> Permit | None:
        """The child that must end before the tenant starts one, or None if there is room."""
        counts = Counter(permit.tenant for permit in self._held)
        share = max(self._limit // max(2, len({tenant, *counts})), self._reserve, 1)
        is_below_share = counts[tenant] < share
        if len(self._held) < self._limit - (0 if is_below_share else self._reserve):
            return None
        larger = {other for other, count in counts.items() if count > max(share, counts[tenant] + 1)}
        yielding = {*counts} if is_below_share else {tenant, *larger}
        candidates = [permit for permit in self._held if permit.tenant in yielding and not permit.is_awaited]
        if stopping := next((permit for permit in candidates if permit.is_stopping), None):
            return stopping
        if idle := [permit for permit in candidates if permit.owner.is_idle]:
            permit = min(idle, key=lambda permit: (permit.tenant not in larger, permit.owner.last_used))
            permit.owner.disconnect()
            return permit
        whose = "The gateway is at its limit" if is_below_share else "This tenant has its share of the gateway's limit"
        raise NoRoomError(
            f"{whose} of {self._limit} server processes (TOOLCRIB_MAX_CHILDREN), and all of them are busy. "
            "Try again shortly."
        )


_PROCESSES_AT_ONCE, _CONNECTIONS_AT_ONCE = max(2, os.cpu_count() or 0), 8
# A start that takes longer is probably waiting for something, and not computing.
_TURN_SECONDS = 0.25


class Starts:
    """Lets a few of a tenant's servers start at a time. A hundred at once would take the processor from every call."""

    def __init__(self) -> None:
        self._turns: WeakValueDictionary[tuple[str, bool], asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def turn(self, tenant: str, is_process: bool) -> AsyncIterator[None]:
        at_once = _PROCESSES_AT_ONCE if is_process else _CONNECTIONS_AT_ONCE
        turns = self._turns.setdefault((tenant, is_process), asyncio.Semaphore(at_once))
        await turns.acquire()
        release = cache(turns.release)  # only the first call has any effect
        timer = asyncio.get_running_loop().call_later(_TURN_SECONDS, release)
        try:
            yield
        finally:
            timer.cancel()
            release()
