"""An upstream's questions to a handshake-era client: asked on the call's stream, answered through any worker."""

import asyncio
import secrets

from mcp_types.jsonrpc import INTERNAL_ERROR

from routerapp.core.errors import RpcError
from routerapp.core.wire import Json, as_object, as_text
from routerapp.gateway import jsonrpc
from routerapp.gateway.bus import Bus
from routerapp.gateway.sessions.client import Client
from routerapp.gateway.sessions.exchange import Exchange


class Questions:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._open: dict[tuple[str, jsonrpc.RequestId | None], asyncio.Future[Json]] = {}
        bus.on("answer", self._answered)

    async def ask(self, exchange: Exchange, method: str, params: Json) -> Json:
        if exchange.outlet is None:
            raise RpcError(INTERNAL_ERROR, "The client has gone.")
        question_id = secrets.token_hex(8)
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._open[exchange.client.session, question_id] = answer
        exchange.questions.add(question_id)
        try:
            exchange.outlet(jsonrpc.request(question_id, method, params))
            return await answer
        except asyncio.CancelledError:
            exchange.withdraw(question_id)
            raise
        finally:
            exchange.questions.discard(question_id)
            del self._open[exchange.client.session, question_id]

    async def answer(self, client: Client, response: Json) -> None:
        await self._bus.publish("answer", session=client.session, response=response)

    def _answered(self, session: str, response: Json) -> None:
        answer = self._open.get((session, jsonrpc.id_of(response)))
        if answer is None or answer.done():
            return
        if "result" in response:
            answer.set_result(as_object(response["result"]))
            return
        error = as_object(response["error"])
        code = error["code"] if isinstance(error.get("code"), int) else INTERNAL_ERROR
        answer.set_exception(RpcError(code, as_text(error.get("message")), error.get("data")))
