"""The resources that a slot's clients follow, counted so that the server is asked once for each."""

import asyncio
from collections import Counter
from contextlib import suppress

from routerapp.core.errors import RpcError
from routerapp.upstream.errors import UpstreamError, UpstreamTimeoutError
from routerapp.upstream.session.watch import Watch


class Subscriptions:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._counts: Counter[str] = Counter()
        self._turn = asyncio.Lock()

    def __bool__(self) -> bool:
        return bool(self._counts)

    async def add(self, uri: str, watch: Watch) -> None:
        try:
            async with asyncio.timeout(self._timeout), self._turn:
                if uri not in self._counts:
                    await watch.subscribe(uri)
                self._counts[uri] += 1
        except TimeoutError:
            raise UpstreamTimeoutError(
                f"The server did not accept a subscription within {self._timeout:g} s."
            ) from None

    async def remove(self, uri: str, watch: Watch | None) -> None:
        """It never fails: a subscription that stays on the server only costs updates that nobody hears."""
        if self._counts[uri] > 1:
            self._counts[uri] -= 1
        elif self._counts.pop(uri, None) and watch:
            with suppress(RpcError, UpstreamError, TimeoutError):
                async with asyncio.timeout(self._timeout), self._turn:
                    if uri not in self._counts:
                        await watch.unsubscribe(uri)

    async def restore(self, watch: Watch) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._timeout):
                for uri in list(self._counts):
                    with suppress(RpcError):
                        await watch.subscribe(uri)

    def clear(self) -> None:
        self._counts.clear()
