"""Which worker holds each account. The database decides, so that an outage of Redis cannot give an account two."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from routerapp.core.tasks import Background
from routerapp.store import holdings
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.upstream.parties import Caller
from routerapp.upstream.spec import AccountSpec

AccountKey = tuple[int, str]

_CHECK_SECONDS = 2
_UNUSED_SECONDS = 60
_HAND_OVER_POLL_SECONDS = 0.05


@dataclass(eq=False)
class Holding:
    """An account that this worker holds."""

    account: AccountSpec
    users: int = 0
    # The ids of the lines on which it has a call of another worker's, or has said that it is ready for one.
    forwarded: set[str] = field(default_factory=set)
    last_used: float = field(default_factory=time.monotonic)
    # Those who follow its resources, each with its worker, oldest first.
    followers: dict[Caller, int] = field(default_factory=dict)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1
            self.last_used = time.monotonic()


class Holders:
    """`connected` gives the accounts that have a connection here, and `disconnect` returns once one's has closed."""

    def __init__(
        self,
        worker: int,
        writer: StoreThread,
        background: Background,
        connected: Callable[[], Collection[AccountKey]],
        disconnect: Callable[[AccountSpec], Coroutine[Any, Any, None]],
    ) -> None:
        self.held: dict[AccountKey, Holding] = {}
        self.is_leaving = False
        self._worker = worker
        self._writer = writer
        self._background = background
        self._connected = connected
        self._disconnect = disconnect
        self._elsewhere: dict[AccountKey, int] = {}
        self._turns: WeakValueDictionary[AccountKey, asyncio.Lock] = WeakValueDictionary()
        self._releasing: set[asyncio.Task[None]] = set()
        background.repeat(_CHECK_SECONDS, self._check)

    async def find(self, account: AccountSpec, silent: int | None = None) -> Holding | int:
        """This worker's holding, or the worker that has it. An account that is free becomes this worker's.

        So does that of the `silent` worker, if the database also takes it for dead.
        """
        key = account.key
        if (known := self._known(key)) and known != silent:
            return known
        async with self._turn(key):
            if (known := self._known(key)) and known != silent:
                return known
            worker = await self._writer.run(holdings.claim, key, self._worker, silent)
            if worker == self._worker:
                self._elsewhere.pop(key, None)
                self.held[key] = Holding(account)
                return self.held[key]
            self._elsewhere[key] = worker
            return worker

    def doubt(self, account: AccountSpec) -> None:
        self._elsewhere.pop(account.key, None)

    async def hand_over(self, deadline: float) -> None:
        """Gives up each account once its forwarded calls have ended, so that one long call holds up no other server."""
        self.is_leaving = True
        while (self.held or self._releasing) and time.monotonic() < deadline:
            for holding in [each for each in self.held.values() if not each.forwarded]:
                self._release(holding)
            await asyncio.sleep(_HAND_OVER_POLL_SECONDS)

    def _known(self, key: AccountKey) -> Holding | int | None:
        return self.held.get(key) or self._elsewhere.get(key)

    def _turn(self, key: AccountKey) -> asyncio.Lock:
        return self._turns.setdefault(key, asyncio.Lock())

    async def _check(self) -> None:
        if not (before := dict(self.held)):
            return
        ours = await self._writer.run(holdings.held_by, self._worker)
        connected, long_ago = self._connected(), time.monotonic() - _UNUSED_SECONDS
        for key, holding in before.items():
            if self.held.get(key) is not holding:
                continue
            # The first happens to a worker that was taken for dead. The second lets accounts spread over workers again.
            is_in_use = holding.users or holding.forwarded or holding.followers or key in connected
            if key not in ours or (not is_in_use and holding.last_used < long_ago):
                self._release(holding)

    def _release(self, holding: Holding) -> None:
        del self.held[holding.account.key]
        holding.ended.set()
        releasing = self._background.start(self._disconnect_and_release(holding.account))
        self._releasing.add(releasing)
        releasing.add_done_callback(self._releasing.discard)

    async def _disconnect_and_release(self, account: AccountSpec) -> None:
        """In this order, since the process may have a port or a file that the next one needs."""
        async with self._turn(account.key):
            # A call may have claimed it again before this had its turn.
            if account.key not in self.held:
                await self._disconnect(account)
                with suppress(DatabaseAwayError):  # it then stays ours until it is next used, or this worker stops
                    await self._writer.run(holdings.release, account.key, self._worker)
