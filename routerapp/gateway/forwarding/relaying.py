"""One forwarded request on its line: the server's progress, logs and questions on the way, and then its outcome."""

import asyncio
import itertools
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from routerapp.core import wire
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.protocol import INTERNAL_ERROR
from routerapp.core.wire import Json
from routerapp.gateway.forwarding.lines import Line, LineEndedError
from routerapp.upstream import errors
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.parties import Caller


async def forward(line: Line, order: Json, caller: Caller | None) -> Json:
    """At the caller's worker. Closing the line cancels the request."""
    described = {"capabilities": caller.capabilities, "log_level": caller.log_level} if caller else None
    await line.send({"order": order, "caller": described})
    questions: dict[int, asyncio.Task[None]] = {}
    try:
        while True:
            match await line.receive():
                case {"notify": method, "params": params} if caller:
                    caller.notify(method, params)
                case {"ask": method, "params": params, "number": number} if caller:
                    questions[number] = asyncio.create_task(_ask(line, caller, number, method, params))
                case {"withdraw": number} if number in questions:
                    questions.pop(number).cancel()
                case {"result": result, "size": size}:
                    return wire.sized(result, size)
                case {"error": error}:
                    raise _error_from(error)
    finally:
        for asking in questions.values():
            asking.cancel()


async def _ask(line: Line, caller: Caller, number: int, method: str, params: Json) -> None:
    try:
        await line.send({"number": number, "result": await caller.ask(method, params)})
    except RpcError as error:
        await line.send({"number": number, "error": error.as_json()})
    except Exception:  # the server must not be left waiting
        await line.send({"number": number, "error": {"code": INTERNAL_ERROR, "message": "The client did not answer."}})
        raise


class RemoteCaller:
    """At the holder, it stands for the caller at the other end of the line."""

    def __init__(self, line: Line, described: Json) -> None:
        self.capabilities: Json = described.get("capabilities", {})
        self.log_level: str | None = described.get("log_level")
        self._line = line
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[Json]] = {}

    def notify(self, method: str, params: Json) -> None:
        self._line.offer({"notify": method, "params": params})

    async def ask(self, method: str, params: Json) -> Json:
        number = next(self._numbers)
        self._answers[number] = asyncio.get_running_loop().create_future()
        try:
            await self._line.send({"ask": method, "params": params, "number": number})
            return await self._answers[number]
        finally:
            del self._answers[number]
            self._line.offer({"withdraw": number})

    async def serve(self, work: Coroutine[Any, Any, Json]) -> None:
        """Sends the work's outcome. The work is cancelled if the line ends first."""
        working = asyncio.create_task(work)
        listening = asyncio.create_task(self._take_answers())
        try:
            await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
            working.cancel()
        await asyncio.wait([working])
        if working.cancelled():
            return
        try:
            result = working.result()
        except ToolcribError as error:
            await self._line.send({"error": _described(error)})
        else:
            size = await wire.fairly(self._line.tenant, result, lambda: wire.size_of(result))
            await self._line.send({"result": result, "size": size})

    async def _take_answers(self) -> None:
        with suppress(LineEndedError):
            while True:
                message = await self._line.receive()
                answer = self._answers.get(message["number"])
                if answer is None or answer.done():
                    continue
                if "error" in message:
                    answer.set_exception(RpcError(**message["error"]))
                else:
                    answer.set_result(message["result"])


def _described(error: ToolcribError) -> Json:
    if isinstance(error, RpcError):
        return error.as_json()
    failure = error if isinstance(error, UpstreamError) else UpstreamError(str(error))
    return {"kind": type(failure).__name__, "message": str(failure), "fields": vars(failure)}


def _error_from(described: Json) -> ToolcribError:
    """Of the same kind, which tells whether the call may have run."""
    if "code" in described:
        return RpcError(**described)
    kind: type[UpstreamError] = getattr(errors, described["kind"], UpstreamError)
    error = kind.__new__(kind, described["message"])
    vars(error).update(described["fields"])
    return error
