"""The tenants that this worker has loaded. Their revisions in the database are the truth, polled twice a second."""

import asyncio
import logging
import time
from collections.abc import Callable

from routerapp.core.errors import ToolcribError
from routerapp.gateway.tenants.tenant import LiveTenant
from routerapp.store.snapshots import Principal, digest_of, key_exists, load_tenant_at, revisions_of
from routerapp.store.thread import DatabaseAwayError, StoreThread

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
_TRUST_SECONDS = 2
_STRANGER_SECONDS = 12


class Directory:
    def __init__(self, reader: StoreThread, on_change: Callable[[LiveTenant], None]) -> None:
        self._reader = reader
        self._on_change = on_change
        self._tenants: dict[str, LiveTenant] = {}
        # Unknown keys take turns, so that a flood of them cannot queue ahead of the poll.
        self._stranger = asyncio.Lock()
        self._polled_at = time.monotonic()

    def loaded(self, slug: str) -> LiveTenant | None:
        return self._tenants.get(slug)

    async def authenticate(self, slug: str, secret: str) -> tuple[LiveTenant, Principal] | None:
        digest = digest_of(secret)
        if not self._knows(slug, digest):
            await self._look_up(slug, digest)
        tenant = self._tenants.get(slug)
        return (tenant, principal) if tenant and (principal := tenant.key_for(digest)) else None

    @property
    def is_stale(self) -> bool:
        """Whether polls have been failing or late, so that a key may have been revoked without our knowing."""
        return time.monotonic() - self._polled_at > _TRUST_SECONDS

    async def poll(self) -> None:
        began, slugs = time.monotonic(), list(self._tenants)
        revisions = await self._reader.run(revisions_of, slugs) if slugs else {}
        for slug in slugs:
            if (tenant := self._tenants.get(slug)) and tenant.snapshot.revision != revisions.get(slug):
                await self._reload_or_remove(slug)
        self._polled_at = max(self._polled_at, began)

    async def reload(self, slug: str) -> LiveTenant | None:
        # One thread does all the reading, so snapshots arrive here in the order in which they were taken.
        snapshot = await self._reader.run(load_tenant_at, slug)
        tenant = self._tenants.get(slug)
        if tenant and snapshot and tenant.snapshot.id == snapshot.id:
            tenant.update(snapshot)
            self._on_change(tenant)
            return tenant
        self._remove(slug)
        if snapshot:
            self._tenants[slug] = LiveTenant(snapshot)
        return self._tenants.get(slug)

    async def _look_up(self, slug: str, digest: str) -> None:
        try:
            async with asyncio.timeout(_STRANGER_SECONDS), self._stranger:
                if not self._knows(slug, digest) and await self._reader.run(key_exists, slug, digest):
                    await self.reload(slug)
        except TimeoutError:
            raise DatabaseAwayError("The database did not answer in time.") from None

    def _knows(self, slug: str, digest: str) -> bool:
        return slug in self._tenants and digest in self._tenants[slug].snapshot.keys

    async def _reload_or_remove(self, slug: str) -> None:
        try:
            await self.reload(slug)
        except DatabaseAwayError:
            raise
        except ToolcribError as error:
            # The edit that cannot be read may have revoked a key.
            logger.error("Tenant %s cannot be loaded: %s", slug, error)
            self._remove(slug)

    def _remove(self, slug: str) -> None:
        if tenant := self._tenants.pop(slug, None):
            tenant.removed = True
            self._on_change(tenant)
