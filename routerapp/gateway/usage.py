"""Counts what each tenant does, for the admin's charts and for `last used`."""

import asyncio
import time

from routerapp.catalog.options import ViewName
from routerapp.catalog.statuses import ERRORS, REFUSED
from routerapp.catalog.wire import Json
from routerapp.store.audit import AuditEntry
from routerapp.store.snapshots import KeySnapshot
from routerapp.store.thread import StoreThread
from routerapp.store.usage import CalledTool, Counts, add_usage

FLUSH_SECONDS = 1
_LAST_USED_SECONDS = 60


class Usage:
    def __init__(self, writer: StoreThread) -> None:
        self._writer = writer
        self._counts = Counts()
        self._next_mention: dict[int, float] = {}

    def count_call(self, entry: AuditEntry, *, of_known_tool: bool) -> None:
        failed, refused = entry.status in ERRORS, entry.status in REFUSED
        totals = self._counts.by_tenant[entry.tenant_id]
        totals["calls"] += 1
        totals["errors"] += failed
        totals["refused"] += refused
        totals["duration_ms"] += 0 if refused else round(entry.duration_ms or 0)
        if of_known_tool:
            totals = self._counts.by_tool[
                CalledTool(entry.tenant_id, entry.server_id, entry.server, entry.tool, entry.key)
            ]
            totals["calls"] += 1
            totals["errors"] += failed
            totals["refused"] += refused

    def count_listing(self, tenant_id: int, view: ViewName) -> None:
        totals = self._counts.by_tenant[tenant_id]
        totals["listings"] += 1
        if view != ViewName.FLAT:
            totals[f"{view}_listings"] += 1

    def count_lookup(self, tenant_id: int, result: Json) -> None:
        totals = self._counts.by_tenant[tenant_id]
        totals["lookups"] += 1
        totals["lookup_characters"] += sum(len(block["text"]) for block in result["content"])

    def mention(self, key: KeySnapshot) -> None:
        if key.id is not None and self._next_mention.get(key.id, 0) <= (now := time.monotonic()):
            self._next_mention[key.id] = now + _LAST_USED_SECONDS
            self._counts.used_keys.add(key.id)

    async def flush(self) -> None:
        counts, self._counts = self._counts, Counts()
        if counts:
            # Cancelling a job that still waits for the thread would drop it, and these counts with it.
            await asyncio.shield(self._writer.run(add_usage, counts))
