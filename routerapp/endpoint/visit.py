"""One HTTP request from a caller whose key is good, in either era of Streamable HTTP."""

import asyncio
from dataclasses import dataclass

from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS, find_duplicated_routing_header
from mcp_types.jsonrpc import (
    HEADER_MISMATCH,
    METHOD_NOT_FOUND,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    UNSUPPORTED_PROTOCOL_VERSION,
)
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from routerapp.core.errors import RpcError
from routerapp.core.wire import Json
from routerapp.endpoint.asgi import Headers, HttpError, Receive, Scope, Send, read_body, send_empty, send_json
from routerapp.endpoint.reply import Reply
from routerapp.gateway import jsonrpc
from routerapp.gateway.methods import dispatch
from routerapp.gateway.runtime import Gateway
from routerapp.gateway.sessions.client import Client, has_envelope
from routerapp.gateway.sessions.exchange import Exchange
from routerapp.gateway.tenants.directory import LiveTenant
from routerapp.store.snapshots import Principal

# The stateless era gives these errors an HTTP status wherever they arise.
_STATUS_BEARING = (METHOD_NOT_FOUND, MISSING_REQUIRED_CLIENT_CAPABILITY, HEADER_MISMATCH)
_REQUEST_CANCELLED = -32800


@dataclass(slots=True)
class Visit:
    gateway: Gateway
    tenant: LiveTenant
    principal: Principal
    scope: Scope
    headers: dict[str, str]
    receive: Receive
    send: Send

    async def post(self) -> None:
        body = await read_body(self.receive, self.headers.get("content-length", ""))
        message = None
        try:
            message = jsonrpc.parse(body)
            if isinstance(message, list):
                await self._take_batch(jsonrpc.checked_batch(message, self._handshake_client().version))
            else:
                await self._take(jsonrpc.checked(message))
        except HttpError:
            raise
        except RpcError as error:
            status = ERROR_CODE_HTTP_STATUS.get(error.code, 400)
            await send_json(self.send, status, jsonrpc.error_response(jsonrpc.id_of(message), error))

    async def get(self) -> None:
        client = self._session_client()
        reply = self._reply()
        reply.open_stream()
        serving = asyncio.create_task(
            self.gateway.streams.serve_session(self.tenant, self.principal, client, reply.emit)
        )
        reply.watch(serving.cancel)
        try:
            await asyncio.wait([serving])
        finally:
            serving.cancel()
            reply.close()
        await reply.finish(200, None)

    async def delete(self) -> None:
        await self.gateway.sessions.end(self._session_client())
        await send_empty(self.send, 200)

    async def _take(self, message: Json) -> None:
        if not jsonrpc.is_request(message):
            if not self._is_stateless(message):
                await dispatch.accept(self.gateway, self._handshake_client(), message)
            await send_empty(self.send, 202)
        elif self._is_stateless(message):
            self._refuse_repeated_headers()
            await self._answer(Client.from_envelope(message, self.headers), message, self._reply())
        elif message["method"] == "initialize":
            client = Client.from_handshake(message.get("params") or {})
            session_id = self.gateway.sessions.id_for(self.principal, client)
            await self._answer(client, message, self._reply([(b"mcp-session-id", session_id.encode())]))
        else:
            await self._answer(self._handshake_client(), message, self._reply())

    async def _answer(self, client: Client, message: Json, reply: Reply) -> None:
        exchange = self._exchange(client, message, reply)
        reply.watch(exchange.hang_up)
        try:
            response = await dispatch.answer(exchange)
        finally:
            reply.close()
        if response is None and not reply.takes_stream:
            response = jsonrpc.error_response(exchange.id, RpcError(_REQUEST_CANCELLED, "Request cancelled."))
        code = response["error"]["code"] if response and "error" in response else None
        status = ERROR_CODE_HTTP_STATUS[code] if client.stateless and code in _STATUS_BEARING else 200
        await reply.finish(status, response)

    async def _take_batch(self, messages: list[Json]) -> None:
        client, reply = self._handshake_client(), self._reply()
        exchanges = [self._exchange(client, message, reply) for message in messages if jsonrpc.is_request(message)]
        for message in messages:
            if not jsonrpc.is_request(message):
                await dispatch.accept(self.gateway, client, message)
        if not exchanges:
            await send_empty(self.send, 202)
            return

        def hang_up() -> None:
            for exchange in exchanges:
                exchange.hang_up()

        reply.watch(hang_up)
        try:
            responses = await asyncio.gather(*map(dispatch.answer, exchanges))
        finally:
            reply.close()
        await reply.finish(200, [response for response in responses if response] or None)

    def _exchange(self, client: Client, message: Json, reply: Reply) -> Exchange:
        if self.gateway.stopping:
            raise HttpError(503, "The gateway is stopping. The request did not run.", [(b"retry-after", b"1")])
        exchange = Exchange.of(self.gateway, self.tenant, self.principal, client, message)
        exchange.outlet = reply.emit if reply.takes_stream else None
        exchange.headers = self.headers if client.stateless else None
        return exchange

    def _reply(self, headers: Headers = ()) -> Reply:
        return Reply(self.receive, self.send, self.headers.get("accept", "").lower(), headers)

    def _is_stateless(self, message: Json) -> bool:
        return has_envelope(message) or self.headers.get("mcp-protocol-version") in MODERN_PROTOCOL_VERSIONS

    def _handshake_client(self) -> Client:
        """A request with no session is served too, as from a client that can answer no questions."""
        version = self.headers.get("mcp-protocol-version")
        if version is not None and version not in KNOWN_PROTOCOL_VERSIONS:
            data = {"supported": list(KNOWN_PROTOCOL_VERSIONS), "requested": version}
            raise RpcError(UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version", data)
        if "mcp-session-id" in self.headers:
            return self._session_client()
        return Client(version) if version in HANDSHAKE_PROTOCOL_VERSIONS else Client()

    def _session_client(self) -> Client:
        session_id = self.headers.get("mcp-session-id")
        if session_id is None:
            raise HttpError(405, "Use POST. Only a session has a GET stream, or can be deleted.", [(b"allow", b"POST")])
        if (client := self.gateway.sessions.resume(self.principal, session_id)) is None:
            raise HttpError(404, "This session has ended or is not this key's. Send initialize again.")
        return client

    def _refuse_repeated_headers(self) -> None:
        lines = ((name.decode("latin-1"), "") for name, _ in self.scope["headers"])
        if len(self.scope["headers"]) > len(self.headers) and (name := find_duplicated_routing_header(lines)):
            raise RpcError(HEADER_MISMATCH, f"The {name} header appears more than once.")
