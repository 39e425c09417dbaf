"""The one way to an upstream's tools, prompts and resources: admit, audit, forward, shorten, record the outcome."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial

from mcp.shared.inbound import mcp_param_headers, validate_mcp_param_headers, x_mcp_header_map

from routerapp.catalog.tools import InvalidArgumentsError, Tool
from routerapp.catalog.views.health import sign_in_advice, starting_advice
from routerapp.catalog.views.read_result import READ_RESULT
from routerapp.catalog.views.run_code import RUN_CODE
from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import off_loop
from routerapp.core.wire import Json, as_list, as_object
from routerapp.gateway.calls import rounds
from routerapp.gateway.calls.audit import AuditLog, CallRecord
from routerapp.gateway.calls.call import Call, CallError, RoundState, StaleStateError, digest_of
from routerapp.gateway.calls.parking import Parking
from routerapp.gateway.guards import Guard
from routerapp.gateway.metrics import Usage
from routerapp.gateway.results.paging import LargeResults
from routerapp.gateway.tenants.directory import Directory
from routerapp.store.thread import DatabaseAwayError
from routerapp.upstream.errors import (
    NeverRanError,
    RedefinedError,
    SignInNeededError,
    StillStartingError,
    UnreachableError,
    UpstreamError,
    UpstreamTimeoutError,
)
from routerapp.upstream.pool.pool import Pool

_FEW_BLOCKS = 1000


class Invoker:
    def __init__(
        self,
        directory: Directory,
        guards: Sequence[Guard],
        audit: AuditLog,
        usage: Usage,
        pool: Pool,
        parking: Parking,
        large_results: LargeResults,
    ) -> None:
        self._directory = directory
        self._guards = guards
        self._record = partial(CallRecord, audit, usage)
        self._pool = pool
        self._parking = parking
        self._large_results = large_results
        # For each tenant and principal: the settings that the guards were last asked about, and those that were on.
        self._guards_on: dict[tuple[int, str], tuple[object, list[Guard]]] = {}

    async def invoke(self, call: Call) -> Json:
        if call.is_large and call.client.stateless:
            with self.recording_cancellation(call):
                call.digest = await off_loop(call.tenant.snapshot.slug, digest_of, call)
        try:
            call.state = RoundState.open(call)
            if call.state and call.state.parked:
                return await self._parking.resume(call, call.state.parked)
        except StaleStateError as error:
            return await self.refuse(call, CallError(CallStatus.INVALID, str(error), error))
        if _may_have_to_park(call):
            return await self._parking.start(call, lambda caller: self._run(replace(call, caller=caller)))
        return await self._run(call)

    async def run_script(self, call: Call, run: Callable[[int | None], Awaitable[Json]]) -> Json:
        """`run` is given the id of the script's audit row."""
        return await self._run(call, run)

    async def refuse(self, call: Call, error: CallError) -> Json:
        await self._record(call).fail(error)
        return error.answer(call.method)

    @asynccontextmanager
    async def within_limits(self, call: Call) -> AsyncIterator[None]:
        """For a request that reaches an upstream and has no audit row: a completion or a subscription."""
        try:
            await self._admit(call)
            yield
        except SignInNeededError:
            if call.account.spec.is_personal:
                raise rounds.account_needed(call) from None
            raise
        finally:
            await _release(call)

    @contextmanager
    def recording_cancellation(self, call: Call) -> Iterator[None]:
        """A call that is cancelled while it waits for its server's first listing still gets a row."""
        try:
            yield
        except asyncio.CancelledError:
            self._record(call).end(CallStatus.CANCELLED)
            raise

    async def _run(self, call: Call, script: Callable[[int | None], Awaitable[Json]] | None = None) -> Json:
        record = self._record(call)
        try:
            # Before the guards, so that nobody is asked to approve a call that cannot be made.
            if (account := call.tenant.account(call.principal, call.server)) and account.spec.lacks_account:
                raise rounds.account_needed(call)
            await self._admit(call)
            await record.commit()
            if script:
                result = await script(record.entry.id)
            else:
                result = await (self._read_result(call) if call.tool is READ_RESULT else self._forward(call))
            size = len(await wire.encode_fairly(call.tenant.snapshot.slug, result))
            reply = await self._shorten(call, result, size)
        except CallError as error:
            await record.fail(error)
            return error.answer(call.method)
        except asyncio.CancelledError:
            record.end(CallStatus.CANCELLED)
            raise
        except Exception:  # a fault of ours must not leave the row running
            record.end(CallStatus.FAILED, "Internal error.")
            raise
        else:
            record.end_with(result, size)
            return reply
        finally:
            await _release(call)

    async def _admit(self, call: Call) -> None:
        if self._directory.is_stale:
            await self._require_fresh_settings(call)
        if call.tool and (call.is_large or not call.tool.has_small_schema):
            await off_loop(call.tenant.snapshot.slug, _check, call, call.tool)
        elif call.tool:
            _check(call, call.tool)
        # Each of a script's calls is guarded. If the script held a place in flight too, they might get none.
        for guard in () if call.tool is RUN_CODE else self._guards_for(call):
            await guard.admit(call)

    def _guards_for(self, call: Call) -> list[Guard]:
        tenant, principal = call.tenant.snapshot, call.principal
        settings = (tenant.revision, principal)
        known = self._guards_on.get((tenant.id, principal.id))
        if known is None or known[0] != settings:
            guards = [guard for guard in self._guards if guard.is_on(tenant, principal)]
            known = self._guards_on[tenant.id, principal.id] = (settings, guards)
        return known[1]

    async def _require_fresh_settings(self, call: Call) -> None:
        """No call runs on settings that may have changed during an outage, such as a key that was revoked."""
        tenant = call.tenant
        revision = tenant.snapshot.revision
        try:
            await self._directory.catch_up(tenant.snapshot.slug)
        except DatabaseAwayError:
            reason = "the gateway cannot reach its database or write its audit log"
        else:
            if tenant.snapshot.revision == revision and not tenant.removed:
                return
            reason = "this tenant's settings have just changed"
        raise CallError(CallStatus.FAILED, f"The call was not made, because {reason}. Try again shortly.")

    async def _forward(self, call: Call) -> Json:
        try:
            if call.approval:  # a server that will not start must not use it up
                await self._pool.connect(call.account)
            has_answers = call.client.stateless and (call.state or "inputResponses" in call.params)
            result = await self._send(call, rounds.answers_in(call) if has_answers else {})
            if result.get("resultType") == "input_required":
                result = await rounds.get_input(call, result, partial(self._send, call))
        except RpcError as error:
            # A person at a terminal or an admin page would see only the error's message.
            if (call.client.stateless or call.takes_whole_results) and (links := rounds.links_in(error)):
                return rounds.ask_to_open(call, links)
            # A server's message often quotes the arguments.
            detail = f": {error.message}" if call.tenant.snapshot.log_arguments else "."
            raise CallError(CallStatus.FAILED, f"The server answered with error {error.code}{detail}", error) from None
        except UpstreamError as error:
            if isinstance(error, SignInNeededError) and call.account.spec.is_personal:
                raise rounds.account_needed(call) from None
            raise _failure(call.server, error) from None
        if call.tool and _is_only_text(result):
            return result
        namespace = (await call.tenant.listed_for(call.principal)).namespace
        return await wire.fairly(call.tenant.snapshot.slug, result, lambda: namespace.expose_links(call.server, result))

    async def _send(self, call: Call, answers: Json) -> Json:
        account = call.account
        params: Json = {"uri" if call.method == "resources/read" else "name": call.name}
        if call.arguments is not None:
            params["arguments"] = call.arguments
        ran_before, call.may_have_run = call.may_have_run, True
        try:
            return await self._pool.request(
                account,
                call.method,
                params | call.passed_on | answers,
                call.caller,
                principal_id=call.principal.id,
                input_schema=call.tool.input_schema if call.tool else None,
                pinned=call.tool.definition if call.tool and call.tool.pinned else None,
                masks=call.masks,
            )
        except (NeverRanError, RedefinedError, SignInNeededError, StillStartingError, UnreachableError):
            call.may_have_run = ran_before
            raise

    async def _read_result(self, call: Call) -> Json:
        if (limit := call.tenant.snapshot.options.max_result_tokens) is None:
            raise CallError(CallStatus.FAILED, "Results are no longer cut short. Call the tool again.")
        return await self._large_results.read(call, as_object(call.arguments), limit)

    async def _shorten(self, call: Call, result: Json, size: int) -> Json:
        limit = call.tenant.snapshot.options.max_result_tokens
        # A token is a byte at least, so most results need no counting.
        if limit is None or size <= limit or call.tool is None or call.tool is READ_RESULT:
            return result
        if not call.tool.for_model:  # an app cannot page
            return result
        if result.get("isError") is True or result.get("resultType") == "input_required" or call.takes_whole_results:
            return result
        return await self._large_results.shorten(call, result, limit)


