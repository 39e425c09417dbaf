"""The audit log as calls write it: one call's row, the commit that concurrent calls share, and retention."""

import asyncio
import logging
import secrets
import time
from contextlib import suppress

from django.conf import settings

from routerapp.catalog.views.run_code import RUN_CODE
from routerapp.core.masking import Masker
from routerapp.core.results import reason_of
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import Background
from routerapp.core.wire import Json, storable
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.metrics import Usage, report_call
from routerapp.gateway.tracing import Span
from routerapp.store.audit import BATCH, NAME_LENGTH, AuditEntry, beat, commit, delete_batch, leave, settle_refused
from routerapp.store.thread import DatabaseAwayError, StoreThread

logger = logging.getLogger(__name__)

_OUTCOME_DELAY_SECONDS = 0.02
_RETRY_SECONDS = 0.5
_PATIENCE_SECONDS = 12
_BEAT_SECONDS = 2
_FILL_SECONDS, _QUIET_TURNS = 0.003, 4

_Waiting = list[tuple[AuditEntry, "asyncio.Future[None]"]]


class AuditLog:
    def __init__(self, background: Background) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = StoreThread("audit", is_urgent=True)
        self._worker = secrets.randbits(63)
        self._new: _Waiting = []
        self._ended: list[AuditEntry] = []
        self._writing: _Waiting = []
        self._in_doubt: list[float] = []
        self._work = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._closing = False
        self._writer = background.start(self._write_until_closed())
        background.repeat(_BEAT_SECONDS, self._beat)
        background.repeat(1, self._refuse_overdue)

    @property
    def is_failing(self) -> bool:
        return bool(self._thread.failure)

    def begin(self, entry: AuditEntry) -> "asyncio.Future[None]":
        """Resolves once the row is committed, or raises DatabaseAwayError."""
        committed = self._loop.create_future()
        self._new.append((entry, committed))
        self._work.set()
        return committed

    def end(self, entry: AuditEntry) -> None:
        """The entry's outcome joins the next commit. Nobody waits for it."""
        self._ended.append(entry)
        self._write_within(_OUTCOME_DELAY_SECONDS)

    async def close(self) -> None:
        self._closing = True
        self._work.set()
        await self._writer
        try:
            await self._thread.run(leave, self._worker)
        finally:
            await self._thread.close()

    async def _beat(self) -> None:
        # On the audit thread, where it also replaces a broken connection before a call has to find it.
        await self._thread.run(beat, self._worker)
        if self._in_doubt:
            await self._thread.run(settle_refused, self._worker, self._in_doubt)
            self._in_doubt = []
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
        size, quiet_turns, deadline = len(self._new), 0, time.monotonic() + _FILL_SECONDS
        while quiet_turns < _QUIET_TURNS and time.monotonic() < deadline:
            await asyncio.sleep(0)
            size, quiet_turns = len(self._new), quiet_turns + 1 if len(self._new) == size else 0

    async def _write(self) -> None:
        if self._timer:
            self._timer.cancel()
        # No other write is under way, so an entry that is neither stored nor about to be never will be.
        ended = [entry for entry in self._ended if entry.id is not None]
        self._writing, self._new, self._ended, self._timer = self._new, [], [], None
        if not self._writing and not ended:
            return
        try:
            await self._thread.run(commit, [entry for entry, _ in self._writing], ended, self._worker)
        except Exception as error:  # whatever the cause, these calls must be refused and later ones tried
            logger.error("Audit rows cannot be written: %s", error)
            _refuse(self._writing)
            # Only an outage's first batch can have reached the database.
            self._in_doubt = self._in_doubt or [entry.time for entry, _ in self._writing]
            self._ended += ended
            self._write_within(_RETRY_SECONDS)
        for _, committed in self._writing:
            if not committed.done():
                committed.set_result(None)

    def _write_within(self, seconds: float) -> None:
        self._timer = self._timer or self._loop.call_later(seconds, self._work.set)

    async def _refuse_overdue(self) -> None:
        """A database that hangs must not hang the callers with it."""
        overdue = time.time() - _PATIENCE_SECONDS
        _refuse([waiting for waiting in self._writing + self._new if waiting[0].time < overdue])


def _refuse(waiting: _Waiting) -> None:
    for _, committed in waiting:
        if not committed.done():
            committed.set_exception(DatabaseAwayError("The audit log cannot be written."))


_ERROR_LENGTH = 1000
_REASON_WITHHELD = "The tool's reason may quote the arguments, which this tenant does not log."


