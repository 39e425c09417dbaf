"""The checks that may refuse a call before it is sent. `runtime.py` lists them in order.

Narrower keys and pins need no guard: a view never shows what they hide.
"""

from typing import Protocol

from routerapp.gateway.calls.call import Call
from routerapp.store.snapshots import Principal, TenantSnapshot


class Guard(Protocol):
    def is_on(self, tenant: TenantSnapshot, principal: Principal) -> bool:
        """Whether these settings use the guard. The answer is kept until either changes."""

    async def admit(self, call: Call) -> None:
        """Raise `CallError` to refuse the call. Add to `call.afterwards` whatever must be released when it ends."""
