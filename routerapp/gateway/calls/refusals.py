"""Keeps a flood of refusals from filling the disk. Past an allowance, they share rows that count them."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field, replace

from routerapp.gateway.calls.audit import AuditLog
from routerapp.store.audit import AuditEntry

# For each caller and status: this many rows of their own, and then one more each minute.
OWN_ROWS, _MINUTE = 50, 60
# In a minute. Further refusals share one row, which names no tool.
_MOST_SHARED_ROWS = 10


@dataclass
class _SharedRow:
    entry: AuditEntry
    committed: "asyncio.Future[None]"


@dataclass
class _Allowance:
    # When it will be whole again. Each row of its own adds a minute.
    whole_at: float = 0
    shared: dict[object, _SharedRow] = field(default_factory=dict)
    shared_until: float = 0

    def spend(self, now: float) -> bool:
        whole_at = max(self.whole_at, now) + _MINUTE
        if has_room := whole_at <= now + OWN_ROWS * _MINUTE:
            self.whole_at = whole_at
        return has_room


class Refusals:
    def __init__(self, log: AuditLog) -> None:
        self._log = log
        # The least recently used is first.
        self._allowances: OrderedDict[object, _Allowance] = OrderedDict()

    async def store(self, entry: AuditEntry, caller_id: str) -> None:
        """Returns once a row for it is committed, or raises DatabaseAwayError."""
        allowance = self._allowance((entry.tenant_id, caller_id, entry.status), entry.time)
        if allowance.spend(entry.time):
            await self._log.begin(entry)
            return
        row = self._join(allowance, entry)
        await asyncio.shield(row.committed)
        entry.id = row.entry.id

    def _allowance(self, key: object, now: float) -> _Allowance:
        while self._allowances and next(iter(self._allowances.values())).whole_at < now:
            self._allowances.popitem(last=False)
        allowance = self._allowances[key] = self._allowances.pop(key, _Allowance())
        return allowance

    def _join(self, allowance: _Allowance, entry: AuditEntry) -> _SharedRow:
        if entry.time >= allowance.shared_until:
            # A row ends with its minute, so that usage puts each call in the right hour.
            allowance.shared, allowance.shared_until = {}, (entry.time // _MINUTE + 1) * _MINUTE
        kind: object = (entry.key_id, entry.method, entry.server, entry.tool, entry.rules, entry.approval, entry.parent)
        if kind not in allowance.shared and len(allowance.shared) >= _MOST_SHARED_ROWS:
            kind, entry = None, _without_tool(entry)
        row = allowance.shared.get(kind)
        if row and not (row.committed.done() and row.committed.exception()):
            row.entry.calls += 1
            self._log.end(row.entry)
            return row
        first = replace(entry, arguments=None, open_until=allowance.shared_until)
        row = allowance.shared[kind] = _SharedRow(first, self._log.begin(first))
        return row


def _without_tool(entry: AuditEntry) -> AuditEntry:
    reason = "Too many different calls were refused to name each."
    unnamed = replace(entry, server="", server_id=None, tool="", no_tool=True)
    return replace(unnamed, error=reason, rules=(), approval=None, parent=None)
