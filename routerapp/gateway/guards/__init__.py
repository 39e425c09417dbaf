"""The guard rails that are steps of a call. Narrower keys and pins need none: a view never shows what they hide."""

from functools import cached_property
from typing import TYPE_CHECKING

from routerapp.gateway.guards.approvals import Approvals
from routerapp.gateway.guards.in_flight import InFlight
from routerapp.gateway.guards.shared import SharedCounts
from routerapp.gateway.guards.webhook import Announcer
from routerapp.gateway.results.paging import LargeResults
from routerapp.store import approvals, results
from routerapp.store.thread import StoreThread

if TYPE_CHECKING:
    from routerapp.gateway.guards.rates import Rates
    from routerapp.gateway.runtime import Gateway

_SWEEP_SECONDS = 60


class Guards:
    def __init__(self, gateway: "Gateway") -> None:
        self._shared = SharedCounts(gateway.background)
        self._announcer = Announcer(gateway.background, gateway.writer)
        # Megabytes pass through this thread, and nothing else should queue behind them.
        self._bulk = StoreThread("results")
        self.in_flight = InFlight(self._shared, gateway.background)
        self.approvals = Approvals(gateway.background, gateway.writer, self._announcer)
        self.large_results = LargeResults(self._bulk)
        gateway.background.repeat(_SWEEP_SECONDS, self._sweep)

    @cached_property
    def rates(self) -> "Rates":
        from routerapp.gateway.guards.rates import Rates  # its library is slow to import

        return Rates(self._shared)

    async def close(self) -> None:
        await self._announcer.settle()
        await self._shared.close()
        await self._bulk.close()

    async def _sweep(self) -> None:
        await self._bulk.run(approvals.sweep)
        await self._bulk.run(results.sweep)
