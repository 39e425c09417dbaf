"""Resources, their templates, and the handshake era's subscriptions."""

from mcp_types.jsonrpc import INVALID_PARAMS, INVALID_REQUEST

from routerapp.core.errors import RpcError
from routerapp.core.wire import Json, as_object, storable
from routerapp.gateway.calls.call import Call
from routerapp.gateway.calls.invoke import within_limits
from routerapp.gateway.jsonrpc import text_param
from routerapp.gateway.methods.routing import invoke_at, locate
from routerapp.gateway.sessions.exchange import Exchange
from routerapp.gateway.tenants.directory import LiveTenant

_HANDSHAKE_NOT_FOUND = -32002


async def list_resources(exchange: Exchange) -> Json:
    await exchange.gateway.listings.await_new(exchange.tenant, exchange.principal)
    return {"resources": exchange.catalog.namespace.resources}


async def list_templates(exchange: Exchange) -> Json:
    await exchange.gateway.listings.await_new(exchange.tenant, exchange.principal)
    return {"resourceTemplates": exchange.catalog.namespace.resource_templates}


async def read_resource(exchange: Exchange) -> Json:
    try:
        return await invoke_at(exchange, LiveTenant.resource, "uri")
    except RpcError as error:
        # Each era has its own code for a missing resource.
        data = as_object(error.data)
        if error.code == _HANDSHAKE_NOT_FOUND or (error.code == INVALID_PARAMS and "uri" in data):
            code = INVALID_PARAMS if exchange.client.stateless else _HANDSHAKE_NOT_FOUND
            raise RpcError(code, error.message, data | {"uri": exchange.params["uri"]}) from None
        raise


async def subscribe(exchange: Exchange) -> Json:
    uri = _subscription_uri(exchange)
    account, own_uri = await locate(exchange, LiveTenant.resource, uri)
    async with within_limits(Call(exchange, account.spec.name, own_uri)):
        await exchange.gateway.streams.set_following(exchange, uri, True)
    return {}


async def unsubscribe(exchange: Exchange) -> Json:
    await exchange.gateway.streams.set_following(exchange, _subscription_uri(exchange), False)
    return {}


def _subscription_uri(exchange: Exchange) -> str:
    if not exchange.client.session:
        raise RpcError(INVALID_REQUEST, "A subscription needs a session. Send initialize first.")
    if (uri := text_param(exchange.params, "uri")) != storable(uri):
        raise RpcError(INVALID_PARAMS, 'Invalid params: "uri" holds a NUL or is not valid Unicode.')
    return uri
