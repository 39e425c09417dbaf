"""Counts calls in moving windows: in Redis for all workers, and in memory for this one."""

import math
import time
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from limits import RateLimitItem, aio, parse, storage, strategies

from routerapp.gateway.guards.shared import SharedCounts

if TYPE_CHECKING:
    from redis.asyncio import Redis

# An exact window remembers each call. Past this many, two counters estimate it.
_MOST_REMEMBERED = 10_000

_parse = lru_cache(maxsize=1024)(parse)


class Windows:
    def __init__(self, shared: SharedCounts) -> None:
        self._shared = shared
        self._on_redis: aio.storage.RedisStorage | None = None

    async def wait(self, rate: str, key: tuple[str, str], spend: bool) -> int:
        """The seconds until the rate allows a call, or 0 if it does now. With `spend`, such a call is counted."""
        item = _parse(rate)
        wait = await self._shared.attempt(lambda redis: self._wait_together(redis, item, key, spend))
        if wait is None:
            wait = self._wait_alone(item, key, spend)
        elif not wait:
            self._wait_alone(item, key, spend)  # so that this worker does not start from zero if Redis goes
        return wait

    def _wait_alone(self, item: RateLimitItem, key: tuple[str, str], spend: bool) -> int:
        is_exact = item.amount <= _MOST_REMEMBERED
        kind = strategies.MovingWindowRateLimiter if is_exact else strategies.SlidingWindowCounterRateLimiter
        limiter = kind(self._in_memory)
        if (limiter.hit if spend else limiter.test)(item, *key):
            return 0
        return _seconds_until(limiter.get_window_stats(item, *key).reset_time)

    async def _wait_together(self, redis: "Redis", item: RateLimitItem, key: tuple[str, str], spend: bool) -> int:
        self._on_redis = self._on_redis or aio.storage.RedisStorage(
            "async+redis://",
            implementation="redispy",
            key_prefix=self._shared.prefix,
            connection_pool=redis.connection_pool,  # type: ignore[arg-type]
        )
        is_exact = item.amount <= _MOST_REMEMBERED
        kind = aio.strategies.MovingWindowRateLimiter if is_exact else aio.strategies.SlidingWindowCounterRateLimiter
        limiter = kind(self._on_redis)
        if await (limiter.hit if spend else limiter.test)(item, *key):
            return 0
        return _seconds_until((await limiter.get_window_stats(item, *key)).reset_time)

    @cached_property
    def _in_memory(self) -> storage.MemoryStorage:
        return storage.MemoryStorage()


def _seconds_until(moment: float) -> int:
    return max(1, math.ceil(moment - time.time()))
