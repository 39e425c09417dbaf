"""`tasks/get`, `tasks/update` and `tasks/cancel`. Each carries on the call that made the task, and may end its row."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from routerapp.catalog.decision import decide
from routerapp.catalog.rules import Effect
from routerapp.catalog.tools import Tool
from routerapp.core import mcp_tasks, wire
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_object, storable, text_param
from routerapp.gateway.calls import sending
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.calls.pipeline import Destination, Pipeline
from routerapp.gateway.calls.recording import Row
from routerapp.gateway.calls.tasks import LASTING, as_issued, expiry, in_flight_until
from routerapp.gateway.sessions.sessions import Exchange
from routerapp.store import tasks
from routerapp.store.tasks import StoredTask
from routerapp.store.thread import StoreThread

# Sends a request about a task to its call's server.
Request = Callable[[Call, str, Json], Awaitable[Json]]

_NOT_FOUND = "No task of this caller has that ID. Tasks expire."
_UNCONFIRMED = "The caller cancelled its task, and the server has not said that it stopped."


@dataclass(frozen=True)
class _Followed:
    task: StoredTask
    call: Call
    row: Row


class Tasks:
    def __init__(self, pipeline: Pipeline, thread: StoreThread, request: Request) -> None:
        self._pipeline, self._recorder = pipeline, pipeline.recorder
        self._thread = thread
        self._request = request

    async def answer(self, exchange: Exchange) -> Json:
        mcp_tasks.require_declared(exchange.client.capabilities)
        followed = await self._find(exchange)
        try:
            if exchange.method == mcp_tasks.CANCEL:
                return await self._cancel(followed)
            if followed.call.decision.is_hidden:
                raise RpcError(INVALID_PARAMS, "This caller may no longer use the tool that made this task.")
            if exchange.method == mcp_tasks.GET:
                return await self._get(followed)
            await self._update(followed, exchange.params.get("inputResponses", {}))
        except CallError as error:
            return error.answer(exchange.method)
        return {}

    async def _find(self, exchange: Exchange) -> _Followed:
        tenant, handle = exchange.tenant.snapshot, storable(text_param(exchange.params, "taskId")[:100])
        if (task := await self._thread.run(tasks.find, tenant.id, exchange.principal.id, handle)) is None:
            raise RpcError(INVALID_PARAMS, _NOT_FOUND)
        call = _carried_on(exchange, task)
        return _Followed(task, call, Row.reopened(call, task.audit_row, task.call.began_at, task.call.secrets))

    async def _get(self, followed: _Followed) -> Json:
        task, results = followed.task, []

        async def fetch(call: Call) -> Json:
            state = await self._request(call, mcp_tasks.GET, {"taskId": task.call.upstream_id})
            results.append(wire.sized_like(state, as_object(state.pop("result", None))))
            return state

        try:
            state = await self._pipeline.carry_on(followed.call, Destination(fetch, is_paged=False))
        except CallError as error:
            if isinstance(error.own_answer, RpcError) and error.own_answer.code == INVALID_PARAMS:
                await self._end(followed, CallError(CallStatus.UNKNOWN, "The server no longer knows its task."))
            raise
        if (expires_at := expiry(state, task.call.began_at)) > task.expires_at:
            await self._thread.run(tasks.extend, task.handle, expires_at)
        state = as_issued(state, task.handle) | {"resultType": "complete"}
        match state.get("status"):
            case "completed":
                handle = partial(sending.with_links_exposed, result=results[0])
                result = await self._pipeline.carry_on(followed.call, Destination(handle, counts_in_flight=False))
                await self._end(followed, result)
                return wire.sized_like(results[0], state | {"result": result})
            case "failed":
                await self._end(followed, sending.refusal_by_server(mcp_tasks.error_of(state)))
            case "cancelled":
                await self._end(followed, CallError(CallStatus.CANCELLED, ""))
            case _:
                await self._keep_in_flight(followed)
        return wire.sized_like(results[0], state)

    async def _keep_in_flight(self, followed: _Followed) -> None:
        """Only once half its time is used, so that most polls write nothing."""
        task, account = followed.task, followed.call.account
        if (until := in_flight_until(account)) - task.in_flight_until > account.spec.call_timeout / 2:
            await self._thread.run(tasks.keep_in_flight, task.handle, until)

    async def _update(self, followed: _Followed, answers: object) -> None:
        """An answer lets the call go further, as another round of it would."""
        if denial := followed.call.decision.explain(Effect.DENY):
            reason = "A rule that is newer than this task may deny its call. Cancel the task, and call the tool again."
            raise RpcError(INVALID_PARAMS, f"{reason} {denial}")
        await self._send(followed, mcp_tasks.UPDATE, inputResponses=answers)

    async def _cancel(self, followed: _Followed) -> Json:
        """A client need not poll after it cancels, so the gateway asks once what has become of the task."""
        await self._send(followed, mcp_tasks.CANCEL)
        with suppress(CallError):
            await self._get(followed)
        if followed.row.entry.status == CallStatus.RUNNING:
            await self._end(followed, CallError(CallStatus.UNKNOWN, _UNCONFIRMED))
        return {}

    async def _send(self, followed: _Followed, method: str, **more: object) -> None:
        params = wire.sized_like(followed.call.params, {"taskId": followed.task.call.upstream_id, **more})
        destination = Destination(lambda call: self._request(call, method, params), is_paged=False)
        await self._pipeline.carry_on(followed.call, destination)

    async def _end(self, followed: _Followed, outcome: Json | CallError) -> None:
        """A task's end may be fetched many times, and on several workers at once."""
        followed.row.conclude(outcome)
        before = await self._thread.run(tasks.settle, followed.task.handle, followed.row.entry.status)
        if before is not None:
            self._recorder.store(followed.row, is_counted=bool(before))


def _carried_on(exchange: Exchange, task: StoredTask) -> Call:
    """Under the settings of now. A rule that depends on the arguments applies, unless it spared this call."""
    names = {server_id: name for name, server_id in exchange.tenant.snapshot.server_ids.items()}
    catalog, name = exchange.catalog.compiled.catalog, task.call.tool
    if (server := catalog.server(names.get(task.call.server_id, ""))) is None:
        raise RpcError(INVALID_PARAMS, "This task's server is disabled or removed, or is no longer this caller's.")
    tool = server.all_tools.get(name) or Tool(server.name, name, {})
    decision = decide(catalog.scope, server, tool)
    applying = (
        rule
        for rule in decision.undecided
        if rule.effect in LASTING and not rule.watch and rule.name not in task.call.spared_by
    )
    decision = replace(decision, rules=(*decision.rules, *applying), undecided=())
    return Call.of(exchange, server=server.name, name=name)._replace(tool=tool, decision=decision)
