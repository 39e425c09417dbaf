"""One call's audit row, from before the upstream hears of it to its outcome."""

import asyncio
import time
from contextlib import suppress

from routerapp.catalog.masking import Masker
from routerapp.catalog.results import reason_of
from routerapp.catalog.statuses import CallStatus
from routerapp.catalog.wire import Json, storable
from routerapp.gateway.call import Call, CallError
from routerapp.gateway.monitoring import report_call
from routerapp.store.audit import NAME_LENGTH, AuditEntry
from routerapp.store.thread import DatabaseAwayError

_ERROR_LENGTH = 1000
_REASON_WITHHELD = "The tool's reason may quote the arguments, which this tenant does not log."


class Trail:
    def __init__(self, call: Call) -> None:
        exchange, tenant = call.exchange, call.exchange.tenant.snapshot
        self._call = call
        self._gateway = exchange.gateway
        self._logs_arguments = tenant.log_arguments
        self._of_known_tool = call.tool is not None
        self._of_known_server = call.server in tenant.specs
        self._began = time.perf_counter()
        self._submitted = False
        self._masker = Masker(spec.secrets if (spec := tenant.specs.get(call.server)) else ())
        arguments = None if call.arguments is None else self._masker.arguments(call.arguments)
        self.entry = AuditEntry(
            time=time.time(),
            tenant_id=tenant.id,
            tenant_slug=tenant.slug,
            key=exchange.key.name,
            key_id=exchange.key.public_id,
            user=exchange.key.user,
            server_id=tenant.server_ids.get(call.server),
            client=exchange.client.name,
            method=exchange.method,
            server=call.server if call.tool else self._masker.text(call.server, NAME_LENGTH),
            tool=storable(call.name)[:NAME_LENGTH] if call.tool else self._masker.text(call.name, NAME_LENGTH),
            arguments=arguments if tenant.log_arguments else None,
        )

    async def commit(self) -> None:
        """No row, no call."""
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
            self._gateway.audit.end(self.entry)
        else:
            self._begin().cancel()
        self._report()

    def end_with(self, result: Json, size: int) -> None:
        if result.get("isError") is True:
            self.end(CallStatus.TOOL_ERROR, reason_of(result) if self._logs_arguments else _REASON_WITHHELD, size)
        else:
            self.end(CallStatus.OK, result_bytes=size)

    def _begin(self) -> "asyncio.Future[None]":
        if verdict := self._call.verdict:
            self.entry.approval, self.entry.decided_by = verdict.id, verdict.decided_by or None
        return self._gateway.audit.begin(self.entry)

    def _settle(self, status: CallStatus, error: str) -> None:
        self.entry.status = status
        self.entry.error = error and self._masker.text(error, _ERROR_LENGTH)
        self.entry.duration_ms = round((time.perf_counter() - self._began) * 1000, 2)

    def _report(self) -> None:
        entry = self.entry
        self._gateway.usage.count_call(entry, of_known_tool=self._of_known_tool)
        report_call(entry, of_known_server=self._of_known_server)
