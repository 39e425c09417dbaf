"""From the exposed name of a prompt or a resource to its server."""

from collections.abc import Callable
from contextlib import suppress

from routerapp.core.errors import RpcError
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_text, text_param
from routerapp.gateway.calls.call import Call, CallError, Handler
from routerapp.gateway.calls.pipeline import Destination, Pipeline
from routerapp.gateway.calls.sending import failure_of
from routerapp.gateway.sessions.sessions import Exchange
from routerapp.gateway.tenants.listings import Listings
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.store.snapshots import Principal
from routerapp.upstream.errors import SignInNeededError
from routerapp.upstream.spec import AccountSpec

Route = Callable[[LiveTenant, Principal, str], tuple[AccountSpec, str]]


class Router:
    def __init__(self, pipeline: Pipeline, listings: Listings) -> None:
        self._pipeline = pipeline
        self._listings = listings

    async def locate(self, exchange: Exchange, route: Route, exposed: str) -> tuple[AccountSpec, str]:
        await exchange.tenant.listed_for(exchange.principal)
        with suppress(RpcError):
            return route(exchange.tenant, exchange.principal, exposed)
        await self._listings.await_new(exchange.tenant, exchange.principal)
        return route(exchange.tenant, exchange.principal, exposed)

    async def invoke_at(self, exchange: Exchange, route: Route, param: str, arguments: object = None) -> Json:
        """`param` is the request's parameter that holds the exposed name."""
        call = Call.of(exchange, name=as_text(exchange.params.get(param)), arguments=arguments)
        try:
            with self._pipeline.recorder.recording_cancellation(call):
                account, name = await self.locate(exchange, route, text_param(exchange.params, param))
        except RpcError as error:
            return await self._pipeline.recorder.refuse(call, CallError(CallStatus.INVALID, error.message, error))
        return await self._pipeline.run(call._replace(server=account.spec.name, name=name))

    async def within_limits(self, exchange: Exchange, account: AccountSpec, handle: Handler) -> Json:
        """For a request that reaches an upstream and has no audit row: a completion or a subscription."""
        call = Call.of(exchange, server=account.spec.name)
        try:
            return await self._pipeline.run(call, Destination(handle, is_audited=False))
        except SignInNeededError as error:
            raise await failure_of(call, error) from None
