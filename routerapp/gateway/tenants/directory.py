"""The tenants that this worker has loaded. Their revisions in the database are the truth, polled twice a second."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from functools import partial
from uuid import UUID

from routerapp.catalog.listing import Listing
from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.store.apps import find_app, is_access_token
from routerapp.store.snapshots import (
    Principal,
    key_exists,
    load_accounts,
    load_tenant_at,
    load_tokens,
    oauth_is_on,
    revisions_of,
    unread_listings,
)
from routerapp.store.thread import DatabaseAwayError, StoreThread

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
_TRUST_SECONDS = 2
_LOOK_UP_SECONDS = 12


class Directory:
    def __init__(self, reader: StoreThread, on_change: Callable[[LiveTenant], None]) -> None:
        self._reader = reader
        self._on_change = on_change
        self._tenants: dict[str, LiveTenant] = {}
        # Unknown keys are looked up one at a time, so that a flood of them cannot queue ahead of the poll.
        self._looking_up = asyncio.Lock()
        self._polled_at = time.monotonic()

    def loaded(self, slug: str) -> LiveTenant | None:
        return self._tenants.get(slug)

    async def authenticate(self, slug: str, secret: str) -> tuple[LiveTenant, Principal] | None:
        digest = hashlib.sha256(secret.encode("utf-8", "surrogatepass")).hexdigest()  # as a key's row stores it
        if not self._knows(slug, digest):
            await self._look_up(slug, digest, is_access_token(secret))
        tenant = self._tenants.get(slug)
        return (tenant, principal) if tenant and (principal := tenant.principal_for(digest)) else None

    async def has_oauth(self, slug: str) -> bool:
        """For a caller that has not been let in, so it loads no tenant."""
        if tenant := self._tenants.get(slug):
            return bool(tenant.snapshot.settings["oauth"])
        if self.is_stale:
            raise DatabaseAwayError("The database is unavailable.")
        async with self._turn_to_look_up():
            return await self._reader.run(oauth_is_on, slug)

    async def load_apps(self, slug: str, app_pks: Collection[int]) -> None:
        """Learn these apps' new tokens. Nothing else is loaded, unless the tenant has changed too."""
        revision, tokens = await self._reader.run(load_tokens, slug, app_pks)
        if (tenant := self._tenants.get(slug)) and tenant.snapshot.revision == revision:
            tenant.add_tokens(tokens)
        else:
            await self.reload(slug)

    @property
    def is_stale(self) -> bool:
        """Whether polls have been failing or late, so that a key may have been revoked without our knowing."""
        return time.monotonic() - self._polled_at > _TRUST_SECONDS

    async def poll(self) -> None:
        began = time.monotonic()
        await self.catch_up(*self._tenants)
        self._polled_at = max(self._polled_at, began)

    async def catch_up(self, *slugs: str) -> None:
        """Load what has changed in these tenants: all of a tenant after an edit, or else only some accounts."""
        revisions = await self._reader.run(revisions_of, slugs) if slugs else {}
        behind = [
            self._catch_up(tenant, revisions.get(slug, (None, 0))[0])
            for slug in slugs
            if (tenant := self._tenants.get(slug))
            and (tenant.snapshot.revision, tenant.accounts_revision) != revisions.get(slug)
        ]
        # Side by side, so that an edit does not wait for another tenant's large listings.
        await asyncio.gather(*behind)

    async def _catch_up(self, tenant: LiveTenant, revision: UUID | None) -> None:
        if tenant.snapshot.revision != revision:
            await self._reload_or_remove(tenant.snapshot.slug)
        else:
            tenant.update_accounts(await self._reader.run(load_accounts, tenant.snapshot.id, tenant.accounts_revision))
            self._on_change(tenant)

    async def reload(self, slug: str) -> LiveTenant | None:
        texts = await self._reader.run(unread_listings, slug)
        # The snapshot finds these in memory, so the thread that all tenants share does not parse them.
        held = await wire.fairly(slug, texts, partial(_parse_listings, texts))
        # One thread does all the reading, so snapshots arrive here in the order in which they were taken.
        snapshot = await self._reader.run(load_tenant_at, slug)
        held.clear()
        tenant = self._tenants.get(slug)
        if tenant and snapshot and tenant.snapshot.id == snapshot.id:
            tenant.update(snapshot)
            self._on_change(tenant)
            return tenant
        self._remove(slug)
        if snapshot:
            self._tenants[slug] = LiveTenant(snapshot)
        return self._tenants.get(slug)

    async def _look_up(self, slug: str, digest: str, of_app: bool) -> None:
        async with self._turn_to_look_up():
            if self._knows(slug, digest):
                return
            if of_app and (app_pk := await self._reader.run(find_app, slug, digest)):
                await self.load_apps(slug, [app_pk])
            elif not of_app and await self._reader.run(key_exists, slug, digest):
                await self.reload(slug)

    @asynccontextmanager
    async def _turn_to_look_up(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_LOOK_UP_SECONDS), self._looking_up:
                yield
        except TimeoutError:
            raise DatabaseAwayError("The database did not answer in time.") from None

    def _knows(self, slug: str, digest: str) -> bool:
        return slug in self._tenants and self._tenants[slug].knows(digest)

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


def _parse_listings(texts: Mapping[str, str]) -> list[Listing]:
    return [Listing(**wire.decode_stored(text)).interned(digest) for digest, text in texts.items()]
