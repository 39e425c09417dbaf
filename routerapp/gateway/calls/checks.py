"""The stages that judge a call by the tenant's settings alone."""

from collections.abc import Mapping
from dataclasses import dataclass

from mcp.shared.inbound import mcp_param_headers, validate_mcp_param_headers, x_mcp_header_map

from routerapp.catalog.rules import Effect, Occasion
from routerapp.catalog.schemas.validation import InvalidArgumentsError
from routerapp.catalog.tools import Tool
from routerapp.core.errors import RpcError
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_object, is_small
from routerapp.gateway.calls import rounds
from routerapp.gateway.calls.call import Call, CallError, Handler
from routerapp.gateway.tenants.directory import Directory
from routerapp.store.thread import DatabaseAwayError

_SETTINGS_CHANGED = "The call was not made, because this tenant's settings have just changed. Try again shortly."
_DATABASE_AWAY = (
    "The call was not made, because the gateway cannot reach its database or write its audit log. Try again shortly."
)


@dataclass(frozen=True)
class Freshness:
    """No call runs on settings that may have changed during an outage, such as a key that was revoked."""

    directory: Directory

    async def require(self, call: Call, call_next: Handler) -> Json:
        before = _grounds_of(call)
        try:
            await self.directory.refresh(call.tenant)
        except DatabaseAwayError:
            raise CallError(CallStatus.FAILED, _DATABASE_AWAY) from None
        if _grounds_of(call) != before or call.tenant.current(call.principal) is None:
            raise CallError(CallStatus.FAILED, _SETTINGS_CHANGED)
        return await call_next(call)


def _grounds_of(call: Call) -> object:
    return call.tenant.snapshot.revision, call.catalog.principal, call.catalog.who


async def require_account(call: Call, call_next: Handler) -> Json:
    """Early, so that nobody is asked to approve a call that cannot be made."""
    if call.account.spec.lacks_account:
        raise await rounds.account_needed(call)
    return await call_next(call)


async def validate(call: Call, call_next: Handler) -> Json:
    """Later stages see the arguments exactly as they will be sent."""
    assert call.tool
    if call.tool.has_small_schema and is_small(call.params):
        arguments = _checked(call, call.tool)
    else:
        arguments = await call.tenant.work(_checked, call, call.tool)
    return await call_next(call if arguments is call.arguments else call._replace(arguments=arguments))


async def decide(call: Call, call_next: Handler) -> Json:
    """The view has refused hidden tools already, but the settings may have changed while the call waited."""
    live = call.catalog
    catalog, tool = live.compiled.catalog, call.name if call.tool else None
    try:
        decision = catalog.decision(call.server, tool)
    except KeyError:
        raise CallError(CallStatus.FAILED, _SETTINGS_CHANGED) from None
    if decision.undecided:
        occasion = Occasion(call.client.name, as_object(call.arguments), call.seen)
        on = call.params if decision.is_quick else None
        decision = await call.tenant.work(decision.given, live.who, call.server, tool or "", occasion, on=on)
    call.trail.note(decision)
    if decision.is_hidden:
        raise CallError(CallStatus.DENIED, decision.hidden_because, error_result(_SETTINGS_CHANGED) if tool else None)
    if decision.effect == Effect.DENY:
        raise CallError(CallStatus.DENIED, f"This call is not allowed. {decision.explain(Effect.DENY)}")
    return await call_next(call._replace(decision=decision) if decision.effect else call)


def _checked(call: Call, tool: Tool) -> Json:
    if call.headers:
        _match_headers(call.headers, tool, as_object(call.arguments))
    try:
        return tool.check(call.arguments)
    except InvalidArgumentsError as error:
        answer = call.view.explain_invalid(tool, error)
        raise CallError(CallStatus.INVALID, str(error), answer, quotes_arguments=True) from None


def _match_headers(headers: Mapping[str, str], tool: Tool, arguments: Json) -> None:
    """A proxy in front of us may have routed on the Mcp-Param-* headers, so they must agree with the body."""
    due = mcp_param_headers(x_mcp_header_map(tool.input_schema), arguments)
    # Proxies drop a header with `_` in its name, so its absence is not the client's fault.
    droppable = {name.lower(): value for name, value in due.items() if "_" in name}
    if mismatch := validate_mcp_param_headers(tool.input_schema, arguments, {**droppable, **headers}):
        answer = RpcError(mismatch.code, mismatch.message)
        raise CallError(CallStatus.INVALID, mismatch.message, answer, quotes_arguments=True)
