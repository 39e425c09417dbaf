"""The cap on a tenant's calls in flight. In Redis a slot is a lease, so a killed worker's slots come free.

A task takes a place too. Tasks are counted in the database, since any worker may end one.
"""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from routerapp.core import mcp_tasks
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import Background
from routerapp.core.text import counted
from routerapp.core.wire import Json
from routerapp.gateway.calls.call import Call, CallError, Handler
from routerapp.gateway.guards.shared import SharedCounts
from routerapp.store import tasks
from routerapp.store.thread import DatabaseAwayError, StoreThread

_LEASE_SECONDS = 8
_RENEWAL_SECONDS = 2
_NO_CAP = 2**31

# Takes the lease's length, the cap, and the slots to add or renew. The clock is Redis's, since workers' may differ.
_LEASE = """
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
for i = 3, #ARGV do redis.call('ZADD', KEYS[1], now + ARGV[1], ARGV[i]) end
return redis.call('EXPIRE', KEYS[1], ARGV[1])
"""


class InFlight:
    def __init__(self, shared: SharedCounts, background: Background, writer: StoreThread) -> None:
        self._shared = shared
        # Tasks are stored on this thread, so a call that has just become one is never missed.
        self._writer = writer
        self._held: defaultdict[int, set[str]] = defaultdict(set)
        background.repeat(_RENEWAL_SECONDS, self._renew)

    async def limit(self, call: Call, call_next: Handler) -> Json:
        tenant_id = call.tenant.snapshot.id
        cap = call.tenant.snapshot.settings["max_in_flight"] or _NO_CAP  # it may have been removed since the call began
        room = cap - await self._count_tasks(call)
        if len(self._held[tenant_id]) < room:
            slot = secrets.token_hex(8)
            self._held[tenant_id].add(slot)
            try:
                if await self._lease(tenant_id, room, [slot]) != 0:
                    return await call_next(call)
            finally:
                await asyncio.shield(self._release(tenant_id, [slot]))
        reason = f"This tenant's limit of {counted(cap, 'call')} in flight is reached, so the call was not made."
        raise CallError(CallStatus.RATE_LIMITED, f"{reason} Try again in 1 second, or once another call has ended.")

    async def _count_tasks(self, call: Call) -> int:
        """They never keep out a request about a task, which is how one ends."""
        if call.method not in mcp_tasks.METHODS and call.catalog.compiled.has_tasks:
            with suppress(DatabaseAwayError):
                return await self._writer.run(tasks.count_in_flight, call.tenant.snapshot.id)
        return 0

    async def _lease(self, tenant_id: int, cap: int, slots: Collection[str]) -> int | None:
        key = self._key(tenant_id)
        return await self._shared.attempt(lambda redis: redis.eval(_LEASE, 1, key, _LEASE_SECONDS, cap, *slots))

    async def _release(self, tenant_id: int, slots: Collection[str]) -> None:
        self._held[tenant_id].difference_update(slots)
        await self._shared.attempt(lambda redis: redis.zrem(self._key(tenant_id), *slots))

    async def _renew(self) -> None:
        """This also tells a Redis that has been away or emptied of the calls that it missed."""
        for tenant_id, held in list(self._held.items()):
            if slots := set(held):
                await self._lease(tenant_id, _NO_CAP, slots)
                # A release may have overtaken the renewal.
                if ended := slots - held:
                    await self._release(tenant_id, ended)

    def _key(self, tenant_id: int) -> str:
        return f"{self._shared.prefix}:in-flight:{tenant_id}"
