"""The parts of one worker, started together on one event loop and stopped in order."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import ClassVar

from routerapp.core.limits import DRAIN_SECONDS
from routerapp.core.tasks import Background
from routerapp.gateway import metrics
from routerapp.gateway.bus import Bus
from routerapp.gateway.calls.audit import AuditLog, start_retention
from routerapp.gateway.calls.parking import Parking
from routerapp.gateway.guards import Guards
from routerapp.gateway.sessions.exchange import Exchange
from routerapp.gateway.sessions.questions import Questions
from routerapp.gateway.sessions.sessions import Sessions
from routerapp.gateway.sessions.streams import Streams
from routerapp.gateway.tenants import directory
from routerapp.gateway.tenants.directory import LiveTenant
from routerapp.gateway.tenants.listings import Listings
from routerapp.store.credentials import auth_for
from routerapp.store.specs import this_host
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.upstream.pool.pool import Pool


class Gateway:
    # The one that serves this process's HTTP endpoint.
    serving: ClassVar["Gateway | None"] = None

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.stopping = False
        self.exchanges: set[Exchange] = set()
        self.background = Background()
        self.reader = StoreThread("reader")
        self.writer = StoreThread("writer")
        self.audit = AuditLog(self.background)
        self.usage = metrics.Usage(self.writer)
        self.bus = Bus(self.background)
        self.directory = directory.Directory(self.reader, self._tenant_changed)
        self.listings = Listings(
            self.directory,
            self.writer,
            self.background,
            lambda account: self.pool.listing(account),
            lambda account, uri: self.streams.resource_updated(account, uri),
        )
        self.pool = Pool(this_host(), self.listings, auth_for)
        self.sessions = Sessions(self)
        self.streams = Streams(self)
        self.questions = Questions(self.bus)
        self.parking = Parking(self)
        self.guards = Guards(self)
        self.background.repeat(directory.POLL_SECONDS, self.directory.poll)
        self.background.repeat(metrics.FLUSH_SECONDS, self.usage.flush)
        self.background.repeat(1, self._tend)
        start_retention(self.background, self.writer)

    @classmethod
    def for_serving(cls) -> "Gateway":
        """Started on first use, because a bare `daphne` sends no lifespan events."""
        if cls.serving is None:
            cls.serving = cls()
        return cls.serving

    @classmethod
    @asynccontextmanager
    async def running(cls) -> AsyncIterator["Gateway"]:
        gateway = cls()
        try:
            yield gateway
        finally:
            await gateway.stop()

    def begin_stopping(self) -> None:
        """Take no new request, and end the streams that would never end by themselves."""
        self.stopping = True
        self.streams.close_all()

    async def stop(self, drain_seconds: float = DRAIN_SECONDS) -> None:
        self.begin_stopping()
        await self._wait_for_exchanges(drain_seconds)
        for exchange in self.exchanges:
            exchange.cancel("The gateway stopped before this request finished. It may have had some effect.")
        await self._wait_for_exchanges(5)
        await self.parking.close()
        await self.pool.close()
        await self.background.stop_repeating()  # before the threads and connections that the chores use are closed
        await self.guards.close()
        await self.listings.settle()
        with suppress(DatabaseAwayError):
            await self.audit.close()
            await self.usage.flush()
        await self.background.cancel()
        await asyncio.gather(self.reader.close(), self.writer.close())

    async def _wait_for_exchanges(self, seconds: float) -> None:
        if tasks := [exchange.task for exchange in self.exchanges if exchange.task]:
            await asyncio.wait(tasks, timeout=seconds)

    def _tenant_changed(self, tenant: LiveTenant) -> None:
        snapshot = tenant.snapshot
        revisions = {} if tenant.removed else {spec.id: spec.revision for spec in snapshot.specs.values()}
        self.pool.retain(snapshot.slug, revisions, tenant.principal_ids)
        self.streams.tenant_changed(tenant)
        self._cancel_unauthorised()
        if not tenant.removed and not self.stopping:
            self.listings.start(tenant)

    async def _tend(self) -> None:
        metrics.read_gauges(self)
        self.streams.tend()
        self._cancel_unauthorised()

    def _cancel_unauthorised(self) -> None:
        self.parking.drop_unauthorised()
        for exchange in self.exchanges:
            if exchange.tenant.current(exchange.principal) is None:
                exchange.cancel("The request was cancelled, because its key is no longer valid.")
