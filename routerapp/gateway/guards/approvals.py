"""A held call runs only on a yes, and once for each: an admin's approval, or its own caller's confirmation."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace

from routerapp.catalog.rules import Effect
from routerapp.core.errors import ToolcribError
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import Background
from routerapp.core.wire import Json
from routerapp.gateway.calls import rounds
from routerapp.gateway.calls.call import Call, CallError, Handler, RoundState
from routerapp.gateway.calls.request_state import StaleStateError
from routerapp.gateway.guards.webhook import Announcer
from routerapp.store import approvals
from routerapp.store.approvals import NotFiledError, Request, State, Verdict
from routerapp.store.thread import DatabaseAwayError, StoreThread

_AWAITS_APPROVAL = (
    "This call has not run: it waits for a person's approval.{why} Give the user this link, where an admin can approve "
    "it:\n{url}\nOnce it is approved, repeat the call with exactly the same arguments."
)
_AWAITS_CONFIRMATION = (
    "This call has not run: it waits for the user's confirmation.{why} Give the user this link, where they can confirm "
    "it:\n{url}\nOnce it is confirmed, repeat the call with exactly the same arguments."
)
_DO_NOT_REPEAT = "Do not repeat it: tell the user."
_HOLDING = (Effect.APPROVE, Effect.CONFIRM)
_GIVE_BACK_PAUSES = (1, 2, 4, 8, 15, 30, 60, 120)


class Approvals:
    def __init__(self, background: Background, thread: StoreThread, announcer: Announcer) -> None:
        self._background = background
        self._thread = thread
        self._announcer = announcer

    def hold(self, call: Call, call_next: Handler) -> Awaitable[Json]:
        return self._hold(call, call_next) if call.decision.effect in _HOLDING else call_next(call)

    async def _hold(self, call: Call, call_next: Handler) -> Json:
        if not call.trail.is_audited:  # a completion or a subscription has nothing to show a person
            raise CallError(CallStatus.DENIED, f"This request is not allowed. {call.decision.explain(*_HOLDING)}")
        # In a task of its own, so that a call which is cancelled meanwhile still learns what it must give back.
        asking = self._background.start(self._ask(call))
        try:
            outcome = await asyncio.shield(asking)
            if isinstance(outcome, CallError):
                raise outcome
            return await call_next(call._replace(state=outcome))
        finally:
            await asyncio.shield(self._give_back_if_unrun(call, asking))

    async def _ask(self, call: Call) -> RoundState | CallError:
        """The call's state with the approval that it has used, or else why it may not run."""
        try:
            await call.tenant.work(approvals.check_size, call.arguments, on=call.params)
            request = _request_for(call)
            if call.state.approval:
                return await self._continue(call, request, call.state.approval)
            return await self._apply(call, request, await self._thread.run(approvals.use_or_file, request))
        except CallError as error:
            return error
        except NotFiledError as error:
            return CallError(CallStatus.DENIED, f"This call needs approval, which cannot be asked for: {error}")
        except ToolcribError:
            reason = "The call was not made, because the gateway cannot check its approval. Try again shortly."
            return CallError(CallStatus.FAILED, reason)

    async def _continue(self, call: Call, request: Request, approval_id: str) -> RoundState:
        """Each `requestState` names its round, so it works once."""
        if not await self._thread.run(approvals.use_again, request, approval_id, call.state.rounds):
            reason = f"This round of approval {approval_id} has already run."
            raise CallError(CallStatus.DENIED, reason, StaleStateError())
        _note(call, await self._thread.run(approvals.verdict_of, approval_id))
        return replace(call.state, rounds=call.state.rounds + 1)

    async def _apply(self, call: Call, request: Request, verdict: Verdict) -> RoundState:
        _note(call, verdict)
        if verdict.state == State.USED:
            return replace(call.state, approval=verdict.id, rounds=1)
        if verdict.state == State.DENIED:
            by_user = request.is_confirmation and verdict.decided_by == call.catalog.who.user
            refusal = "The user refused" if by_user else "An admin denied"
            raise CallError(CallStatus.DENIED, f"{refusal} this call (approval {verdict.id}). {_DO_NOT_REPEAT}")
        why = request.reason and f" {request.reason}"
        if request.is_confirmation:
            text = _AWAITS_CONFIRMATION.format(why=why, url=verdict.url)
            raise await rounds.link_needed(call, CallStatus.NEEDS_APPROVAL, text, verdict.url)
        if verdict.is_new:
            self._announcer.announce(verdict.id)
        raise CallError(CallStatus.NEEDS_APPROVAL, _AWAITS_APPROVAL.format(why=why, url=verdict.url))

    async def _give_back_if_unrun(self, call: Call, asking: "asyncio.Task[RoundState | CallError]") -> None:
        used = await asking
        if isinstance(used, RoundState) and used.approval and not call.trail.may_have_run:
            try:
                await self._thread.run(approvals.give_back, used.approval, used.rounds)
            except DatabaseAwayError:
                self._background.start(self._give_back_later(used.approval, used.rounds))

    async def _give_back_later(self, approval_id: str, rounds: int) -> None:
        for pause in _GIVE_BACK_PAUSES:
            await asyncio.sleep(pause)
            with suppress(DatabaseAwayError):
                return await self._thread.run(approvals.give_back, approval_id, rounds)
        return None


def _request_for(call: Call) -> Request:
    return Request(
        tenant_id=call.tenant.snapshot.id,
        principal=call.principal,
        client=call.client.name,
        server_id=call.account.spec.id,
        tool=call.name,
        arguments=call.arguments or {},
        method=call.method,
        is_confirmation=call.decision.effect_for(call.catalog.who) == Effect.CONFIRM,
        reason=call.decision.explain(*_HOLDING),
    )


def _note(call: Call, verdict: Verdict) -> None:
    call.trail.entry.approval = verdict.id
    call.trail.entry.decided_by = verdict.decided_by or None
