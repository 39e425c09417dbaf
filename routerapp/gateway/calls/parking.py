"""Calls to a handshake-era server that stay open while a stateless client goes away to answer their questions."""

import asyncio
import itertools
import secrets
from collections.abc import Awaitable, Callable

from django.conf import settings

from routerapp.core.errors import RpcError
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import Background
from routerapp.core.wire import Json, as_object
from routerapp.gateway.bus import Bus
from routerapp.gateway.calls.call import Call, CallError, Handler, RoundState
from routerapp.gateway.calls.request_state import STATE_LIFETIME_SECONDS, StaleStateError, seal, unseal

Notify = Callable[[str, Json], None]
Refuse = Callable[[Call, CallError], Awaitable[Json]]


class ParkedCall:
    """The upstream's caller throughout, while each round belongs to a different request of the client's."""

    def __init__(self, call: Call, run: Handler) -> None:
        self.tenant, self.principal = call.tenant, call.principal
        self.capabilities = call.caller.capabilities
        self.log_level = call.caller.log_level
        self.in_round = False
        # Between rounds, ends the call when the client's `requestState` expires.
        self.expiry: asyncio.TimerHandle | None = None
        self._notify: Notify | None = None
        self._questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self._numbers = itertools.count(1)
        self._news = asyncio.Event()
        self.task = asyncio.create_task(self._run(call, run))
        self.task.add_done_callback(self._finished)

    def notify(self, method: str, params: Json) -> None:
        if self._notify:
            self._notify(method, params)

    async def ask(self, method: str, params: Json) -> Json:
        name, answer = f"q{next(self._numbers)}", asyncio.get_running_loop().create_future()
        self._questions[name] = ({"method": method, "params": params}, answer)
        self._news.set()
        try:
            result: Json = await answer
            return result
        finally:
            self._questions.pop(name, None)

    async def next_round(self, answers: object, notify: Notify) -> Json:
        """The call's result, or `input_required` as soon as it has an open question."""
        for name, answer in as_object(answers).items():
            if name in self._questions and isinstance(answer, dict):
                self._questions.pop(name)[1].set_result(answer)
        self._notify, self.in_round = notify, True
        try:
            while not self.task.done() and not self._questions:
                self._news.clear()
                await self._news.wait()
        except asyncio.CancelledError:
            self.task.cancel()
            raise
        finally:
            self._notify, self.in_round = None, False
        if self.task.done():
            return self.task.result()
        requests = {name: question for name, (question, _) in self._questions.items()}
        return {"resultType": "input_required", "inputRequests": requests}

    async def _run(self, call: Call, run: Handler) -> Json:
        return await run(call._replace(caller=self))

    def _finished(self, task: "asyncio.Task[Json]") -> None:
        self._news.set()
        if not task.cancelled():
            task.exception()  # the audit row has it, even if the client never comes back


_HEARTBEAT_SECONDS = 1
_SILENCE_SECONDS = 5


