"""Prompts, and completion of the arguments of prompts and resource templates."""

from mcp_types.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND

from routerapp.core.errors import RpcError
from routerapp.core.wire import Json, as_object
from routerapp.gateway.calls.call import Call
from routerapp.gateway.calls.forward import passed_on
from routerapp.gateway.calls.invoke import within_limits
from routerapp.gateway.jsonrpc import text_param
from routerapp.gateway.methods.routing import invoke_at, locate
from routerapp.gateway.sessions.exchange import Exchange
from routerapp.gateway.tenants.directory import LiveTenant


async def list_prompts(exchange: Exchange) -> Json:
    await exchange.gateway.listings.await_new(exchange.tenant, exchange.principal)
    return {"prompts": exchange.catalog.namespace.prompts}


async def get_prompt(exchange: Exchange) -> Json:
    return await invoke_at(exchange, LiveTenant.prompt, "name", exchange.params.get("arguments"))


async def complete(exchange: Exchange) -> Json:
    ref = as_object(exchange.params.get("ref"))
    if ref.get("type") not in ("ref/prompt", "ref/resource"):
        raise RpcError(INVALID_PARAMS, 'Invalid params: "ref" must name a prompt or a resource template.')
    field, route = ("name", LiveTenant.prompt) if ref["type"] == "ref/prompt" else ("uri", LiveTenant.resource)
    account, own_name = await locate(exchange, route, text_param(ref, field))
    params = {name: value for name, value in exchange.params.items() if name != "_meta"}
    params |= {"ref": ref | {field: own_name}} | passed_on(exchange)
    try:
        async with within_limits(Call(exchange, account.spec.name, own_name)):
            return await exchange.gateway.pool.request(
                account, exchange.method, params, None, principal_id=exchange.principal.id
            )
    except RpcError as error:
        # We offer completion when any one server does.
        if error.code != METHOD_NOT_FOUND:
            raise
        return {"completion": {"values": []}}
