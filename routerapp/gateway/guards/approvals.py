"""Approval by a person: a matching call runs only on an admin's yes, and once for each."""

import asyncio
from contextlib import suppress
from functools import partial

from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import Background
from routerapp.gateway.calls.call import Call, CallError, StaleStateError
from routerapp.gateway.guards.webhook import Announcer
from routerapp.store import approvals
from routerapp.store.approvals import NotFiledError, Request, State, Verdict
from routerapp.store.snapshots import Principal, TenantSnapshot
from routerapp.store.thread import DatabaseAwayError, StoreThread

_GIVE_BACK_PAUSES = (1, 2, 4, 8, 15, 30, 60, 120)


class Approvals:
    def __init__(self, background: Background, thread: StoreThread, announcer: Announcer) -> None:
        self._background = background
        self._thread = thread
        self._announcer = announcer

    def is_on(self, tenant: TenantSnapshot, principal: Principal) -> bool:
        return any(entry.approval_tools for entry in tenant.entries)

    async def admit(self, call: Call) -> None:
        if not (call.tool and call.tool.needs_approval):
            return
        # In a task of its own, so that a call which is cancelled meanwhile still learns what it must give back.
        asking = self._background.start(self._ask(call))
        call.afterwards.append(partial(self._give_back_if_unrun, call, asking))
        if refusal := await asyncio.shield(asking):
            raise refusal

    async def _ask(self, call: Call) -> CallError | None:
        try:
            tenant_id, server_id = call.tenant.snapshot.id, call.account.spec.id
            await wire.fairly(call.tenant.snapshot.slug, call.arguments, partial(approvals.check_size, call.arguments))
            request = Request(tenant_id, call.principal, call.client.name, server_id, call.name, call.arguments)
            if call.state and call.state.approval:
                return await self._continue(call, request, call.state.approval, call.state.rounds)
            return self._apply(call, await self._thread.run(approvals.use_or_file, request))
        except CallError as error:
            return error
        except NotFiledError as error:
            return CallError(CallStatus.DENIED, f"This call needs approval, which cannot be asked for: {error}")
        except ToolcribError:
            reason = "The call was not made, because the gateway cannot check its approval. Try again shortly."
            return CallError(CallStatus.FAILED, reason)

    async def _continue(self, call: Call, request: Request, approval_id: str, rounds: int) -> CallError | None:
        """Each `requestState` names its round, so it works once."""
        if not await self._thread.run(approvals.use_again, request, approval_id, rounds):
            reason = f"This round of approval {approval_id} has already run."
            return CallError(CallStatus.DENIED, reason, StaleStateError())
        call.approval, call.rounds = approval_id, rounds + 1
        call.verdict = await self._thread.run(approvals.verdict_of, approval_id)
        return None

    def _apply(self, call: Call, verdict: Verdict) -> CallError | None:
        call.verdict = verdict
        if verdict.state == State.USED:
            call.approval, call.rounds = verdict.id, 1
            return None
        if verdict.state == State.DENIED:
            reason = f"An admin denied this call (approval {verdict.id}). Do not repeat it: tell the user."
            return CallError(CallStatus.DENIED, reason)
        if verdict.is_new:
            self._announcer.announce(verdict.id)
        return CallError(
            CallStatus.NEEDS_APPROVAL,
            f"This call has not run: it waits for a person's approval. Give the user this link, where an admin can "
            f"approve it:\n{verdict.url}\nOnce it is approved, repeat the call with exactly the same arguments.",
        )

    async def _give_back_if_unrun(self, call: Call, asking: "asyncio.Task[CallError | None]") -> None:
        await asyncio.wait([asking])
        if call.approval and not call.may_have_run:
            try:
                await self._thread.run(approvals.give_back, call.approval, call.rounds)
            except DatabaseAwayError:
                self._background.start(self._give_back_later(call.approval, call.rounds))

    async def _give_back_later(self, approval_id: str, rounds: int) -> None:
        for pause in _GIVE_BACK_PAUSES:
            await asyncio.sleep(pause)
            with suppress(DatabaseAwayError):
                return await self._thread.run(approvals.give_back, approval_id, rounds)
        return None
