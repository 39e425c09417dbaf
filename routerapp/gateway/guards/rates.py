"""Rate limits for a principal and for its tenant."""

from typing import TYPE_CHECKING

from routerapp.core.statuses import CallStatus
from routerapp.core.text import counted
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.guards.shared import SharedCounts
from routerapp.store.snapshots import Principal, TenantSnapshot

if TYPE_CHECKING:
    from routerapp.gateway.guards.windows import Windows


class Rates:
    def __init__(self, shared: SharedCounts) -> None:
        self._shared = shared
        self._windows: Windows | None = None

    def is_on(self, tenant: TenantSnapshot, principal: Principal) -> bool:
        return bool(principal.rate_limit or tenant.settings["rate_limit"])

    async def admit(self, call: Call) -> None:
        """A call that one limit refuses does not count against the other."""
        from routerapp.gateway.guards.windows import Limit, Windows  # its library is slow to import

        self._windows = self._windows or Windows(self._shared)
        principal, tenant = call.principal, call.tenant.snapshot
        own = Limit(principal.kind, principal.id, principal.rate_limit)
        limits = [each for each in (own, Limit("tenant", str(tenant.id), tenant.settings["rate_limit"])) if each.rate]
        for count, checked in ((False, limits[1:]), (True, limits)):
            for limit in checked:
                if wait := await self._windows.wait(limit, count):
                    reason = f"This {limit.holder}'s rate limit of {limit.rate} is reached, so the call was not made."
                    raise CallError(CallStatus.RATE_LIMITED, f"{reason} Try again in {counted(wait, 'second')}.")