class CallRecord:
    """One call's audit row, from its start to its outcome."""

    def __init__(self, log: AuditLog, usage: Usage, call: Call) -> None:
        principal, tenant = call.principal, call.tenant.snapshot
        self._log = log
        self._usage = usage
        self._call = call
        self._logs_arguments = tenant.log_arguments
        self._of_known_tool = call.tool is not None
        self._of_known_server = call.server in tenant.specs
        self._began = time.perf_counter()
        self._submitted = False
        account = call.tenant.account(principal, call.server)
        spec = account.spec if account else tenant.specs.get(call.server)
        self._masker = Masker(_secrets_of_every_server(call) if call.tool is RUN_CODE else spec.secrets if spec else ())
        arguments = None if call.arguments is None else self._masker.arguments(call.arguments)
        self.entry = AuditEntry(
            time=time.time(),
            tenant_id=tenant.id,
            tenant_slug=tenant.slug,
            key=principal.name,
            key_id=principal.key_id,
            user=principal.person.name if principal.person else None,
            server_id=tenant.server_ids.get(call.server),
            client=call.client.name,
            method=call.method,
            server=call.server if call.tool else self._masker.text(call.server, NAME_LENGTH),
            tool=storable(call.name)[:NAME_LENGTH] if call.tool else self._masker.text(call.name, NAME_LENGTH),
            arguments=arguments if tenant.log_arguments else None,
            parent=call.step.script_row if call.step else None,
        )
        if call.span:
            self.entry.trace_id = call.span.trace_id
            call.span = self._span_under(call.span)

    async def commit(self) -> None:
        """Refuses the call if its row cannot be written."""
        self._submitted = True
        try:
            await self._begin()
        except DatabaseAwayError:
            reason = "The call was not made, because the gateway cannot write its audit log. Try again shortly."
            raise CallError(CallStatus.FAILED, reason) from None

    async def fail(self, error: CallError) -> None:
        """A refusal is on record by the time that the caller hears of it."""
        if self._submitted:
            self.end(error.status, str(error))
            return
        self._settle(error.status, str(error))
        with suppress(CallError):
            await self.commit()
        self._report()

    def end(self, status: CallStatus, error: str = "", result_bytes: int | None = None) -> None:
        self._settle(status, error)
        self.entry.result_bytes = result_bytes
        if self._submitted:
            self._log.end(self.entry)
        else:
            self._begin().cancel()
        self._report()

    def end_with(self, result: Json, size: int) -> None:
        if result.get("isError") is True:
            self.end(CallStatus.TOOL_ERROR, reason_of(result) if self._logs_arguments else _REASON_WITHHELD, size)
        else:
            self.end(CallStatus.OK, result_bytes=size)

    def _span_under(self, parent: Span) -> Span:
        call, entry = self._call, self.entry
        server = call.server if self._of_known_server else None
        span = parent.child({"toolcrib.tenant": entry.tenant_slug, "toolcrib.server": server}, is_sent=bool(server))
        if call.tool or (server and call.method == "prompts/get"):
            span.name_target(entry.tool)
        return span

    def _begin(self) -> "asyncio.Future[None]":
        if verdict := self._call.verdict:
            self.entry.approval, self.entry.decided_by = verdict.id, verdict.decided_by or None
        return self._log.begin(self.entry)

    def _settle(self, status: CallStatus, error: str) -> None:
        for mask in self._call.masks:
            error = mask(error)
        self.entry.status = status
        if self._call.step:
            self._call.step.status = status
        self.entry.error = error and self._masker.text(error, _ERROR_LENGTH)
        self.entry.duration_ms = round((time.perf_counter() - self._began) * 1000, 2)

    def _report(self) -> None:
        entry = self.entry
        self._usage.count_call(entry, of_known_tool=self._of_known_tool)
        report_call(entry, of_known_server=self._of_known_server)
        if span := self._call.span:
            span.end("" if entry.status == CallStatus.OK else entry.status.value, {"toolcrib.audit.id": entry.id})


def _secrets_of_every_server(call: Call) -> list[str]:
    """A script may hold arguments for any of them."""
    accounts = (call.tenant.account(call.principal, name) or each for name, each in call.tenant.shared_accounts.items())
    return [secret for account in accounts for secret in account.spec.secrets]


_CHECK_SECONDS = 5
# Longer than the longest sleep of a SQLite writer that waits for the lock, so that it gets its turn.
_PAUSE_SECONDS = 0.12
_DAY_SECONDS = 24 * 60 * 60


def start_retention(background: Background, writer: StoreThread) -> None:
    if settings.TOOLCRIB_AUDIT_DAYS:
        background.repeat(_CHECK_SECONDS, lambda: _delete_expired(writer))


async def _delete_expired(writer: StoreThread) -> None:
    before = max(0, int(time.time()) - settings.TOOLCRIB_AUDIT_DAYS * _DAY_SECONDS)
    while await writer.run(delete_batch, before) == BATCH:  # noqa: ASYNC110
        await asyncio.sleep(_PAUSE_SECONDS)
