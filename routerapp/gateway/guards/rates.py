"""Rate limits for a principal and for its tenant."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from routerapp.catalog.rules import Effect
from routerapp.core.statuses import CallStatus
from routerapp.core.text import counted
from routerapp.core.wire import Json
from routerapp.gateway.calls.call import Call, CallError, Handler
from routerapp.gateway.guards.shared import SharedCounts

if TYPE_CHECKING:
    from routerapp.gateway.guards.windows import Windows


class Limit(NamedTuple):
    # What is counted, and of which rate.
    key: tuple[str, str]
    rate: str
    # How a refusal names it, and what it adds.
    whose: str
    message: str = ""


class Rates:
    def __init__(self, shared: SharedCounts) -> None:
        self._shared = shared

    async def limit(self, call: Call, call_next: Handler) -> Json:
        """A call that one limit refuses does not count against the others."""
        limits = [limit for limit in _limits_of(call) if limit.rate]
        for limit in limits[1:]:
            await self._require_room(limit, spend=False)
        for limit in limits:
            await self._require_room(limit, spend=True)
        return await call_next(call)

    async def _require_room(self, limit: Limit, *, spend: bool) -> None:
        if wait := await self._windows.wait(limit.rate, limit.key, spend):
            reason = f"{limit.whose} rate limit of {limit.rate} is reached, so the call was not made."
            advice = f"Try again in {counted(wait, 'second')}. {limit.message}".strip()
            raise CallError(CallStatus.RATE_LIMITED, f"{reason} {advice}")

    @cached_property
    def _windows(self) -> "Windows":
        from routerapp.gateway.guards.windows import Windows  # its library is slow to import

        return Windows(self._shared)


def _limits_of(call: Call) -> Iterator[Limit]:
    principal, tenant = call.principal, call.tenant.snapshot
    yield Limit((principal.kind, principal.id), principal.rate_limit, f"This {principal.kind}'s")
    for rule in call.decision.rules_to(Effect.LIMIT):
        # A rule for all tenants counts a person's calls in all of them together.
        yield Limit((f"rule-{rule.id}", principal.caller_id), rule.rate, f"The rule {rule.name}'s", rule.message)
    yield Limit(("tenant", str(tenant.id)), tenant.settings["rate_limit"], "This tenant's")
