"""The tenants that this worker has loaded. Their revisions in the database are the truth, polled twice a second."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from weakref import WeakValueDictionary

from routerapp.catalog.listing import Listing
from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.core.tasks import Tasks
from routerapp.gateway.tenants.live import Affected, LiveTenant
from routerapp.store.apps import find_app, is_access_token
from routerapp.store.roster import Revisions, load_changes, revisions_of
from routerapp.store.snapshots import Principal, key_exists, oauth_is_on, unread_listings
from routerapp.store.suspension import is_of_suspended_person
from routerapp.store.thread import SLOW_SECONDS, DatabaseAwayError, StoreThread

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
_LOOK_UP_SECONDS = 12
# More than one, so that an edit does not wait for another tenant's large listings. Few, so that a call which must load
# its own tenant does not queue behind all the others after a rule for all tenants has changed.
_LOADS_AT_ONCE = 4


class Directory:
    def __init__(
        self, reader: StoreThread, loader: StoreThread, on_change: Callable[[LiveTenant, Affected], None]
    ) -> None:
        self._reader = reader
        # For a tenant's first load, which may take seconds, so that the poll does not wait for it.
        self._loader = loader
        self._on_change = on_change
        self._tenants: dict[str, LiveTenant] = {}
        # Unknown keys are looked up one at a time, so that a flood of them cannot queue ahead of the poll.
        self._looking_up = asyncio.Lock()
        self._tasks = Tasks()
        self._refreshing: WeakValueDictionary[str, asyncio.Task[None]] = WeakValueDictionary()

    def loaded(self, slug: str) -> LiveTenant | None:
        return self._tenants.get(slug)

    async def authenticate(self, slug: str, secret: str) -> tuple[LiveTenant, Principal] | None:
        digest = _digest_of(secret)
        if not self._knows(slug, digest):
            await self._look_up(slug, digest, is_access_token(secret))
        elif self._tenants[slug].is_stale and not self.database_is_away:
            # Tools are listed through an outage, and each call checks again.
            with suppress(DatabaseAwayError, TimeoutError):
                async with asyncio.timeout(SLOW_SECONDS):
                    await self.refresh(self._tenants[slug])
        tenant = self._tenants.get(slug)
        return (tenant, principal) if tenant and (principal := tenant.principals.with_secret(digest)) else None

    async def is_suspended(self, slug: str, secret: str) -> bool:
        """Whether a key or token that was refused will work again once its person logs in."""
        digest = _digest_of(secret)
        if self.database_is_away or not (is_access_token(secret) or self._knows(slug, digest)):
            return False
        async with self._turn_to_look_up():
            return await self._reader.run(is_of_suspended_person, slug, digest)

    async def has_oauth(self, slug: str) -> bool:
        """For a caller that has not been let in, so it loads no tenant."""
        if tenant := self._tenants.get(slug):
            return bool(tenant.snapshot.settings["oauth"])
        if self.database_is_away:
            raise DatabaseAwayError("The database is unavailable.")
        async with self._turn_to_look_up():
            return await self._reader.run(oauth_is_on, slug)

    @property
    def database_is_away(self) -> bool:
        return bool(self._reader.failure) or self._reader.is_held_up

    async def poll(self) -> None:
        """With no tenant loaded it still connects, which is how the end of an outage is noticed."""
        await self.catch_up(*self._tenants)

    async def refresh(self, tenant: LiveTenant) -> None:
        """For requests that find a tenant stale. They share one load, or a flood of them would hold up every tenant."""
        slug, arrived = tenant.snapshot.slug, time.monotonic()
        # A load that was under way may have begun too long ago.
        while self._tenants.get(slug) is tenant and tenant.was_stale_at(arrived):
            shared = self._refreshing.get(slug)
            if shared is None or shared.done():
                shared = self._refreshing[slug] = self._tasks.start(self.catch_up(slug))
            await asyncio.shield(shared)

    async def close(self) -> None:
        await self._tasks.cancel()

    async def catch_up(self, *slugs: str) -> None:
        """Load what has changed in these tenants, and nothing else."""
        asked_at = time.monotonic()
        revisions = await self._reader.run(revisions_of, slugs)
        turns, behind = asyncio.Semaphore(_LOADS_AT_ONCE), []
        for tenant in filter(None, map(self._tenants.get, slugs)):
            latest = revisions.get(tenant.snapshot.slug, Revisions())
            if tenant.revisions == latest:
                tenant.confirm(asked_at)
            else:
                behind.append(self._catch_up(tenant, latest, turns))
        await asyncio.gather(*behind)

    async def _catch_up(self, tenant: LiveTenant, latest: Revisions, turns: asyncio.Semaphore) -> None:
        slug = tenant.snapshot.slug
        try:
            async with turns:
                await (self.load if tenant.revisions.settings == latest.settings else self.reload)(slug)
        except DatabaseAwayError:
            raise
        except ToolcribError as error:
            # The edit that cannot be read may have revoked a key.
            logger.error("Tenant %s cannot be loaded: %s", slug, error)
            self._remove(slug)

    async def reload(self, slug: str) -> LiveTenant | None:
        """For a tenant that is not loaded, or whose settings have changed."""
        texts = await self._reader.run(unread_listings, slug)
        # The snapshot finds these in memory, so the thread that all tenants share does not parse them.
        _kept_in_memory = await wire.fairly(slug, texts, partial(_parse_listings, texts))
        return await self._apply_changes(slug)

    async def load(self, slug: str, app_pks: Collection[int] = ()) -> LiveTenant | None:
        """Takes in what has changed, and these apps' new tokens."""
        return await (self._apply_changes(slug, app_pks) if slug in self._tenants else self.reload(slug))

    async def _apply_changes(self, slug: str, app_pks: Collection[int] = ()) -> LiveTenant | None:
        known = self._tenants.get(slug)
        if (tenant := known or await self._loader.run(_first_load, slug)) is None:
            return None
        asked_at = time.monotonic()
        # One thread reads all changes, so they arrive here in the order in which they were read.
        changes = await self._reader.run(load_changes, slug, tenant.revisions, app_pks)
        if self._tenants.get(slug) is not known:  # it has been dropped or loaded meanwhile
            return await self._apply_changes(slug, app_pks)
        if changes is None or (changes.snapshot or tenant.snapshot).id != tenant.snapshot.id:
            self._remove(slug)
            return None if changes is None else await self._apply_changes(slug, app_pks)  # another has its slug
        affected = tenant.update(*changes)
        tenant.confirm(asked_at)
        self._tenants[slug] = tenant
        if known:
            self._on_change(tenant, affected)
        return tenant

    async def _look_up(self, slug: str, digest: str, of_app: bool) -> None:
        async with self._turn_to_look_up():
            if self._knows(slug, digest):
                return
            if of_app and (app_pk := await self._reader.run(find_app, slug, digest)):
                await self.load(slug, [app_pk])
            elif not of_app and await self._reader.run(key_exists, slug, digest):
                await self.load(slug)

    @asynccontextmanager
    async def _turn_to_look_up(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_LOOK_UP_SECONDS), self._looking_up:
                yield
        except TimeoutError:
            raise DatabaseAwayError("The database did not answer in time.") from None

    def _knows(self, slug: str, digest: str) -> bool:
        return slug in self._tenants and self._tenants[slug].principals.knows(digest)

    def _remove(self, slug: str) -> None:
        if tenant := self._tenants.pop(slug, None):
            tenant.removed = True
            self._on_change(tenant, None)


def _first_load(slug: str) -> LiveTenant | None:
    changes = load_changes(slug, Revisions())
    return LiveTenant(changes.snapshot, changes.roster) if changes and changes.snapshot else None


def _digest_of(secret: str) -> str:
    """As a key's row stores it."""
    return hashlib.sha256(secret.encode("utf-8", "surrogatepass")).hexdigest()


def _parse_listings(texts: Mapping[str, str]) -> list[Listing]:
    return [Listing(**wire.decode_stored(text)).interned(digest) for digest, text in texts.items()]
