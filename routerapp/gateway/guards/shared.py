"""The Redis server on which workers count together. While it is away each counts alone, and no call waits for it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from django.conf import settings
from django.utils.crypto import salted_hmac

from routerapp.core.tasks import Background

if TYPE_CHECKING:
    from redis.asyncio import Redis

logger = logging.getLogger(__name__)

T = TypeVar("T")

_PATIENCE_SECONDS = 1
_PROBE_SECONDS = 1
_CONNECTIONS = 32


class SharedCounts:
    def __init__(self, background: Background) -> None:
        self._background = background
        self._usable = bool(settings.TOOLCRIB_REDIS_URL)
        self._used = False
        # Installations that share a Redis server do not share a secret key.
        self.prefix = "toolcrib:" + salted_hmac("toolcrib.limits", "prefix").hexdigest()[:16]

    async def attempt(self, work: "Callable[[Redis], Awaitable[T]]") -> T | None:
        """None if there is no Redis, or it is away."""
        if not self._usable:
            return None
        try:
            return await self._promptly(work)
        except Exception as error:  # whatever is wrong with Redis, calls go on
            if self._usable:
                self._usable = False
                logger.warning("Redis is away (%s), so each worker applies the limits alone.", type(error).__name__)
                self._background.start(self._await_return())
            return None

    async def close(self) -> None:
        if self._used:
            await self._redis.connection_pool.disconnect()

    @cached_property
    def _redis(self) -> "Redis":
        from redis.asyncio import BlockingConnectionPool, Redis  # an extra, which only a limit needs

        self._used = True
        pool = BlockingConnectionPool.from_url(settings.TOOLCRIB_REDIS_URL, max_connections=_CONNECTIONS)
        return Redis(connection_pool=pool)

    async def _promptly(self, work: "Callable[[Redis], Awaitable[T]]") -> T:
        working = work(self._redis)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return await working

    async def _await_return(self) -> None:
        while not self._usable:
            await asyncio.sleep(_PROBE_SECONDS)
            self._usable = await self._accepts_writes()
        logger.info("Redis is back, and the limits hold across workers again.")

    async def _accepts_writes(self) -> bool:
        """A full server or a replica still answers a ping."""
        try:
            await self._promptly(lambda redis: redis.connection_pool.disconnect(inuse_connections=False))
            return bool(await self._promptly(lambda redis: redis.set(f"{self.prefix}:probe", 1, ex=1)))
        except Exception:  # as above
            return False
