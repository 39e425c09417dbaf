"""Labels: what a key or an app has read, for the rules that judge its later calls."""

from functools import partial

from routerapp.catalog.rules import ANNOTATED_LABELS, Effect
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INTERNAL_ERROR
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_list, as_object
from routerapp.gateway.calls.call import Call, CallError, Handler
from routerapp.gateway.calls.screen import Screen
from routerapp.store import labels
from routerapp.store.thread import DatabaseAwayError, StoreThread

_TRUST_ANNOTATIONS = "io.modelcontextprotocol/trust-annotations"


class Labels:
    def __init__(self, thread: StoreThread) -> None:
        self._thread = thread

    async def carry(self, call: Call, call_next: Handler) -> Json:
        tenant = call.tenant.snapshot
        try:
            seen = await self._thread.run(labels.carry, tenant.id, call.principal.id, tenant.settings["label_minutes"])
        except DatabaseAwayError:
            reason = "The call was not made, because the gateway cannot read its caller's labels. Try again shortly."
            raise CallError(CallStatus.FAILED, reason) from None
        if call.trail.is_audited:
            call.trail.entry.seen = seen
        return await call_next(call._replace(seen=seen))

    async def leave(self, call: Call, call_next: Handler) -> Json:
        """They are stored before the caller has the result, so that its next call meets them on any worker."""
        by_rules = {rule.label for rule in call.decision.rules_to(Effect.LABEL)}
        screen = Screen(call.caller, partial(self._store_early, call, by_rules))
        try:
            result = await screen.around(call_next(call._replace(caller=screen) if by_rules else call))
        except CallError:
            if call.trail.may_have_run:  # an error can quote what the server read
                await self._store(call, by_rules)
            raise
        await self._store(call, by_rules | await call.tenant.work(_annotated, result, on=result))
        return result

    async def _store_early(self, call: Call, names: set[str], message: Json) -> Json:
        """Progress, a log line or a question can quote what the server read, and the call may never end."""
        try:
            if not call.trail.entry.left:
                await self._store(call, names)
        except CallError:
            raise RpcError(INTERNAL_ERROR, "The gateway cannot store the label that this leaves.") from None
        return message

    async def _store(self, call: Call, names: set[str]) -> None:
        if not names:
            return
        try:
            await self._thread.run(labels.leave, call.principal.id, names, call.trail.entry)
        except DatabaseAwayError:
            reason = (
                "The call ran, but its result is withheld, because the gateway cannot store the label that it leaves."
            )
            raise CallError(CallStatus.FAILED, reason) from None
        call.trail.entry.left = tuple(sorted(names))


def _annotated(result: Json) -> set[str]:
    """What the server itself says of the result, or of any of its parts."""
    parts = [result, *as_list(result.get("content")), *as_list(result.get("contents"))]
    claims = (as_object(as_object(as_object(part).get("_meta")).get(_TRUST_ANNOTATIONS)) for part in parts)
    return {name for claim in claims for name in ANNOTATED_LABELS if claim.get(name) is True}
