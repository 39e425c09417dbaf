"""Polls a task for a caller that cannot take one, which then sees an ordinary call."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from routerapp.core import mcp_tasks, wire
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json, as_object
from routerapp.gateway.calls import rounds
from routerapp.gateway.calls.call import Call
from routerapp.upstream.errors import UpstreamError, UpstreamTimeoutError
from routerapp.upstream.parties import Caller

Request = Callable[[str, Json], Awaitable[Json]]

_USUAL_PAUSE_MS, _SHORTEST_PAUSE_MS, _LONGEST_PAUSE_MS = 1000, 50, 10_000
_CANCEL_SECONDS = 1


@dataclass(frozen=True)
class TakingTasks:
    """The same caller, with the extension declared for it."""

    caller: Caller

    @property
    def capabilities(self) -> Json:
        return mcp_tasks.declaring(self.caller.capabilities)

    @property
    def log_level(self) -> str | None:
        return self.caller.log_level

    def notify(self, method: str, params: Json) -> None:
        self.caller.notify(method, params)

    async def ask(self, method: str, params: Json) -> Json:
        return await self.caller.ask(method, params)


async def result_of(call: Call, task_id: str, request: Request) -> Json:
    """Within the server's call timeout. A task that is given up is cancelled."""
    task, seconds, state = {"taskId": task_id}, call.account.spec.call_timeout, None
    try:
        async with asyncio.timeout(seconds):
            state = await _last_state(call, task, request, seconds)
    except TimeoutError:
        raise UpstreamTimeoutError(f"Its task did not end within its call timeout of {seconds:g} s.") from None
    finally:
        if state is None:
            with suppress(ToolcribError, TimeoutError):
                await asyncio.wait_for(request(mcp_tasks.CANCEL, task), _CANCEL_SECONDS)
    if state["status"] == "failed":
        raise mcp_tasks.error_of(state)
    if state["status"] == "cancelled":
        raise UpstreamError("It cancelled the call's task.")
    return wire.sized_like(state, as_object(state.get("result")))


async def _last_state(call: Call, task: Json, request: Request, seconds: float) -> Json:
    answered: set[str] = set()
    while not mcp_tasks.has_ended(state := await request(mcp_tasks.GET, task)):
        # A question may still be listed after it is answered.
        questions = {name: each for name, each in as_object(state.get("inputRequests")).items() if name not in answered}
        if questions:
            answers = await rounds.ask_all(questions, call.caller, seconds)
            await request(mcp_tasks.UPDATE, task | {"inputResponses": answers})
            answered.update(answers)
        asked = state.get("pollIntervalMs")
        pause = asked if isinstance(asked, int | float) else _USUAL_PAUSE_MS
        await asyncio.sleep(max(_SHORTEST_PAUSE_MS, min(pause, _LONGEST_PAUSE_MS)) / 1000)
    return state
