"""The two stages that give each call its audit row: `record` opens and ends it, and `commit` puts it on disk."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from routerapp.core import mcp_tasks
from routerapp.core.errors import RpcError
from routerapp.core.masking.audit import AuditCopier
from routerapp.core.results import reason_of
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, size_of, storable
from routerapp.gateway.calls.audit import AuditLog
from routerapp.gateway.calls.call import Call, CallError, Handler
from routerapp.gateway.calls.refusals import Refusals
from routerapp.gateway.metrics import report_call
from routerapp.gateway.tracing import Span
from routerapp.store.audit import NAME_LENGTH, AuditEntry
from routerapp.store.thread import DatabaseAwayError
from routerapp.upstream.spec import AccountSpec

_ERROR_LENGTH = 1000
_REASON_WITHHELD = "The reason may quote the arguments, which this tenant does not log."


class Recorder:
    def __init__(self, log: AuditLog) -> None:
        self._log = log
        self._refusals = Refusals(log)

    async def record(self, call: Call, call_next: Handler) -> Json:
        row = Row(call)
        try:
            result = await call_next(call._replace(span=row.span) if row.span else call)
        except CallError as error:
            await self._end_refused(row, error)
            return error.answer(call.method)
        except asyncio.CancelledError:
            self._end(row, CallStatus.CANCELLED)
            raise
        except Exception:  # a fault of ours must not leave the row running
            self._end(row, CallStatus.FAILED, "Internal error.")
            raise
        if not (mcp_tasks.is_task(result) and mcp_tasks.is_declared(call.client.capabilities)):
            row.conclude(result)
            self.store(row)
        elif row.span:  # the row runs on, until its task ends
            row.span.end("", {"toolcrib.audit.id": row.entry.id})
        return result

    async def commit(self, call: Call, call_next: Handler) -> Json:
        """No audit row, no call."""
        try:
            await self._log.begin(call.trail.entry)
        except DatabaseAwayError:
            reason = "The call was not made, because the gateway cannot write its audit log. Try again shortly."
            raise CallError(CallStatus.FAILED, reason) from None
        return await call_next(call)

    async def refuse(self, call: Call, error: CallError) -> Json:
        """For a call that names nothing which its principal may use, and so enters no pipeline."""
        row, catalog = Row(call), call.catalog.compiled.catalog
        if catalog.knows(call.server, call.name):
            call.trail.note(catalog.decision(call.server, call.name))
        await self._end_refused(row, error)
        return error.answer(call.method)

    @contextmanager
    def recording_cancellation(self, call: Call) -> Iterator[None]:
        """A call that is cancelled while it waits for its server's first listing still gets a row."""
        try:
            yield
        except asyncio.CancelledError:
            self._end(Row(call), CallStatus.CANCELLED)
            raise

    async def _end_refused(self, row: "Row", error: CallError) -> None:
        """A refusal is on record by the time that the caller hears of it."""
        row.conclude(error)
        if row.entry.is_submitted:
            self.store(row)
            return
        with suppress(DatabaseAwayError):
            await self._refusals.store(row.entry, row.caller_id)
        row.report()

    def _end(self, row: "Row", status: CallStatus, error: str = "") -> None:
        row.settle(status, error)
        self.store(row)

    def store(self, row: "Row", is_counted: bool = False) -> None:
        """Of a row that has its outcome."""
        if row.entry.is_submitted:
            self._log.end(row.entry)
        else:
            self._log.begin(row.entry).cancel()
        if not is_counted:
            row.report()


class Row:
    """One call's audit row, with what is needed to end it."""

    def __init__(self, call: Call) -> None:
        principal, tenant, catalog = call.principal, call.tenant.snapshot, call.catalog
        self.caller_id = principal.caller_id
        self.logs_arguments = tenant.settings["log_arguments"]
        self._of_known_server = call.server in tenant.specs
        self._began = time.perf_counter()
        self._copier = AuditCopier(_secrets_for(call, catalog.accounts))
        # Even where they are not logged, since the copier then knows the secrets that an error may repeat.
        arguments = None if call.arguments is None else self._copier.arguments(call.arguments)
        if arguments is None and (call.tool or (call.server and call.method == "prompts/get")):
            arguments = "{}"  # a replay takes null for arguments that were not logged
        self.entry = call.trail.entry = AuditEntry(
            time=time.time(),
            tenant_id=tenant.id,
            tenant_slug=tenant.slug,
            key=principal.name,
            key_id=principal.key_id,
            key_pk=principal.key_pk,
            user=principal.person.name if principal.person else None,
            user_id=principal.person.id if principal.person else None,
            server_id=tenant.server_ids.get(call.server),
            client=call.client.name,
            method=call.method,
            server=call.server if call.tool else self._copier.text(call.server, NAME_LENGTH),
            tool=storable(call.name)[:NAME_LENGTH] if call.tool else self._copier.text(call.name, NAME_LENGTH),
            arguments=arguments if self.logs_arguments else None,
            no_tool=None if call.tool else True,
            parent=call.script_row,
            address=call.address,
            groups=catalog.who.groups,
        )
        self._error_code = ""
        self.span = call.span and self._span_under(call.span, call)

    @classmethod
    def reopened(cls, call: Call, row_id: int, began_at: float, secrets: Sequence[str]) -> "Row":
        """The row of the call that made a task. Only its outcome will be written."""
        row = cls(call._replace(method="tools/call", span=None))
        row.entry.id, row.entry.time, row.entry.is_submitted = row_id, began_at, True
        row._began -= time.time() - began_at
        row._copier.secrets += secrets
        return row

    def conclude(self, outcome: Json | CallError) -> None:
        if isinstance(outcome, CallError):
            if outcome.status == CallStatus.FAILED and isinstance(outcome.own_answer, RpcError):
                self._error_code = str(outcome.own_answer.code)
            is_withheld = outcome.quotes_arguments and not self.logs_arguments
            self.settle(outcome.status, _REASON_WITHHELD if is_withheld else str(outcome))
            return
        self.entry.result_bytes = size_of(outcome)
        if outcome.get("isError") is True:
            self.settle(CallStatus.TOOL_ERROR, reason_of(outcome) if self.logs_arguments else _REASON_WITHHELD)
        else:
            self.settle(CallStatus.OK, "")

    def settle(self, status: CallStatus, error: str) -> None:
        self.entry.status = status
        self.entry.error = error and self._copier.text(error, _ERROR_LENGTH)
        self.entry.duration_ms = round((time.perf_counter() - self._began) * 1000, 2)

    def report(self) -> None:
        entry = self.entry
        report_call(entry, of_known_server=self._of_known_server)
        if self.span:
            error_type = "" if entry.status == CallStatus.OK else self._error_code or entry.status.value
            self.span.end(error_type, {"toolcrib.audit.id": entry.id})

    def _span_under(self, parent: Span, call: Call) -> Span:
        entry = self.entry
        entry.trace_id = parent.trace_id
        server = call.server if self._of_known_server else None
        span = parent.child({"toolcrib.tenant": entry.tenant_slug, "toolcrib.server": server}, is_sent=bool(server))
        if server:
            span.name_peer(call.tenant.snapshot.specs[server].address)
        if call.tool or (server and call.method == "prompts/get"):
            span.name_target(entry.tool)
        return span


def _secrets_for(call: Call, own: Mapping[str, AccountSpec]) -> Sequence[str]:
    """A call that names none of its principal's servers, such as a script, may hold arguments for any of them."""
    if account := own.get(call.server):
        return account.spec.secrets
    return [secret for account in {**call.tenant.shared_accounts, **own}.values() for secret in account.spec.secrets]
