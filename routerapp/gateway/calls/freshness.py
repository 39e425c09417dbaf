"""No call runs on settings that an outage may have let go out of date, such as a key that was revoked during it."""

from routerapp.core.statuses import CallStatus
from routerapp.gateway.calls.call import Call, CallError
from routerapp.store.thread import DatabaseAwayError


async def require_fresh_settings(call: Call) -> None:
    exchange = call.exchange
    directory, tenant = exchange.gateway.directory, exchange.tenant
    if not directory.is_stale:
        return
    revision = tenant.snapshot.revision
    try:
        await directory.poll()
    except DatabaseAwayError:
        reason = "the gateway cannot reach its database or write its audit log"
    else:
        if tenant.snapshot.revision == revision and not tenant.removed:
            return
        reason = "this tenant's settings have just changed"
    raise CallError(CallStatus.FAILED, f"The call was not made, because {reason}. Try again shortly.")
