"""A call that its server turns into a task: the caller gets an ID of ours, which works for nobody else."""

import logging
import time

from routerapp.catalog.rules import Effect
from routerapp.core import mcp_tasks
from routerapp.core.errors import ToolcribError
from routerapp.core.masking.audit import secrets_in
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json
from routerapp.gateway.calls.call import Call, CallError, Handler
from routerapp.store import tasks
from routerapp.store.tasks import TaskCall
from routerapp.store.thread import StoreThread
from routerapp.upstream.spec import AccountSpec

logger = logging.getLogger(__name__)

# The effects that still matter once a call has become a task.
LASTING = (Effect.DENY, Effect.REDACT, Effect.LABEL)

# A server counts a task's time from a little after its call began.
_GRACE_SECONDS = 60


class TaskHandles:
    def __init__(self, thread: StoreThread) -> None:
        self._thread = thread

    async def issue(self, call: Call, call_next: Handler) -> Json:
        account, rules = call.account, call.catalog.compiled.catalog.scope.rules
        result = await call_next(call)
        if not mcp_tasks.is_task(result):
            return result
        entry = call.trail.entry
        matched = {*entry.rules, *entry.watched}
        made = TaskCall(
            server_id=account.spec.id,
            tool=call.name,
            upstream_id=result["taskId"],
            began_at=entry.time,
            spared_by=[rule.name for rule in rules if rule.effect in LASTING and rule.name not in matched],
            secrets=secrets_in(call.arguments),
        )
        owners = call.principal.id, account.principal_id
        times = expiry(result, time.time()), in_flight_until(account)
        try:
            handle = await self._thread.run(tasks.keep, entry, *owners, made, *times)
        except ToolcribError as error:
            logger.warning("A task could not be stored. %s", error)
            reason = "The server has started this call as a task, which the gateway could not store and cannot follow."
            raise CallError(CallStatus.UNKNOWN, reason) from None
        # A result reaches the caller only by `tasks/get`, which takes it through the stages.
        return as_issued({name: value for name, value in result.items() if name != "result"}, handle)


def as_issued(state: Json, handle: str) -> Json:
    return state | {"taskId": handle, "ttlMs": mcp_tasks.lifetime_ms(state)}


def expiry(state: Json, created_at: float) -> float:
    return created_at + mcp_tasks.lifetime_ms(state) / 1000 + _GRACE_SECONDS


def in_flight_until(account: AccountSpec) -> float:
    """A task that nobody polls keeps its place only as long as a call could, or it would shut its tenant out."""
    return time.time() + account.spec.call_timeout
