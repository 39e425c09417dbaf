"""The one way to an upstream's tools, prompts and resources: admit, audit, forward, shorten, record the outcome."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from mcp.shared.inbound import mcp_param_headers, validate_mcp_param_headers, x_mcp_header_map

from routerapp.catalog.tools import InvalidArgumentsError
from routerapp.catalog.views.read_result import READ_RESULT
from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_object
from routerapp.gateway.calls.audit import Trail
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.calls.forward import forward
from routerapp.gateway.calls.freshness import require_fresh_settings
from routerapp.gateway.calls.round_state import RoundState, StaleStateError
from routerapp.upstream.parties import Caller


async def invoke(call: Call) -> Json:
    exchange = call.exchange
    parking = exchange.gateway.parking
    try:
        call.state = RoundState.open(exchange)
        if call.state and call.state.parked:
            return await parking.resume(exchange, call.state.parked)
    except StaleStateError as error:
        return await refuse(call, CallError(CallStatus.INVALID, str(error), error))
    if _may_have_to_park(call):
        return await parking.start(exchange, lambda caller: _run(call, caller))
    return await _run(call, exchange)


async def refuse(call: Call, error: CallError) -> Json:
    await Trail(call).fail(error)
    return error.answer(call.exchange.method)


@asynccontextmanager
async def within_limits(call: Call) -> AsyncIterator[None]:
    """For a request that reaches an upstream and has no audit row: a completion or a subscription."""
    try:
        for step in (require_fresh_settings, _limit_rate, _limit_in_flight):
            await step(call)
        yield
    finally:
        await _release(call)


@contextmanager
def recording_cancellation(call: Call) -> Iterator[None]:
    """A call that is given up while it waits for its server's first listing still gets a row."""
    try:
        yield
    except asyncio.CancelledError:
        Trail(call).end(CallStatus.CANCELLED)
        raise


async def _run(call: Call, caller: Caller) -> Json:
    trail = Trail(call)
    try:
        for step in _ADMISSION:
            await step(call)
        await trail.commit()
        result = await (_read_result(call) if call.tool is READ_RESULT else forward(call, caller))
        size = len(wire.encode(result))
        reply = await _shorten(call, result, size)
    except CallError as error:
        await trail.fail(error)
        return error.answer(call.exchange.method)
    except asyncio.CancelledError:
        trail.end(CallStatus.CANCELLED)
        raise
    except Exception:  # a fault of ours must not leave the row running
        trail.end(CallStatus.FAILED, "Internal error.")
        raise
    else:
        trail.end_with(result, size)
        return reply
    finally:
        await _release(call)


async def _release(call: Call) -> None:
    if call.afterwards:
        await asyncio.shield(asyncio.gather(*(undo() for undo in call.afterwards)))


def _may_have_to_park(call: Call) -> bool:
    client = call.exchange.client
    if not client.stateless or not client.capabilities or call.tool is READ_RESULT:
        return False
    return call.spec.detected_era != "stateless"


async def _match_headers(call: Call) -> None:
    """A proxy in front of us may have routed on the Mcp-Param-* headers, so they must agree with the body."""
    exchange = call.exchange
    if call.tool and exchange.headers and call.arguments is exchange.params.get("arguments"):
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        schema = call.tool.input_schema
        due = mcp_param_headers(x_mcp_header_map(schema), arguments)
        # Proxies drop a header with `_` in its name, so its absence is not the client's fault.
        droppable = {name.lower(): value for name, value in due.items() if "_" in name}
        if mismatch := validate_mcp_param_headers(schema, arguments, {**droppable, **exchange.headers}):
            raise CallError(CallStatus.INVALID, mismatch.message, RpcError(mismatch.code, mismatch.message))


async def _validate(call: Call) -> None:
    if call.tool:
        try:
            call.arguments = call.tool.check(call.arguments)
        except InvalidArgumentsError as error:
            explanation = call.exchange.view.explain_invalid(call.tool, error)
            raise CallError(CallStatus.INVALID, str(error), explanation) from None


async def _limit_rate(call: Call) -> None:
    exchange = call.exchange
    if exchange.principal.rate_limit or exchange.tenant.snapshot.rate_limit:
        await exchange.gateway.guards.rates.admit(call)


async def _limit_in_flight(call: Call) -> None:
    if cap := call.exchange.tenant.snapshot.max_in_flight:
        await call.exchange.gateway.guards.in_flight.admit(call, cap)


async def _require_approval(call: Call) -> None:
    if call.tool and call.tool.needs_approval:
        await call.exchange.gateway.guards.approvals.admit(call)


# Approval comes last, so that nobody is asked about a call which would be refused anyway.
_ADMISSION: tuple[Callable[[Call], Awaitable[None]], ...] = (
    require_fresh_settings,
    _match_headers,
    _validate,
    _limit_rate,
    _limit_in_flight,
    _require_approval,
)


async def _read_result(call: Call) -> Json:
    if (limit := call.exchange.tenant.snapshot.options.max_result_tokens) is None:
        raise CallError(CallStatus.FAILED, "Results are no longer cut short. Call the tool again.")
    return await call.exchange.gateway.guards.large_results.read(call, as_object(call.arguments), limit)


async def _shorten(call: Call, result: Json, size: int) -> Json:
    limit = call.exchange.tenant.snapshot.options.max_result_tokens
    # A token is a byte at least, so most results need no counting.
    if limit is None or size <= limit or call.tool is None or call.tool is READ_RESULT:
        return result
    if not call.tool.for_model:  # an app cannot page
        return result
    if (
        result.get("isError") is True
        or result.get("resultType") == "input_required"
        or call.exchange.principal.whole_results
    ):
        return result
    return await call.exchange.gateway.guards.large_results.shorten(call, result, limit)
