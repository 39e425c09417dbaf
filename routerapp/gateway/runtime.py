"""Builds the parts of one worker, gives each what it uses, and stops them in order. No part imports this module."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import ClassVar

from routerapp.core.limits import CANCEL_SECONDS, DRAIN_SECONDS
from routerapp.core.tasks import Background
from routerapp.gateway import metrics
from routerapp.gateway.bus import Bus
from routerapp.gateway.calls.audit import AuditLog, start_retention
from routerapp.gateway.calls.invoke import Invoker
from routerapp.gateway.calls.parking import Parking
from routerapp.gateway.guards import Guard
from routerapp.gateway.guards.approvals import Approvals
from routerapp.gateway.guards.in_flight import InFlight
from routerapp.gateway.guards.rates import Rates
from routerapp.gateway.guards.shared import SharedCounts
from routerapp.gateway.guards.webhook import Announcer
from routerapp.gateway.methods.dispatch import Dispatcher
from routerapp.gateway.methods.listen import Listener
from routerapp.gateway.methods.prompts import Prompts
from routerapp.gateway.methods.resources import Resources
from routerapp.gateway.methods.routing import Router
from routerapp.gateway.methods.tools import Tools
from routerapp.gateway.results.paging import LargeResults
from routerapp.gateway.scripts.interpreter import Interpreter
from routerapp.gateway.sessions.questions import Questions
from routerapp.gateway.sessions.sessions import Sessions, Work
from routerapp.gateway.sessions.streams import Streams
from routerapp.gateway.tenants import directory
from routerapp.gateway.tenants.listings import Listings
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.gateway.tracing import Tracer
from routerapp.store import approvals, results
from routerapp.store.credentials import auth_for
from routerapp.store.specs import this_host
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.upstream.pool.pool import Pool

_SWEEP_SECONDS = 60


class Gateway:
    # The one that serves this process's HTTP endpoint.
    serving: ClassVar["Gateway | None"] = None

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.stopping = False
        self._draining: asyncio.Task[None] | None = None
        self._running: set[Work] = set()
        self.background = Background()
        self.reader = StoreThread("reader")
        self.writer = StoreThread("writer")
        # For stored results, which may be megabytes, so that nothing else queues behind them.
        self._bulk = StoreThread("results")
        self.audit = AuditLog(self.background)
        self.usage = metrics.Usage(self.writer)
        self.bus = Bus(self.background)
        self.directory = directory.Directory(self.reader, self._tenant_changed)
        self.listings: Listings = Listings(
            self.directory,
            self.writer,
            self.background,
            lambda account: self.pool.listing(account),
            lambda account, uri: self.streams.resource_updated(account, uri),
        )
        self.pool: Pool = Pool(this_host(), self.listings, auth_for)
        self.streams: Streams = Streams(
            self.pool, self.directory, self.listings, self.bus, self.writer, self.background
        )
        questions = Questions(self.bus)
        self.sessions = Sessions(
            self.bus, questions, self.writer, self.background, self._running, self.streams.close_session
        )

        self._counts = SharedCounts(self.background)
        self._announcer = Announcer(self.background, self.writer)
        guards: list[Guard] = [
            Rates(self._counts),
            InFlight(self._counts, self.background),
            # Last, so that nobody is asked about a call which would be refused anyway.
            Approvals(self.background, self.writer, self._announcer),
        ]
        self._parking = Parking(self.bus, self.background)
        large_results = LargeResults(self._bulk)
        invoker = Invoker(self.directory, guards, self.audit, self.usage, self.pool, self._parking, large_results)
        self._interpreter = Interpreter()
        self._tracer = Tracer.from_environment()
        router = Router(invoker, self.listings)
        self.dispatcher = Dispatcher(
            self._running,
            self.sessions,
            questions,
            Tools(invoker, self.listings, self.usage, self._interpreter),
            Prompts(router, invoker, self.listings, self.pool),
            Resources(router, invoker, self.listings, self.streams),
            Listener(router, invoker, self.streams, self.pool),
            self._tracer,
        )

        self.background.repeat(directory.POLL_SECONDS, self.directory.poll)
        self.background.repeat(metrics.FLUSH_SECONDS, self.usage.flush)
        self.background.repeat(1, self._check)
        self.background.repeat(1, self.streams.close_unrefreshed)
        self.background.repeat(_SWEEP_SECONDS, self._sweep)
        start_retention(self.background, self.writer)

    @classmethod
    def for_serving(cls) -> "Gateway":
        """Started on first use, because a bare `daphne` sends no lifespan events."""
        if cls.serving is None:
            cls.serving = gateway = cls()
            gateway.background.repeat(1, gateway._announcer.announce_due)
            gateway.background.repeat(1, partial(metrics.log_changes, gateway.writer))
        return cls.serving

    @classmethod
    @asynccontextmanager
    async def running(cls) -> AsyncIterator["Gateway"]:
        gateway = cls()
        try:
            yield gateway
        finally:
            await gateway.stop()

    def set_gauges(self) -> None:
        metrics.set_gauges(
            redis_is_away=self.bus.is_away,
            requests=len(self._running),
            streams=len(self.streams),
            connections=self.pool.open_connections,
            children=self.pool.children,
        )

    def begin_stopping(self, drain_seconds: float = DRAIN_SECONDS) -> "asyncio.Task[None]":
        """Take no new request, end the standing streams, and answer every request in flight within the time."""
        self.stopping = True
        self.streams.close_all()
        self._draining = self._draining or self.background.start(self._drain(drain_seconds))
        return self._draining

    async def stop(self, drain_seconds: float = DRAIN_SECONDS) -> None:
        await self.begin_stopping(drain_seconds)
        await self._parking.close()
        await self._interpreter.close()
        await self.pool.close()
        # Before the threads and connections that the periodic jobs use are closed.
        await self.background.stop_repeating()
        await self._announcer.settle()
        await self._counts.close()
        await self._bulk.close()
        await self.listings.settle()
        with suppress(DatabaseAwayError):
            await self.audit.close()
            await self.usage.flush()
        await self.background.cancel()
        await asyncio.gather(self.reader.close(), self.writer.close())
        if self._tracer:
            await asyncio.to_thread(self._tracer.close)

    async def _drain(self, seconds: float) -> None:
        await self._wait_for_work(seconds)
        for work in self._running:
            work.cancel("The gateway stopped before this request finished. It may have had some effect.")
        await self._wait_for_work(CANCEL_SECONDS)

    async def _wait_for_work(self, seconds: float) -> None:
        if tasks := [work.task for work in self._running if work.task]:
            await asyncio.wait(tasks, timeout=seconds)

    def _tenant_changed(self, tenant: LiveTenant) -> None:
        snapshot = tenant.snapshot
        revisions = {} if tenant.removed else {spec.id: spec.revision for spec in snapshot.specs.values()}
        self.pool.retain(snapshot.slug, revisions, tenant.holders, tenant.is_current)
        self.streams.tenant_changed(tenant)
        self._cancel_unauthorised()
        if not tenant.removed and not self.stopping:
            self.listings.start(tenant)

    async def _sweep(self) -> None:
        await self._bulk.run(approvals.sweep)
        await self._bulk.run(results.sweep)

    async def _check(self) -> None:
        self.set_gauges()
        await self.streams.check()
        self._cancel_unauthorised()

    def _cancel_unauthorised(self) -> None:
        self._parking.drop_unauthorised()
        for work in self._running:
            if work.tenant.current(work.principal) is None:
                work.cancel(f"The request was cancelled, because its {work.principal.kind} is no longer valid.")