async def _release(call: Call) -> None:
    if call.afterwards:
        await asyncio.shield(asyncio.gather(*(undo() for undo in call.afterwards)))


def _may_have_to_park(call: Call) -> bool:
    if not call.client.stateless or not call.client.capabilities or call.tool is READ_RESULT:
        return False
    return call.account.spec.detected_era != "stateless"


def _check(call: Call, tool: Tool) -> None:
    _match_headers(call, tool)
    try:
        call.arguments = tool.check(call.arguments)
    except InvalidArgumentsError as error:
        raise CallError(CallStatus.INVALID, str(error), call.view.explain_invalid(tool, error)) from None


def _is_only_text(result: Json) -> bool:
    blocks = as_list(result.get("content"))
    return len(blocks) < _FEW_BLOCKS and all(as_object(block).get("type") == "text" for block in blocks)


def _match_headers(call: Call, tool: Tool) -> None:
    """A proxy in front of us may have routed on the Mcp-Param-* headers, so they must agree with the body."""
    if call.headers and call.arguments is call.params.get("arguments"):
        arguments = as_object(call.arguments)
        due = mcp_param_headers(x_mcp_header_map(tool.input_schema), arguments)
        # Proxies drop a header with `_` in its name, so its absence is not the client's fault.
        droppable = {name.lower(): value for name, value in due.items() if "_" in name}
        if mismatch := validate_mcp_param_headers(tool.input_schema, arguments, {**droppable, **call.headers}):
            raise CallError(CallStatus.INVALID, mismatch.message, RpcError(mismatch.code, mismatch.message))


def _failure(server: str, error: UpstreamError) -> CallError:
    match error:
        case RedefinedError():
            reason = f"The call was not made, because {server} has changed this tool. An admin must accept the change."
            return CallError(CallStatus.DENIED, str(error), error_result(reason))
        case UpstreamTimeoutError():
            return CallError(CallStatus.TIMEOUT, f"Server {server} timed out. {error}")
        case StillStartingError():
            return CallError(CallStatus.FAILED, starting_advice(server))
        case SignInNeededError():
            return CallError(CallStatus.FAILED, f"{sign_in_advice(server)} {error}")
    return CallError(CallStatus.FAILED, f"Server {server} failed. {error}")
