"""Rate limits for a key and for its tenant."""

import math
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from limits import RateLimitItem, aio, parse, storage, strategies

from routerapp.core.statuses import CallStatus
from routerapp.core.text import counted
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.guards.shared import SharedCounts

if TYPE_CHECKING:
    from redis.asyncio import Redis

# An exact window remembers each call. Past this many, two counters estimate it.
_MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class _Limit:
    holder: str
    identity: str
    rate: str

    @property
    def item(self) -> RateLimitItem:
        return _parse(self.rate)

    @property
    def is_exact(self) -> bool:
        return self.item.amount <= _MOST_REMEMBERED


_parse = lru_cache(maxsize=1024)(parse)


class Rates:
    def __init__(self, shared: SharedCounts) -> None:
        self._shared = shared
        self._on_redis: aio.storage.RedisStorage | None = None

    async def admit(self, call: Call) -> None:
        """A call that one limit refuses does not count against the other."""
        principal, tenant = call.exchange.principal, call.exchange.tenant.snapshot
        both = (_Limit("key", principal.id, principal.rate_limit), _Limit("tenant", str(tenant.id), tenant.rate_limit))
        limits = [limit for limit in both if limit.rate]
        for limit in limits[1:]:
            await self._check(limit, count=False)
        for limit in limits:
            await self._check(limit, count=True)

    async def _check(self, limit: _Limit, count: bool) -> None:
        wait = await self._shared.attempt(lambda redis: self._wait_together(redis, limit, count))
        if wait is None:
            wait = self._wait_alone(limit, count)
        elif not wait:
            self._wait_alone(limit, count)  # so that this worker does not start from zero if Redis goes
        if wait:
            reason = f"This {limit.holder}'s rate limit of {limit.rate} is reached, so the call was not made."
            raise CallError(CallStatus.RATE_LIMITED, f"{reason} Try again in {counted(wait, 'second')}.")

    def _wait_alone(self, limit: _Limit, count: bool) -> int:
        kind = strategies.MovingWindowRateLimiter if limit.is_exact else strategies.SlidingWindowCounterRateLimiter
        limiter = kind(self._in_memory)
        if (limiter.hit if count else limiter.test)(limit.item, limit.holder, limit.identity):
            return 0
        return _seconds_until(limiter.get_window_stats(limit.item, limit.holder, limit.identity).reset_time)

    async def _wait_together(self, redis: "Redis", limit: _Limit, count: bool) -> int:
        self._on_redis = self._on_redis or aio.storage.RedisStorage(
            "async+redis://",
            implementation="redispy",
            key_prefix=self._shared.prefix,
            connection_pool=redis.connection_pool,  # type: ignore[arg-type]
        )
        kinds = aio.strategies
        kind = kinds.MovingWindowRateLimiter if limit.is_exact else kinds.SlidingWindowCounterRateLimiter
        limiter = kind(self._on_redis)
        if await (limiter.hit if count else limiter.test)(limit.item, limit.holder, limit.identity):
            return 0
        return _seconds_until((await limiter.get_window_stats(limit.item, limit.holder, limit.identity)).reset_time)

    @cached_property
    def _in_memory(self) -> storage.MemoryStorage:
        return storage.MemoryStorage()


def _seconds_until(moment: float) -> int:
    return max(1, math.ceil(moment - time.time()))
