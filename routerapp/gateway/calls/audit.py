"""The audit log as calls write it: the commit that concurrent calls share."""

import asyncio
import logging
import secrets
import time

from routerapp.core.tasks import Background
from routerapp.store.audit import AuditEntry, beat, commit, leave, settle_unconfirmed
from routerapp.store.thread import DatabaseAwayError, StoreThread

logger = logging.getLogger(__name__)

_OUTCOME_DELAY_SECONDS = 0.02
_RETRY_SECONDS = 0.5
_PATIENCE_SECONDS = 12
_BEAT_SECONDS = 2
_FILL_SECONDS, _QUIET_TURNS = 0.003, 8

_Waiting = list[tuple[AuditEntry, "asyncio.Future[None]"]]


class AuditLog:
    def __init__(self, background: Background) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = StoreThread("audit", is_urgent=True)
        self.worker = secrets.randbits(63)
        self._new: _Waiting = []
        self._ended: list[AuditEntry] = []
        self._writing: _Waiting = []
        # Used on the audit thread alone.
        self._confirmed: set[int] = set()
        self._has_refused = False
        self._work = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._are_outcomes_due = self._closing = False
        self._writer = background.start(self._write_until_closed())
        background.repeat(_BEAT_SECONDS, self._beat)
        background.repeat(1, self._refuse_overdue)

    @property
    def is_failing(self) -> bool:
        return bool(self._thread.failure)

    def begin(self, entry: AuditEntry) -> "asyncio.Future[None]":
        """Resolves once the row is committed, or raises DatabaseAwayError."""
        entry.is_submitted, entry.worker = True, self.worker
        committed = self._loop.create_future()
        self._new.append((entry, committed))
        self._work.set()
        return committed

    def end(self, entry: AuditEntry) -> None:
        """Nobody waits for an outcome, so those of several commits are stored together."""
        self._ended.append(entry)
        self._write_within(_OUTCOME_DELAY_SECONDS)

    async def close(self) -> None:
        self._closing = True
        self._work.set()
        await self._writer
        try:
            await self._thread.run(leave, self.worker)
        finally:
            await self._thread.close()

    async def _beat(self) -> None:
        # On the audit thread, where it also replaces a broken connection before a call has to find it.
        await self._thread.run(beat, self.worker)
        await self._thread.run(settle_unconfirmed, self.worker, self._confirmed)
        if self._has_refused:
            self._has_refused = False
            logger.info("Audit rows can be written again.")

    async def _write_until_closed(self) -> None:
        await asyncio.gather(self._beat(), return_exceptions=True)
        last = False
        while not last:
            await self._work.wait()
            await self._let_batch_fill()
            self._work.clear()
            last = self._closing
            await self._write()

    async def _let_batch_fill(self) -> None:
        """Requests that have already arrived reach the log within a few turns of the loop, and can share the commit."""
        deadline = time.monotonic() + _FILL_SECONDS
        idle_turns = 0
        while idle_turns < _QUIET_TURNS and time.monotonic() < deadline:
            waiting = len(self._new)
            await asyncio.sleep(0)
            idle_turns = 0 if len(self._new) > waiting else idle_turns + 1

    async def _write(self) -> None:
        ended = self._take_outcomes() if self._are_outcomes_due or self._closing else []
        self._writing, self._new = self._new, []
        if not self._writing and not ended:
            return
        try:
            await self._thread.run(self._commit, [entry for entry, _ in self._writing], ended)
        except Exception as error:  # whatever the cause, these calls must be refused and later ones tried
            logger.error("Audit rows cannot be written: %s", error)
            _refuse(self._writing)
            self._has_refused = True
            self._ended += ended
            self._write_within(_RETRY_SECONDS)
        for _, committed in self._writing:
            if not committed.done():
                committed.set_result(None)

    def _commit(self, new: list[AuditEntry], ended: list[AuditEntry]) -> None:
        self._confirmed.update(commit(new, ended))

    def _take_outcomes(self) -> list[AuditEntry]:
        # No other write is under way, so an entry that is neither stored nor about to be never will be.
        ended, self._ended, self._are_outcomes_due = self._ended, [], False
        return [entry for entry in ended if entry.id is not None]

    def _write_within(self, seconds: float) -> None:
        self._timer = self._timer or self._loop.call_later(seconds, self._write_outcomes)

    def _write_outcomes(self) -> None:
        self._timer, self._are_outcomes_due = None, True
        self._work.set()

    async def _refuse_overdue(self) -> None:
        """A database that hangs must not hang the callers with it."""
        overdue = time.time() - _PATIENCE_SECONDS
        _refuse([waiting for waiting in self._writing + self._new if waiting[0].time < overdue])


def _refuse(waiting: _Waiting) -> None:
    for _, committed in waiting:
        if not committed.done():
            committed.set_exception(DatabaseAwayError("The audit log cannot be written."))
