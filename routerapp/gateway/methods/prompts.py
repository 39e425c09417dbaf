"""Prompts, and completion of the arguments of prompts and resource templates."""

from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS, METHOD_NOT_FOUND
from routerapp.core.wire import Json, as_object, text_param
from routerapp.gateway.calls.call import Call
from routerapp.gateway.methods.routing import Router
from routerapp.gateway.sessions.sessions import Exchange
from routerapp.gateway.tenants.listings import Listings
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.upstream.pool.pool import Pool


class Prompts:
    def __init__(self, router: Router, listings: Listings, pool: Pool) -> None:
        self._router = router
        self._listings = listings
        self._pool = pool

    async def list_prompts(self, exchange: Exchange) -> Json:
        await self._listings.await_new(exchange.tenant, exchange.principal)
        return {"prompts": exchange.catalog.namespace.prompts}

    async def get_prompt(self, exchange: Exchange) -> Json:
        return await self._router.invoke_at(exchange, LiveTenant.prompt, "name", exchange.params.get("arguments"))

    async def complete(self, exchange: Exchange) -> Json:
        ref = as_object(exchange.params.get("ref"))
        if ref.get("type") not in ("ref/prompt", "ref/resource"):
            raise RpcError(INVALID_PARAMS, 'Invalid params: "ref" must name a prompt or a resource template.')
        field, route = ("name", LiveTenant.prompt) if ref["type"] == "ref/prompt" else ("uri", LiveTenant.resource)
        account, own_name = await self._router.locate(exchange, route, text_param(ref, field))
        params = {name: value for name, value in exchange.params.items() if name != "_meta"}
        params["ref"] = ref | {field: own_name}

        async def send(call: Call) -> Json:
            caller_id = call.principal.caller_id
            return await self._pool.request(account, call.method, params | call.passed_on, None, caller_id=caller_id)

        try:
            return await self._router.within_limits(exchange, account, send)
        except RpcError as error:
            # We offer completion when any one server does.
            if error.code != METHOD_NOT_FOUND:
                raise
            return {"completion": {"values": []}}