class Parking:
    def __init__(self, bus: Bus, background: Background, refuse: Refuse) -> None:
        self._bus = bus
        self._refuse = refuse
        self._background = background
        # Begins the name of each call that is parked here, so that one worker answers for it even once it is gone.
        self._prefix = secrets.token_hex(8)
        self._calls: dict[str, ParkedCall] = {}
        self._rounds_elsewhere: dict[str, asyncio.Queue[Json]] = {}
        bus.on("resume", self._asked_to_resume)
        bus.on("round", self._heard_of_round)
        bus.on("abandon", self._abandon)

    async def take_rounds(self, call: Call, call_next: Handler) -> Json:
        """The outermost stage, since a parked call has one audit row however many requests it takes."""
        if call.params.get("requestState") is not None:
            try:
                call = call._replace(state=await unseal(call))
                if call.state.parked:
                    return await self.resume(call, call.state.parked)
            except StaleStateError as error:
                return await self._refuse(call, CallError(CallStatus.INVALID, str(error), error))
        return await (self.start(call, call_next) if _may_have_to_park(call) else call_next(call))

    async def start(self, call: Call, run: Handler) -> Json:
        name = self._prefix + secrets.token_hex(8)
        self._calls[name] = ParkedCall(call, run)
        return await _with_state(await self._round(name, None, call.caller.notify), name, call)

    async def resume(self, call: Call, name: str) -> Json:
        meta = as_object(call.params.get("_meta"))

        def notify(method: str, params: Json) -> None:
            # The upstream still reports progress under the first round's token.
            if method != "notifications/progress":
                call.caller.notify(method, params)
            elif "progressToken" in meta:
                call.caller.notify(method, params | {"progressToken": meta["progressToken"]})

        is_elsewhere = settings.TOOLCRIB_REDIS_URL and not name.startswith(self._prefix)
        run_round = self._round_elsewhere if is_elsewhere else self._round
        return await _with_state(await run_round(name, call.params.get("inputResponses"), notify), name, call)

    def drop_unauthorised(self) -> None:
        for name in [name for name, call in self._calls.items() if call.tenant.current(call.principal) is None]:
            self._abandon(name)

    async def close(self) -> None:
        tasks = [call.task for call in self._calls.values()]
        for name in list(self._calls):
            self._abandon(name)
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _round(self, name: str, answers: object, notify: Notify) -> Json:
        if (call := self._calls.get(name)) is None or call.in_round:
            raise StaleStateError
        if call.expiry:
            call.expiry.cancel()
        try:
            return await call.next_round(answers, notify)
        finally:
            if call.task.done() or call.task.cancelling():
                self._calls.pop(name, None)
            else:
                call.expiry = asyncio.get_running_loop().call_later(STATE_LIFETIME_SECONDS, self._abandon, name)

    async def _round_elsewhere(self, name: str, answers: object, notify: Notify) -> Json:
        round_id = secrets.token_hex(12)
        events = self._rounds_elsewhere[round_id] = asyncio.Queue()
        try:
            await self._bus.publish("resume", name=name, round_id=round_id, answers=answers)
            while "result" not in (event := await asyncio.wait_for(events.get(), _SILENCE_SECONDS)):
                if "stale" in event:
                    raise StaleStateError
                if "error" in event:
                    raise RpcError(**event["error"])
                if "method" in event:
                    notify(event["method"], event["params"])
        except TimeoutError:
            raise StaleStateError from None
        except asyncio.CancelledError:
            self._background.start(self._bus.publish("abandon", name=name))
            raise
        finally:
            del self._rounds_elsewhere[round_id]
        result: Json = event["result"]
        return result

    def _asked_to_resume(self, name: str, round_id: str, answers: object) -> None:
        if name.startswith(self._prefix):
            self._background.start(self._relay_round(name, round_id, answers))

    async def _relay_round(self, name: str, round_id: str, answers: object) -> None:
        def tell(**event: object) -> None:
            self._background.start(self._bus.publish("round", round_id=round_id, event=event))

        running = asyncio.create_task(self._round(name, answers, lambda m, p: tell(method=m, params=p)))
        while not (await asyncio.wait([running], timeout=_HEARTBEAT_SECONDS))[0]:
            tell(alive=True)
        try:
            tell(result=running.result())
        except StaleStateError:
            tell(stale=True)
        except RpcError as error:
            tell(error=error.as_json())

    def _heard_of_round(self, round_id: str, event: Json) -> None:
        if events := self._rounds_elsewhere.get(round_id):
            events.put_nowait(event)

    def _abandon(self, name: str) -> None:
        if call := self._calls.pop(name, None):
            call.task.cancel()


def _may_have_to_park(call: Call) -> bool:
    if not (call.client.stateless and call.client.capabilities):
        return False
    account = call.catalog.accounts.get(call.server)
    return account is not None and account.spec.detected_era != "stateless"


async def _with_state(result: Json, name: str, call: Call) -> Json:
    if result.get("resultType") == "input_required" and "requestState" not in result:
        return result | {"requestState": await seal(call, RoundState(parked=name))}
    return result
