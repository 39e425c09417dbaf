"""Seals, delivers and expires the logs' rows, on a thread that no call waits for."""

import asyncio
import logging
import time
from collections.abc import Callable

from django.conf import settings

from routerapp.core.errors import ToolcribError
from routerapp.core.tasks import Background
from routerapp.gateway.record.sink import deliver
from routerapp.store.chain.outbox import health
from routerapp.store.chain.retention import delete_expired, delete_usage
from routerapp.store.chain.sealing import seal_waiting
from routerapp.store.thread import StoreThread

logger = logging.getLogger(__name__)

_SEAL_SECONDS = 1
_EXPIRE_SECONDS = 5
_PATIENCE_AT_STOP_SECONDS = 1
# Longer than the longest sleep of a SQLite writer that waits for the lock, so that it gets its turn.
_PAUSE_SECONDS = 0.12
_DAY_SECONDS = 24 * 60 * 60
_GAUGE = "# HELP {0} {1}\n# TYPE {0} gauge\n{0} {2}\n"


class Keeper:
    def __init__(self, background: Background) -> None:
        self._thread = StoreThread("record")
        background.repeat(_SEAL_SECONDS, lambda: self._in_batches(seal_waiting))
        if settings.TOOLCRIB_AUDIT_SINK_URL:
            background.repeat(_SEAL_SECONDS, self._deliver)
        if settings.TOOLCRIB_AUDIT_DAYS:
            background.repeat(_EXPIRE_SECONDS, lambda: self._expire(delete_expired, settings.TOOLCRIB_AUDIT_DAYS))
        if settings.TOOLCRIB_USAGE_DAYS:
            background.repeat(_EXPIRE_SECONDS, lambda: self._expire(delete_usage, settings.TOOLCRIB_USAGE_DAYS))

    async def close(self) -> None:
        """After the last outcome is stored. `toolcrib call` has no other chance to seal and send its row."""
        try:
            await self._thread.run(seal_waiting)
            await deliver(self._thread, _PATIENCE_AT_STOP_SECONDS)
        except ToolcribError as error:
            logger.warning("%s", error)
        finally:
            await self._thread.close()

    async def exposition(self) -> bytes:
        """These metrics are the installation's, so they are read from the database and not added up over workers."""
        state = await self._thread.run(health)
        gauges = [("sealing", "Whether the chain can be extended.", int(state.is_sealing))]
        if settings.TOOLCRIB_AUDIT_SINK_URL:
            gauges.append(("sink_up", "Whether the sink took the last post.", int(not state.error)))
            gauges.append(("sink_waiting", "Sealed rows that the sink has yet to take.", state.waiting))
        return "".join(_GAUGE.format(f"toolcrib_audit_{name}", *rest) for name, *rest in gauges).encode()

    async def _deliver(self) -> None:
        while await deliver(self._thread):
            pass

    async def _expire(self, delete: Callable[[int], bool], days: int) -> None:
        before = max(0, int(time.time()) - days * _DAY_SECONDS)
        await self._in_batches(lambda: delete(before))

    async def _in_batches(self, job: Callable[[], bool]) -> None:
        while await self._thread.run(job):  # noqa: ASYNC110
            await asyncio.sleep(_PAUSE_SECONDS)
