"""Asks the key's view what a tool request means, and does that."""

import asyncio

from mcp_types.jsonrpc import INVALID_PARAMS

from routerapp.catalog import apps, quirks
from routerapp.catalog.views.outcomes import Invocation, Outcome, Refusal, Search
from routerapp.core.errors import RpcError
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.calls.invoke import invoke, recording_cancellation, refuse
from routerapp.gateway.sessions.exchange import Exchange


async def list_tools(exchange: Exchange) -> Json:
    await exchange.gateway.listings.await_new(exchange.tenant, exchange.principal)
    tenant = exchange.tenant.snapshot
    exchange.gateway.usage.count_listing(tenant.id, exchange.principal.view or tenant.options.view)
    view = exchange.view
    return {"tools": view.tools + view.app_tools if apps.is_host(exchange.client.capabilities) else view.tools}


async def call_tool(exchange: Exchange) -> Json:
    outcome = await _resolve(exchange)
    if not quirks.is_gemini(exchange.client.name):
        return await _carry_out(exchange, outcome)
    if isinstance(outcome, Invocation):
        quirks.drop_wait_for_previous(outcome.tool, outcome.arguments)
    return quirks.result_for_gemini(await _carry_out(exchange, outcome))


async def _carry_out(exchange: Exchange, outcome: Outcome) -> Json:
    if isinstance(outcome, Invocation):
        tool = outcome.tool
        return await invoke(Call(exchange, tool.server, tool.name, outcome.arguments, tool))
    if isinstance(outcome, Refusal):
        call = Call(exchange, outcome.server, outcome.tool, outcome.arguments)
        return await refuse(call, CallError(outcome.status, outcome.reason, outcome.result))
    result = await asyncio.to_thread(outcome.answer) if isinstance(outcome, Search) else outcome.result
    exchange.gateway.usage.count_lookup(exchange.tenant.snapshot.id, result)
    return result


async def _resolve(exchange: Exchange) -> Outcome:
    tenant, listings = exchange.tenant, exchange.gateway.listings
    name, arguments = exchange.params.get("name"), exchange.params.get("arguments")
    if not isinstance(name, str):
        error = RpcError(INVALID_PARAMS, 'Invalid params: "name" must be a string.')
        return Refusal("", "", arguments, CallStatus.INVALID, error.message, error)
    outcome = exchange.view.resolve(name, arguments)
    if isinstance(outcome, Invocation) or not exchange.catalog.unlisted:
        return outcome
    # The answer may depend on a server that has not been listed yet.
    if isinstance(outcome, Refusal):
        with recording_cancellation(Call(exchange, outcome.server, outcome.tool, outcome.arguments)):
            if outcome.server in exchange.catalog.unlisted:
                await listings.await_server(tenant, exchange.principal, outcome.server)
            elif not outcome.server:
                await listings.await_new(tenant, exchange.principal)
    else:
        await listings.await_new(tenant, exchange.principal)
    return exchange.view.resolve(name, arguments)
