"""Counts calls in moving windows: in Redis for all workers, and in memory for this one."""

import math
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from limits import RateLimitItem, aio, parse, storage, strategies

from routerapp.gateway.guards.shared import SharedCounts

if TYPE_CHECKING:
    from redis.asyncio import Redis

# An exact window remembers each call. Past this many, two counters estimate it.
_MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class Limit:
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


class Windows:
    def __init__(self, shared: SharedCounts) -> None:
        self._shared = shared
        self._on_redis: aio.storage.RedisStorage | None = None

    async def wait(self, limit: Limit, count: bool) -> int:
        """The seconds until the limit allows a call, or 0 if it does now. With `count`, such a call is counted."""
        wait = await self._shared.attempt(lambda redis: self._wait_together(redis, limit, count))
        if wait is None:
            wait = self._wait_alone(limit, count)
        elif not wait:
            self._wait_alone(limit, count)  # so that this worker does not start from zero if Redis goes
        return wait

    def _wait_alone(self, limit: Limit, count: bool) -> int:
        kind = strategies.MovingWindowRateLimiter if limit.is_exact else strategies.SlidingWindowCounterRateLimiter
        limiter = kind(self._in_memory)
        if (limiter.hit if count else limiter.test)(limit.item, limit.holder, limit.identity):
            return 0
        return _seconds_until(limiter.get_window_stats(limit.item, limit.holder, limit.identity).reset_time)

    async def _wait_together(self, redis: "Redis", limit: Limit, count: bool) -> int:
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
