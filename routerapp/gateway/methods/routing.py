"""From the exposed name of a prompt or a resource to its server."""

from collections.abc import Callable
from contextlib import suppress

from routerapp.core.errors import RpcError
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_text
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.calls.invoke import invoke, recording_cancellation, refuse
from routerapp.gateway.jsonrpc import text_param
from routerapp.gateway.sessions.exchange import Exchange
from routerapp.gateway.tenants.directory import LiveTenant
from routerapp.store.snapshots import Principal
from routerapp.upstream.spec import Account

Route = Callable[[LiveTenant, Principal, str], tuple[Account, str]]


async def locate(exchange: Exchange, route: Route, exposed: str) -> tuple[Account, str]:
    with suppress(RpcError):
        return route(exchange.tenant, exchange.principal, exposed)
    await exchange.gateway.listings.await_new(exchange.tenant, exchange.principal)
    return route(exchange.tenant, exchange.principal, exposed)


async def invoke_at(exchange: Exchange, route: Route, param: str, arguments: object = None) -> Json:
    """`param` is the request's parameter that holds the exposed name."""
    as_asked = Call(exchange, "", as_text(exchange.params.get(param)), arguments)
    try:
        with recording_cancellation(as_asked):
            account, name = await locate(exchange, route, text_param(exchange.params, param))
    except RpcError as error:
        return await refuse(as_asked, CallError(CallStatus.INVALID, error.message, error))
    return await invoke(Call(exchange, account.spec.name, name, arguments))
