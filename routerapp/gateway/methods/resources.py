"""Resources, their templates, and the handshake era's subscriptions."""

from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS, INVALID_REQUEST, RESOURCE_NOT_FOUND
from routerapp.core.wire import Json, as_object, storable, text_param
from routerapp.gateway.calls.call import Call
from routerapp.gateway.methods.routing import Router
from routerapp.gateway.sessions.sessions import Exchange
from routerapp.gateway.sessions.streams import Streams
from routerapp.gateway.tenants.listings import Listings
from routerapp.gateway.tenants.live import LiveTenant


class Resources:
    def __init__(self, router: Router, listings: Listings, streams: Streams) -> None:
        self._router = router
        self._listings = listings
        self._streams = streams

    async def list_resources(self, exchange: Exchange) -> Json:
        await self._listings.await_new(exchange.tenant, exchange.principal)
        return {"resources": exchange.catalog.namespace.resources}

    async def list_templates(self, exchange: Exchange) -> Json:
        await self._listings.await_new(exchange.tenant, exchange.principal)
        return {"resourceTemplates": exchange.catalog.namespace.resource_templates}

    async def read_resource(self, exchange: Exchange) -> Json:
        try:
            return await self._router.invoke_at(exchange, LiveTenant.resource, "uri")
        except RpcError as error:
            # Each era has its own code for a missing resource.
            data = as_object(error.data)
            if error.code == RESOURCE_NOT_FOUND or (error.code == INVALID_PARAMS and "uri" in data):
                code = INVALID_PARAMS if exchange.client.stateless else RESOURCE_NOT_FOUND
                raise RpcError(code, error.message, data | {"uri": exchange.params["uri"]}) from None
            raise

    async def subscribe(self, exchange: Exchange) -> Json:
        uri = _subscription_uri(exchange)
        account, _ = await self._router.locate(exchange, LiveTenant.resource, uri)

        async def follow(call: Call) -> Json:
            await self._streams.set_following(exchange, uri, True)
            return {}

        return await self._router.within_limits(exchange, account, follow)

    async def unsubscribe(self, exchange: Exchange) -> Json:
        await self._streams.set_following(exchange, _subscription_uri(exchange), False)
        return {}


def _subscription_uri(exchange: Exchange) -> str:
    if not exchange.client.session:
        raise RpcError(INVALID_REQUEST, "A subscription needs a session. Send initialize first.")
    if (uri := text_param(exchange.params, "uri")) != storable(uri):
        raise RpcError(INVALID_PARAMS, 'Invalid params: "uri" holds a NUL or is not valid Unicode.')
    return uri
