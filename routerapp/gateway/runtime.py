"""Builds the parts of one worker, gives each what it uses, and stops them in order. No part imports this module."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import ClassVar

from django.conf import settings

from routerapp.catalog.views.read_result import READ_RESULT
from routerapp.catalog.views.run_code import RUN_CODE
from routerapp.core.limits import CANCEL_SECONDS, DRAIN_SECONDS
from routerapp.core.tasks import Background
from routerapp.core.wire import Json
from routerapp.gateway import metrics
from routerapp.gateway.bus import Bus
from routerapp.gateway.calls.audit import AuditLog
from routerapp.gateway.calls.call import Call
from routerapp.gateway.calls.checks import Freshness
from routerapp.gateway.calls.parking import Parking
from routerapp.gateway.calls.pipeline import Destination, Pipeline
from routerapp.gateway.calls.recording import Recorder
from routerapp.gateway.calls.sending import send, send_about_task
from routerapp.gateway.calls.tasks import TaskHandles
from routerapp.gateway.forwarding.pool import ForwardingPool
from routerapp.gateway.guards.approvals import Approvals
from routerapp.gateway.guards.in_flight import InFlight
from routerapp.gateway.guards.labels import Labels
from routerapp.gateway.guards.rates import Rates
from routerapp.gateway.guards.shared import SharedCounts
from routerapp.gateway.guards.webhook import Announcer
from routerapp.gateway.methods.dispatch import Dispatcher
from routerapp.gateway.methods.listen import Listener
from routerapp.gateway.methods.prompts import Prompts
from routerapp.gateway.methods.resources import Resources
from routerapp.gateway.methods.routing import Router
from routerapp.gateway.methods.tasks import Tasks
from routerapp.gateway.methods.tools import Tools
from routerapp.gateway.record.keeper import Keeper
from routerapp.gateway.results.paging import LargeResults
from routerapp.gateway.scripts.interpreter import Interpreter
from routerapp.gateway.scripts.script import Script
from routerapp.gateway.sessions.questions import Questions
from routerapp.gateway.sessions.sessions import Sessions, Work
from routerapp.gateway.sessions.streams import Streams
from routerapp.gateway.tenants import directory
from routerapp.gateway.tenants.listings import Listings
from routerapp.gateway.tenants.live import Affected, LiveTenant
from routerapp.gateway.tracing import Tracer
from routerapp.store import approvals, labels, results, roster, tasks
from routerapp.store.credentials import auth_for
from routerapp.store.specs import this_host
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.upstream.pool.pool import Pool

_SWEEP_SECONDS = 60


class Gateway:
    # The one that serves this process's HTTP endpoint.
    serving: ClassVar["Gateway | None"] = None

    def __init__(self, has_peers: bool = False) -> None:
        self.loop = asyncio.get_running_loop()
        self.stopping = False
        self._draining: asyncio.Task[None] | None = None
        self._drained_by = 0.0
        self._running: set[Work] = set()
        self.background = Background()
        self.reader = StoreThread("reader")
        self.writer = StoreThread("writer")
        # For stored results and whole tenants, which may be megabytes, so that nothing else queues behind them.
        self._bulk = StoreThread("results")
        self._labels = StoreThread("labels", is_urgent=True)
        self.audit = AuditLog(self.background)
        self.keeper = Keeper(self.background)
        self.usage = metrics.Usage(self.writer)
        self.bus = Bus(self.background, self.audit.worker)
        self.directory = directory.Directory(self.reader, self._bulk, self._tenant_changed)
        self.listings: Listings = Listings(
            self.directory,
            self.writer,
            self.background,
            lambda account: self.pool.listing(account),
            lambda account, uri: self.streams.resource_updated(account, uri),
        )
        self.pool: Pool = (
            ForwardingPool(this_host(), self.listings, auth_for, self.directory, self.bus, self.writer, self.background)
            if has_peers
            else Pool(this_host(), self.listings, auth_for)
        )
        self.streams: Streams = Streams(
            self.pool, self.directory, self.listings, self.bus, self.writer, self.background
        )
        questions = Questions(self.bus)
        self.sessions = Sessions(
            self.bus, questions, self.writer, self.background, self._running, self.streams.close_session
        )

        self._counts = SharedCounts(self.background)
        self._announcer = Announcer(self.writer)
        recorder = Recorder(self.audit)
        self._parking = Parking(self.bus, self.background, recorder.refuse)
        self._interpreter = Interpreter()
        large_results = LargeResults(self._bulk)
        pipeline = Pipeline(
            freshness=Freshness(self.directory),
            parking=self._parking,
            recorder=recorder,
            labels=Labels(self._labels),
            rates=Rates(self._counts),
            in_flight=InFlight(self._counts, self.background, self.writer),
            approvals=Approvals(self.background, self.writer, self._announcer),
            large_results=large_results,
            task_handles=TaskHandles(self.writer),
            upstream=Destination(partial(send, self.pool, self.listings)),
            own_tools={
                # If a script held a place in flight, its own calls might get none.
                RUN_CODE.name: Destination(self._run_script, counts_in_flight=False),
                READ_RESULT.name: Destination(large_results.read, is_paged=False),
            },
        )
        self._tools = Tools(pipeline, self.listings, self.usage)
        self._tracer = Tracer.from_environment()
        router = Router(pipeline, self.listings)
        self.dispatcher = Dispatcher(
            self._running,
            self.sessions,
            questions,
            self._tools,
            Prompts(router, self.listings, self.pool),
            Resources(router, self.listings, self.streams),
            Listener(router, self.streams, self.pool),
            Tasks(pipeline, self.writer, partial(send_about_task, self.pool)),
            self._tracer,
        )

        self.background.repeat(directory.POLL_SECONDS, self.directory.poll)
        self.background.repeat(metrics.FLUSH_SECONDS, self.usage.flush)
        self.background.repeat(1, self._check)
        self.background.repeat(1, self.streams.close_unrefreshed)
        self.background.repeat(_SWEEP_SECONDS, self._sweep)

    @classmethod
    def for_serving(cls) -> "Gateway":
        """Started on first use, because a bare `daphne` sends no lifespan events."""
        if cls.serving is None:
            cls.serving = gateway = cls(has_peers=bool(settings.TOOLCRIB_REDIS_URL))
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

    def begin_stopping(self) -> "asyncio.Task[None]":
        """Take no new request, end the standing streams, and answer every request in flight within the time."""
        self.stopping = True
        self.streams.close_all()
        self._draining = self._draining or self.background.start(self._drain())
        return self._draining

    async def stop(self) -> None:
        await self.begin_stopping()
        await self._parking.close()
        await self._interpreter.close()
        if isinstance(self.pool, ForwardingPool):
            await self.pool.hand_over(self._drained_by)
        await self.pool.close()
        # Before the threads and connections that the periodic jobs use are closed.
        await self.background.stop_repeating()
        await self._announcer.settle()
        await self._counts.close()
        await self.listings.settle()
        with suppress(DatabaseAwayError):
            await self.audit.close()
            await self.usage.flush()
        await self.keeper.close()
        await self.background.cancel()
        await self.directory.close()
        await asyncio.gather(self.reader.close(), self.writer.close(), self._labels.close(), self._bulk.close())
        if self._tracer:
            await asyncio.to_thread(self._tracer.close)

    async def _run_script(self, call: Call) -> Json:
        return await Script(call, self._interpreter, self._tools.call_tool).run()

    async def _drain(self) -> None:
        self._drained_by = time.monotonic() + DRAIN_SECONDS
        await self._wait_for_work(DRAIN_SECONDS)
        for work in self._running:
            work.cancel("The gateway stopped before this request finished. It may have had some effect.")
        await self._wait_for_work(CANCEL_SECONDS)

    async def _wait_for_work(self, seconds: float) -> None:
        if tasks := [work.task for work in self._running if work.task]:
            await asyncio.wait(tasks, timeout=seconds)

    def _tenant_changed(self, tenant: LiveTenant, affected: Affected) -> None:
        snapshot = tenant.snapshot
        revisions = {} if tenant.removed else {spec.id: spec.revision for spec in snapshot.specs.values()}
        self.pool.retain(snapshot.slug, revisions, tenant.has_principal, tenant.is_current)
        self.streams.tenant_changed(tenant, affected)
        self._cancel_unauthorised()
        if not tenant.removed and not self.stopping:
            self.listings.start(tenant)

    async def _sweep(self) -> None:
        await self._bulk.run(approvals.sweep)
        await self._bulk.run(results.sweep)
        await self._bulk.run(labels.sweep)
        await self._bulk.run(roster.sweep)
        await self._bulk.run(tasks.sweep)

    async def _check(self) -> None:
        self.set_gauges()
        await self.streams.check()
        self._cancel_unauthorised()

    def _cancel_unauthorised(self) -> None:
        self._parking.drop_unauthorised()
        for work in self._running:
            if work.tenant.current(work.principal) is None:
                work.cancel(f"The request was cancelled, because its {work.principal.kind} is no longer valid.")
