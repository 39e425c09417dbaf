"""An upstream's questions to a handshake-era client: asked on the call's stream, answered through any worker."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INTERNAL_ERROR
from routerapp.core.wire import Json, as_object, as_text
from routerapp.gateway.bus import Bus


class Questions:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._open: dict[tuple[str, wire.RequestId | None], asyncio.Future[Json]] = {}
        bus.on("answer", self._answered)

    @contextmanager
    def expecting(self, session: str) -> Iterator[tuple[str, "asyncio.Future[Json]"]]:
        """An id for a new question, and the future that gets its answer."""
        question_id = secrets.token_hex(8)
        answer = self._open[session, question_id] = asyncio.get_running_loop().create_future()
        try:
            yield question_id, answer
        finally:
            del self._open[session, question_id]

    async def answer(self, session: str, response: Json) -> None:
        await self._bus.publish("answer", session=session, response=response)

    def _answered(self, session: str, response: Json) -> None:
        answer = self._open.get((session, wire.id_of(response)))
        if answer is None or answer.done():
            return
        if "result" in response:
            answer.set_result(as_object(response["result"]))
            return
        error = as_object(response["error"])
        code = error["code"] if isinstance(error.get("code"), int) else INTERNAL_ERROR
        answer.set_exception(RpcError(code, as_text(error.get("message")), error.get("data")))
