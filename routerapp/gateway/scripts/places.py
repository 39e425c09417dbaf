"""How many scripts one worker runs at once, and each tenant's share of them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

AT_ONCE, _OF_A_TENANT = 32, 4
# For tenants that are running none.
_RESERVE = 8


class Places:
    def __init__(self) -> None:
        self._taken = Counter[int]()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def take(self, tenant_id: int) -> AsyncIterator[None]:
        while not self._has_room(tenant_id):
            await self._freed.wait()
        self._taken[tenant_id] += 1
        try:
            yield
        finally:
            self._taken -= Counter([tenant_id])
            self._freed.set()  # wakes those who are waiting now
            self._freed.clear()

    def _has_room(self, tenant_id: int) -> bool:
        own = self._taken[tenant_id]
        return own < _OF_A_TENANT and self._taken.total() < AT_ONCE - (_RESERVE if own else 0)
