"""Lets a stage see what a server sends during a call, before the caller does."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.limits import MAX_UNSENT_BYTES
from routerapp.core.wire import Json
from routerapp.upstream.parties import Caller


class Screen:
    """Passes progress, log lines and questions on in their order, each as `admit` returns it.

    `admit` withholds one by raising `RpcError`.
    """

    def __init__(self, caller: Caller, admit: Callable[[Json], Awaitable[Json]]) -> None:
        self._caller, self._admit = caller, admit
        # `notify` cannot wait, so a task relays these.
        self._waiting: deque[tuple[str, Json]] = deque()
        self._waiting_bytes = 0
        self._relaying: asyncio.Task[None] | None = None

    @property
    def capabilities(self) -> Json:
        return self._caller.capabilities

    @property
    def log_level(self) -> str | None:
        return self._caller.log_level

    def notify(self, method: str, params: Json) -> None:
        # A server that sends faster than they are admitted loses some, or they would fill the memory.
        if self._waiting_bytes > MAX_UNSENT_BYTES:
            return
        size = wire.size_of(params)
        self._waiting.append((method, wire.sized(params, size)))
        self._waiting_bytes += size
        if self._relaying is None or self._relaying.done():
            self._relaying = asyncio.create_task(self._relay())

    async def ask(self, method: str, params: Json) -> Json:
        await self._catch_up()
        return await self._caller.ask(method, await self._admit(params))

    async def around(self, answer: Awaitable[Json]) -> Json:
        """The call's result or error, once all that came before it has been passed on."""
        try:
            result = await answer
        except Exception:
            await self._catch_up()
            raise
        else:
            await self._catch_up()
            return result
        finally:
            if self._relaying:
                self._relaying.cancel()

    async def _catch_up(self) -> None:
        if self._relaying:
            await asyncio.wait([self._relaying])

    async def _relay(self) -> None:
        while self._waiting:
            method, params = self._waiting.popleft()
            self._waiting_bytes -= wire.size_of(params)
            with suppress(RpcError):
                self._caller.notify(method, dict(await self._admit(params)))
            await asyncio.sleep(0)
