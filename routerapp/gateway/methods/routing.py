"""From the exposed name of a prompt or a resource to its server."""

from collections.abc import Callable
from contextlib import suppress

from routerapp.core.errors import RpcError
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_text, text_param
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.calls.invoke import Invoker
from routerapp.gateway.sessions.sessions import Exchange
from routerapp.gateway.tenants.listings import Listings
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.store.snapshots import Principal
from routerapp.upstream.spec import Account

Route = Callable[[LiveTenant, Principal, str], tuple[Account, str]]


class Router:
    def __init__(self, invoker: Invoker, listings: Listings) -> None:
        self._invoker = invoker
        self._listings = listings

    async def locate(self, exchange: Exchange, route: Route, exposed: str) -> tuple[Account, str]:
        await exchange.tenant.listed_for(exchange.principal)
        with suppress(RpcError):
            return route(exchange.tenant, exchange.principal, exposed)
        await self._listings.await_new(exchange.tenant, exchange.principal)
        return route(exchange.tenant, exchange.principal, exposed)

    async def invoke_at(self, exchange: Exchange, route: Route, param: str, arguments: object = None) -> Json:
        """`param` is the request's parameter that holds the exposed name."""
        call = Call.of(exchange, name=as_text(exchange.params.get(param)), arguments=arguments)
        try:
            with self._invoker.recording_cancellation(call):
                account, name = await self.locate(exchange, route, text_param(exchange.params, param))
        except RpcError as error:
            return await self._invoker.refuse(call, CallError(CallStatus.INVALID, error.message, error))
        call.server, call.name = account.spec.name, name
        return await self._invoker.invoke(call)
