"""An open session while it is in service: its listings, its idle time, and its end."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from typing import Protocol

from routerapp.catalog.listing import Listing
from routerapp.catalog.pins import Accepted
from routerapp.core.tasks import is_set_within
from routerapp.core.wire import Json
from routerapp.upstream.errors import RedefinedError, UpstreamError
from routerapp.upstream.pool.open_tasks import OpenTasks
from routerapp.upstream.session.lists import read_listing
from routerapp.upstream.session.session import Session
from routerapp.upstream.session.watch import Watch

# A server that announces changes without pause is listed no more often than this.
_LISTING_GAP_SECONDS = 0.2
# How long a listing vouches for a pinned tool, if the server could be replaced without our noticing.
_SESSIONLESS_TRUST_SECONDS = 1


class ConnectionObserver(Protocol):
    def listed(self, connection: "Connection", listing: Listing) -> None: ...

    def failed(self, connection: "Connection", error: UpstreamError) -> None:
        """A listing failed, though the connection may still be of use."""

    def lost(self, connection: "Connection", error: UpstreamError) -> None: ...

    def resource_updated(self, uri: str) -> None: ...


class Connection:
    def __init__(self, session: Session, observer: ConnectionObserver, list_timeout: float) -> None:
        self.session = session
        self.watch = Watch(session, self.lists_changed)
        self.listing = Listing()
        self.opened_at = time.monotonic()
        self.calls = 0
        self.open_tasks = OpenTasks()
        self.dismissed = asyncio.Event()
        self._observer = observer
        self._list_timeout = list_timeout
        self._stale = asyncio.Event()
        self._listing_turn = asyncio.Lock()
        self._listed_at = self._doubted_at = self.opened_at
        # The accepted definitions that have been found in the present listing.
        self._confirmed: dict[str, Json] = {}
        # Called when the last call in flight ends.
        self.on_drained: Callable[[], object] | None = None
        session.inbox.listener = self

    async def start(self, refresh_seconds: float) -> None:
        """The round trips here also see off any questions that the server asks at start-up, before a caller comes."""
        await self.watch.start()
        await self._read_listing()
        self.session.tasks.start(self._keep_fresh(refresh_seconds))

    async def refresh(self) -> Listing:
        # One at a time, so that an older listing never overwrites a newer one.
        async with self._listing_turn:
            await self._read_listing()
            self._observer.listed(self, self.listing)
            return self.listing

    async def confirm(self, accepted: Json) -> None:
        """Raises `RedefinedError` unless the server, as it is now, lists this definition of a tool."""
        asked_at = time.monotonic()
        trust = math.inf if self.session.link.notices_restarts else _SESSIONLESS_TRUST_SECONDS
        if self._listed_at > max(self._doubted_at, asked_at - trust) and self._lists(accepted):
            return
        async with self._listing_turn:
            # Calls that wait here together share one listing.
            if self._listed_at < asked_at:
                await self._read_listing()
                self._observer.listed(self, self.listing)
        if not self._lists(accepted):
            raise RedefinedError("Withheld by pinning: its definition has changed, and has not been accepted.")

    def doubt_listing(self) -> None:
        self._doubted_at = time.monotonic()

    async def drained(self) -> None:
        if self.calls:
            event = asyncio.Event()
            self.on_drained = event.set
            await event.wait()

    def lists_changed(self) -> None:
        self.doubt_listing()
        self._stale.set()

    def resource_updated(self, uri: str) -> None:
        self._observer.resource_updated(uri)

    def lost(self, error: UpstreamError) -> None:
        self._observer.lost(self, self.session.masked(error))

    async def _read_listing(self) -> None:
        began = time.monotonic()
        self.listing = await read_listing(self.session, self._list_timeout)
        self._listed_at, self._confirmed = began, {}

    def _lists(self, accepted: Json) -> bool:
        name = accepted["name"]
        if self._confirmed.get(name) is not accepted:
            listed = [tool for tool in self.listing.tools if tool["name"] == name]
            if not listed or Accepted({name: accepted}).changes_in(Listing(listed)):
                return False
            self._confirmed[name] = accepted
        return True

    async def _keep_fresh(self, refresh_seconds: float) -> None:
        while True:
            # Servers that were started together would otherwise all be listed at the same moment.
            await is_set_within(self._stale, refresh_seconds * random.uniform(0.5, 1))
            self._stale.clear()
            try:
                await self.refresh()
            except UpstreamError as error:
                self._observer.failed(self, error)
            await asyncio.sleep(_LISTING_GAP_SECONDS)
