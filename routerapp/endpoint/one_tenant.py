"""The ASGI app behind MCPico's `listen` block: one tenant at every path, with the file's token in place of a key."""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from routerapp.endpoint.app import McpRequest, check_host_and_origin, headers_of
from routerapp.endpoint.asgi import HttpError, Receive, Scope, Send, send_refusal
from routerapp.endpoint.lifespan import lifespan
from routerapp.gateway.runtime import Gateway
from routerapp.gateway.tenants.live import LiveTenant


@dataclass(frozen=True)
class OneTenant:
    """`is_local` says that only this machine can connect."""

    slug: str
    token: str | None = field(repr=False)
    is_local: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway = Gateway.for_serving()
        if scope["type"] == "lifespan":
            await asyncio.gather(self._start_servers(gateway), lifespan(scope, receive, send))
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await self._serve(gateway, scope, receive, send)

    async def _start_servers(self, gateway: Gateway) -> None:
        gateway.listings.start_all(await self._tenant(gateway))

    async def _serve(self, gateway: Gateway, scope: Scope, receive: Receive, send: Send) -> None:
        headers = headers_of(scope)
        try:
            self._admit(headers)
            tenant = await self._tenant(gateway)
            await McpRequest(gateway, tenant, tenant.local_principal("listen"), scope, headers, receive, send).serve()
        except HttpError as error:
            await send_refusal(send, error)

    def _admit(self, headers: Mapping[str, str]) -> None:
        # Other machines know this one by names that the file does not give. A web page always sends its Origin.
        if self.is_local or "origin" in headers:
            check_host_and_origin(headers)
        scheme, _, sent = headers.get("authorization", "").partition(" ")
        if self.token is None:
            return
        if scheme.lower() != "bearer" or not secrets.compare_digest(sent.strip().encode(), self.token.encode()):
            challenge = [(b"www-authenticate", b'Bearer realm="toolcrib"')]
            raise HttpError(401, "Send the token of listen.auth, as Authorization: Bearer TOKEN.", challenge)

    async def _tenant(self, gateway: Gateway) -> LiveTenant:
        if tenant := gateway.directory.loaded(self.slug) or await gateway.directory.reload(self.slug):
            return tenant
        raise HttpError(503, f"The tenant {self.slug} has been removed. Start toolcrib again.")
