"""Keeps stored catalogs current: lists new and edited servers, and stores what the pool learns."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.core.errors import ToolcribError
from routerapp.gateway.tenants.tenant import LiveTenant
from routerapp.store.states import record_failure, record_listing
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import Era, ServerSpec, Transport

if TYPE_CHECKING:
    from routerapp.gateway.runtime import Gateway

logger = logging.getLogger(__name__)

_GRACE_SECONDS = 5
_RETRY_SECONDS = 15


@dataclass(frozen=True)
class _Attempt:
    revision: str
    began: float
    task: "asyncio.Task[None]"


class Listings:
    """The pool's observer."""

    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._attempts: dict[int, _Attempt] = {}
        self._reports: dict[int, asyncio.Task[None]] = {}
        self._next_retry: dict[int, float] = {}

    def start(self, tenant: LiveTenant) -> None:
        """Begin to list the servers that have no listing for their present settings."""
        for spec in tenant.unlisted.values():
            self._attempt(spec, _RETRY_SECONDS)

    def start_all(self, tenant: LiveTenant) -> None:
        """Begin to list every server, whatever is stored."""
        for spec in tenant.snapshot.specs.values():
            self._attempt(spec, _RETRY_SECONDS)

    def retry_unavailable(self, tenant: LiveTenant) -> None:
        """A model avoids a server that its catalog calls unavailable, so no call may come to find that it is back."""
        now = time.monotonic()
        for spec in tenant.unavailable:
            if now >= self._next_retry.get(spec.id, now):
                self._next_retry[spec.id] = now + _RETRY_SECONDS
                self._attempt(spec, 0)

    async def await_new(self, tenant: LiveTenant) -> None:
        """Give the servers that nothing is known about a few seconds, counted once and side by side."""
        self.retry_unavailable(tenant)
        if not tenant.unlisted:
            return
        self.start(tenant)
        new = [entry.name for entry in tenant.offer.entries if entry.status == ServerStatus.UNKNOWN]
        attempts = [self._attempts[tenant.unlisted[name].id] for name in new if name in tenant.unlisted]
        deadline = max((attempt.began + _GRACE_SECONDS for attempt in attempts), default=0)
        if (patience := deadline - time.monotonic()) > 0:
            await asyncio.wait([attempt.task for attempt in attempts], timeout=patience)

    async def await_server(self, spec: ServerSpec) -> None:
        """For a call that names this server, and so can wait as long as connecting may take."""
        await asyncio.wait([self._attempt(spec, 0).task])

    async def settle(self) -> None:
        if self._reports:
            await asyncio.wait(self._reports.values())

    def listed(self, spec: ServerSpec, listing: Listing, era: Era, transport: Transport) -> None:
        self._report(spec, partial(record_listing, spec, listing, era, transport))

    def failed(self, spec: ServerSpec, error: UpstreamError) -> None:
        logger.warning("Server %s/%s: %s", spec.tenant, spec.name, error)
        self._next_retry[spec.id] = time.monotonic() + _RETRY_SECONDS
        self._report(spec, partial(record_failure, spec, error))

    def resource_updated(self, spec: ServerSpec, owner: str, uri: str) -> None:
        self._gateway.streams.resource_updated(spec, owner, uri)

    def _attempt(self, spec: ServerSpec, retry_after: float) -> _Attempt:
        last = self._attempts.get(spec.id)
        now = time.monotonic()
        if not last or last.revision != spec.revision or (last.task.done() and now - last.began >= retry_after):
            last = self._attempts[spec.id] = _Attempt(
                spec.revision, now, self._gateway.background.start(self._list(spec))
            )
        return last

    async def _list(self, spec: ServerSpec) -> None:
        with suppress(ToolcribError):  # the pool reports it through `failed`
            await self._gateway.pool.listing(spec)
        if report := self._reports.get(spec.id):
            await asyncio.wait([report])

    def _report(self, spec: ServerSpec, record: Callable[[], None]) -> None:
        self._reports[spec.id] = self._gateway.background.start(self._store(spec, record))

    async def _store(self, spec: ServerSpec, record: Callable[[], None]) -> None:
        await self._gateway.writer.run(record)
        await self._gateway.directory.reload(spec.tenant)
