"""This worker's subscriptions to resources. Each lasts at its account's holder, whichever worker that becomes."""

import asyncio
from collections.abc import Awaitable, Callable

from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.protocol import METHOD_NOT_FOUND
from routerapp.core.tasks import Background
from routerapp.core.wire import Json
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.parties import Caller

SUBSCRIBED, UPDATED = "subscribed", "updated"

_RETRY_SECONDS = 1


class Follower:
    """The caller of a `follow` order, which runs for as long as the holder keeps the subscription."""

    log_level = None

    def __init__(
        self, background: Background, follow: Callable[[Caller], Awaitable[Json]], updated: Callable[[str], None]
    ) -> None:
        self.capabilities: Json = {}
        self.subscribers = 0
        self._updated = updated
        self._refusal: asyncio.Future[ToolcribError | None] = asyncio.Future()
        self._task = background.start(self._keep_following(follow))
        self._task.add_done_callback(lambda _: self._settle(UpstreamError("The subscription was not made.")))

    async def accepted(self) -> None:
        if refusal := await asyncio.shield(self._refusal):
            raise refusal

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    def notify(self, method: str, params: Json) -> None:
        if method == SUBSCRIBED:
            self._settle(None)
        else:
            self._updated(params["uri"])

    async def ask(self, method: str, params: Json) -> Json:
        raise RpcError(METHOD_NOT_FOUND, "This caller cannot answer questions.")

    async def _keep_following(self, follow: Callable[[Caller], Awaitable[Json]]) -> None:
        while not self._refusal.done() or self._refusal.result() is None:
            try:
                await follow(self)
            except ToolcribError as error:
                self._settle(error)
            await asyncio.sleep(_RETRY_SECONDS)

    def _settle(self, refusal: ToolcribError | None) -> None:
        if not self._refusal.done():
            self._refusal.set_result(refusal)
