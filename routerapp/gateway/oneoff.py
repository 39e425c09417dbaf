"""One tool call from synchronous code, a command or an admin page, with the same policy and audit as any other."""

import asyncio
from dataclasses import replace

from routerapp.catalog.decision import Scope
from routerapp.catalog.options import ViewName
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json
from routerapp.gateway.calls.call import Call, Trail
from routerapp.gateway.runtime import Gateway
from routerapp.gateway.sessions.sessions import Client
from routerapp.store.snapshots import Person


def call_tool(
    slug: str, caller_name: str, client: str, server: str, tool: str, arguments: object, person: Person | None = None
) -> Json:
    """`caller_name` stands where the audit row has a key's name. Every failure is a result with `isError`."""
    params = {"name": "invoke_tool", "arguments": {"server": server, "tool": tool, "arguments": arguments}}

    async def call(gateway: Gateway) -> Json:
        if (tenant := await gateway.directory.reload(slug)) is None:
            raise ToolcribError(f"There is no tenant {slug}.")
        local = tenant.local_principal(caller_name, ViewName.ROUTER, person)
        principal = replace(local, whole_results=True, scope=Scope(app_tools=True))
        made = Call(tenant, principal, Client(name=client), method="tools/call", params=params, trail=Trail())
        return await gateway.dispatcher.call_tool(made)

    async def call_alone() -> Json:
        async with Gateway.running() as gateway:
            gateway.pool.wait_for_starts()
            return await call(gateway)

    if serving := Gateway.serving:
        return asyncio.run_coroutine_threadsafe(call(serving), serving.loop).result()
    return asyncio.run(call_alone())
