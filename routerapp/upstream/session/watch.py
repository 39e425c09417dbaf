"""Keeps open the channels on which a server announces changes, in whichever way its era and transport do that."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, cast

from routerapp.core.errors import RpcError
from routerapp.core.tasks import is_set_within
from routerapp.core.wire import Json, as_object
from routerapp.upstream.errors import RejectedError, UpstreamError
from routerapp.upstream.session.inbox import Position, Request
from routerapp.upstream.session.session import Session

if TYPE_CHECKING:
    from routerapp.upstream.transports.streamable import StreamableLink

# Some servers send nothing, not even headers, until they have something to say.
_OPENING_SECONDS = 0.5
_ACKNOWLEDGEMENT_SECONDS = 5
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 30
# A server that closes its stream on purpose, to be polled, is backed off from no further than this or its `retry`.
_LONGEST_POLLING_PAUSE = 1
_STABLE_SECONDS = 10
_RELISTING_SECONDS = 30

Read = Callable[[Position, asyncio.Event], Awaitable[None]]


class Watch:
    """`missed` is called when a channel was down for a while, so that a change may have been missed."""

    def __init__(self, session: Session, missed: Callable[[], None]) -> None:
        self._session = session
        self._missed = missed
        self._streams: dict[str, asyncio.Task[None]] = {}
        self._gap = asyncio.Event()

    async def start(self) -> None:
        session = self._session
        kinds = ("tools", "prompts", "resources")
        wanted = {
            f"{kind}ListChanged": True for kind in kinds if as_object(session.capabilities.get(kind)).get("listChanged")
        }
        if wanted:
            session.tasks.start(self._report_gaps())
        if session.era == "stateless":
            if wanted:
                await self._keep_open(partial(self._listen, wanted), _OPENING_SECONDS)
        elif session.link.transport == "http":
            link = cast("StreamableLink", session.link)
            await self._keep_open(lambda position, opened: link.listen(position, opened.set), _OPENING_SECONDS)

    async def subscribe(self, uri: str) -> None:
        if self._session.era == "handshake":
            await self._session.request("resources/subscribe", {"uri": uri})
        elif uri not in self._streams:
            listen = partial(self._listen, {"resourceSubscriptions": [uri]})
            stream = self._streams[uri] = await self._keep_open(listen, _ACKNOWLEDGEMENT_SECONDS)
            if stream.done():
                await self._streams.pop(uri)

    async def unsubscribe(self, uri: str) -> None:
        if self._session.era == "handshake":
            await self._session.request("resources/unsubscribe", {"uri": uri})
        elif stream := self._streams.pop(uri, None):
            stream.cancel()

    async def _listen(self, wanted: Json, position: Position, opened: asyncio.Event) -> None:
        request = Request(stateless=True, acknowledged=opened, position=position)
        await self._session.exchange(request, "subscriptions/listen", {"notifications": wanted})

    async def _keep_open(self, read: Read, patience: float) -> asyncio.Task[None]:
        """Returns once the channel is open or refused."""
        opened = asyncio.Event()
        stream = self._session.tasks.start(self._reopen_forever(read, opened))
        stream.add_done_callback(lambda _: opened.set())
        try:
            await is_set_within(opened, patience)
        except asyncio.CancelledError:
            stream.cancel()
            raise
        return stream

    async def _reopen_forever(self, read: Read, opened: asyncio.Event) -> None:
        position, pause, has_ever_opened = Position(), 0.0, False
        while True:
            started = time.monotonic()
            try:
                await read(position, opened)
            except (RpcError, UpstreamError) as error:
                is_refusal = isinstance(error, RpcError) or (isinstance(error, RejectedError) and error.status < 500)
                if is_refusal and not has_ever_opened and not opened.is_set():
                    raise
            was_open = opened.is_set()
            has_ever_opened |= was_open
            longest = _LONGEST_POLLING_PAUSE if was_open and position.retry_seconds else _LONGEST_PAUSE
            is_stable = time.monotonic() - started > _STABLE_SECONDS
            pause = _SHORTEST_PAUSE if is_stable or not pause else min(pause * 2, longest)
            await asyncio.sleep(max(pause, position.retry_seconds or 0))
            opened.clear()
            if not was_open:
                # Listing also finds out whether the server is gone, or has forgotten the session.
                self._missed()
            elif self._session.era == "stateless" or not position.event_id:
                self._gap.set()

    async def _report_gaps(self) -> None:
        """A stream that cannot be resumed loses what is announced while it is closed, which may be every second."""
        while True:
            await self._gap.wait()
            self._gap.clear()
            self._missed()
            await asyncio.sleep(_RELISTING_SECONDS)
