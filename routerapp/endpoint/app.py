"""The ASGI app at /t/<tenant>/mcp: checks the Host, the Origin and the caller, and serves Streamable HTTP."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, urlsplit

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS, find_duplicated_routing_header
from mcp_types.jsonrpc import MISSING_REQUIRED_CLIENT_CAPABILITY, UNSUPPORTED_PROTOCOL_VERSION
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from routerapp.core import wire
from routerapp.core.errors import NO_OAUTH, RpcError, ToolcribError
from routerapp.core.protocol import HEADER_MISMATCH, METHOD_NOT_FOUND, REQUEST_CANCELLED
from routerapp.core.tasks import off_loop
from routerapp.core.wire import Json
from routerapp.endpoint.asgi import (
    Headers,
    HttpError,
    Receive,
    Reply,
    Scope,
    Send,
    read_body,
    send_body,
    send_json,
    send_refusal,
)
from routerapp.endpoint.cors import Application, allowing_origins
from routerapp.gateway.metrics import report_refusal
from routerapp.gateway.runtime import Gateway
from routerapp.gateway.sessions.sessions import Client, Exchange, has_envelope
from routerapp.gateway.sessions.streams import NoRoomForStreamError
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.store.apps import is_access_token
from routerapp.store.snapshots import Principal
from routerapp.store.suspension import suspension_notice
from routerapp.web.refusals import address_of, log_refused_key

logger = logging.getLogger(__name__)

_PATH = re.compile(r"/t/([^/]+)(/key)?/mcp(/?)")
_SCOPE = "mcp"
_LONGEST_HOPS = 500
_remembered_address = lru_cache(maxsize=4096)(address_of)
# The stateless era gives these errors an HTTP status wherever they arise.
_STATUS_BEARING = (METHOD_NOT_FOUND, MISSING_REQUIRED_CLIENT_CAPABILITY, HEADER_MISMATCH)


def with_mcp_endpoint(others: Application) -> Application:
    """Ahead of the router of other paths, which would take a twentieth of a call's time."""
    endpoint = allowing_origins(_serve_mcp)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (
            path := _PATH.fullmatch(scope["path"].removeprefix(scope.get("root_path", "")))
        ):
            await endpoint({**scope, "mcp_path": path}, receive, send)
        else:
            await others(scope, receive, send)

    return application


async def _serve_mcp(scope: Scope, receive: Receive, send: Send) -> None:
    slug, keys_only, slash = scope["mcp_path"].groups()
    gateway = Gateway.serving or Gateway.for_serving()
    headers = headers_of(scope)
    try:
        check_host_and_origin(headers)
        tenant, principal = await _authenticate(gateway, headers, slug, slash, bool(keys_only))
        await McpRequest(gateway, tenant, principal, scope, headers, receive, send).serve()
    except HttpError as error:
        report_refusal(error.status)
        if error.status == 401:
            log_refused_key(slug, _address_of(scope, headers), was_sent="authorization" in headers)
        await send_refusal(send, error)


async def resource_metadata(scope: Scope, receive: Receive, send: Send) -> None:
    """RFC 9728. Clients compare `resource` with the URL that was typed, so it keeps a trailing slash."""
    route, public = scope["url_route"]["kwargs"], settings.TOOLCRIB_PUBLIC_URL
    try:
        is_on = await Gateway.for_serving().directory.has_oauth(route["tenant"])
    except ToolcribError:
        return await send_json(send, 503, {"error": "temporarily_unavailable"}, [(b"retry-after", b"5")])
    if not is_on:
        return await no_oauth(scope, receive, send)
    metadata = {
        "resource": public + _path_of(**route),
        "authorization_servers": [public],
        "scopes_supported": [_SCOPE],
        "bearer_methods_supported": ["header"],
    }
    return await send_json(send, 200, metadata)


async def no_oauth(scope: Scope, receive: Receive, send: Send) -> None:
    await send_json(send, 404, NO_OAUTH)


def headers_of(scope: Scope) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}


def check_host_and_origin(headers: Mapping[str, str]) -> None:
    """Django's own checks do not run on this route."""
    host, origin = headers.get("host", ""), headers.get("origin")
    if not _is_our_host(host):
        raise HttpError(403, "This Host is not allowed. TOOLCRIB_PUBLIC_URL sets the address that clients use.")
    if origin is not None and not _is_allowed_origin(origin.lower(), host):
        raise HttpError(403, "This Origin is not allowed. TOOLCRIB_ALLOWED_ORIGINS lists the pages that may call.")


async def _authenticate(
    gateway: Gateway, headers: Mapping[str, str], tenant: str, slash: str, keys_only: bool
) -> tuple[LiveTenant, Principal]:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    try:
        found = await gateway.directory.authenticate(tenant, secret.strip()) if scheme.lower() == "bearer" else None
    except ToolcribError as error:
        logger.error("A key cannot be checked: %s", error)
        raise HttpError(503, "The gateway cannot check keys at the moment. Its log says why.") from None
    if found and not (keys_only and found[1].app_pk):
        gateway.usage.mark_used(found[1])
        return found
    # One answer for every cause, so that it tells nobody which keys exist, or which tenants that have OAuth off.
    advice, challenge = "Send a valid key for this tenant, as Authorization: Bearer KEY.", 'Bearer realm="toolcrib"'
    is_suspended = False
    with suppress(ToolcribError):
        if not keys_only and await gateway.directory.has_oauth(tenant):
            metadata = f"{settings.TOOLCRIB_PUBLIC_URL}/.well-known/oauth-protected-resource{_path_of(tenant, slash)}"
            advice = "Log in with OAuth, or send a valid key for this tenant as Authorization: Bearer KEY."
            challenge += ', error="invalid_token"' if secret else ""
            challenge += f', resource_metadata="{metadata}", scope="{_SCOPE}"'
        is_suspended = await gateway.directory.is_suspended(tenant, secret.strip())
    if is_suspended:
        advice = suspension_notice()
        # An app answers a 401 with a log-in. A client with a key would begin OAuth, and hide the reason.
        if not is_access_token(secret.strip()):
            raise HttpError(403, advice)
    raise HttpError(401, advice, [(b"www-authenticate", challenge.encode())])


def _address_of(scope: Scope, headers: Mapping[str, str]) -> str | None:
    return _remembered_address((scope.get("client") or [""])[0], headers.get("x-forwarded-for", "")[-_LONGEST_HOPS:])


def _path_of(tenant: str, slash: str = "") -> str:
    return f"/t/{quote(tenant)}/mcp{slash}"


@lru_cache(maxsize=64)
def _is_our_host(host: str) -> bool:
    return validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


def _is_allowed_origin(origin: str, host: str) -> bool:
    return origin in settings.TOOLCRIB_ALLOWED_ORIGINS or _is_our_origin(origin, host)


def _is_our_origin(origin: str, host: str) -> bool:
    """The public URL, or the port that was asked for under another of our names, as localhost is for 127.0.0.1."""
    scheme, _, authority = origin.partition("://")
    same_port = split_domain_port(authority)[1] == split_domain_port(host)[1]
    public = urlsplit(settings.TOOLCRIB_PUBLIC_URL)
    return scheme == public.scheme and (authority == public.netloc or (same_port and _is_our_host(authority)))


@dataclass(slots=True)
class McpRequest:
    """One HTTP request from an authenticated principal."""

    gateway: Gateway
    tenant: LiveTenant
    principal: Principal
    scope: Scope
    headers: dict[str, str]
    receive: Receive
    send: Send

    def serve(self) -> Awaitable[None]:
        match self.scope["method"]:
            case "POST":
                return self._post()
            case "GET":
                return self._get()
            case "DELETE":
                return self._delete()
        raise HttpError(405, "Use POST.", [(b"allow", b"POST, GET, DELETE")])

    async def _post(self) -> None:
        if (body := await read_body(self.receive, self.headers.get("content-length", ""))) is None:
            return
        message = None
        try:
            if len(body) <= wire.FEW_BYTES:
                message = wire.parse_message(body)
            else:
                message = await off_loop(self.tenant.snapshot.slug, wire.parse_message, body)
            del body
            if isinstance(message, list):
                await self._take_batch(wire.checked_batch(message, self._handshake_client().version))
            else:
                await self._take(wire.checked_message(message))
        except HttpError:
            raise
        except RpcError as error:
            status = ERROR_CODE_HTTP_STATUS.get(error.code, 400)
            await send_json(self.send, status, wire.error_response(wire.id_of(message), error))

    async def _get(self) -> None:
        client = self._session_client()
        reply = self._reply()
        try:
            with self.gateway.streams.of_session(self.tenant, self.principal, client, reply.emit) as stream:
                reply.open_stream()
                reply.watch(stream.closed.set, is_standing=True)
                await stream.closed.wait()
        except NoRoomForStreamError as error:
            headers = [(b"retry-after", b"30"), (b"connection", b"close")]
            raise HttpError(429 if error.is_own_limit else 503, error.message, headers) from None
        finally:
            reply.close()
        await reply.finish(200, None)

    async def _delete(self) -> None:
        await self.gateway.sessions.end(self._session_client())
        await send_body(self.send, 200)

    def _take(self, message: Json) -> Awaitable[None]:
        if not wire.is_request(message):
            return self._accept(message)
        if self._is_stateless(message):
            self._refuse_repeated_headers()
            return self._answer(Client.from_envelope(message, self.headers), message, self._reply())
        if message["method"] == "initialize":
            client = Client.from_handshake(message.get("params") or {})
            session_id = self.gateway.sessions.id_for(self.principal, client)
            return self._answer(client, message, self._reply([(b"mcp-session-id", session_id.encode())]))
        return self._answer(self._handshake_client(), message, self._reply())

    async def _accept(self, message: Json) -> None:
        if not self._is_stateless(message):
            await self.gateway.dispatcher.accept(self._handshake_client(), message)
        await send_body(self.send, 202)

    async def _answer(self, client: Client, message: Json, reply: Reply) -> None:
        exchange = self._exchange(client, message, reply)
        reply.watch(exchange.hang_up, is_standing=exchange.method == "subscriptions/listen")
        try:
            response = await self.gateway.dispatcher.answer(exchange)
        finally:
            reply.close()
        if response is None and not reply.takes_stream:
            response = wire.error_response(exchange.id, RpcError(REQUEST_CANCELLED, "Request cancelled."))
        code = response["error"]["code"] if response and "error" in response else None
        status = ERROR_CODE_HTTP_STATUS[code] if client.stateless and code in _STATUS_BEARING else 200
        await reply.finish(status, response)

    async def _take_batch(self, messages: list[Json]) -> None:
        client, reply = self._handshake_client(), self._reply()
        exchanges = [self._exchange(client, message, reply) for message in messages if wire.is_request(message)]
        for message in messages:
            if not wire.is_request(message):
                await self.gateway.dispatcher.accept(client, message)
        if not exchanges:
            await send_body(self.send, 202)
            return

        def hang_up() -> None:
            for exchange in exchanges:
                exchange.hang_up()

        reply.watch(hang_up)
        try:
            responses = await asyncio.gather(*map(self.gateway.dispatcher.answer, exchanges))
        finally:
            reply.close()
        await reply.finish(200, [response for response in responses if response] or None)

    def _exchange(self, client: Client, message: Json, reply: Reply) -> Exchange:
        if self.gateway.stopping:
            raise HttpError(503, "The gateway is stopping. The request did not run.", [(b"retry-after", b"1")])
        outlet = reply.emit if reply.takes_stream else None
        exchange = self.gateway.sessions.new_exchange(self.tenant, self.principal, client, message, outlet)
        exchange.headers = self.headers
        exchange.address = _address_of(self.scope, self.headers)
        return exchange

    def _reply(self, headers: Headers = ()) -> Reply:
        return Reply(
            self.receive, self.send, self.tenant.snapshot.slug, self.headers.get("accept", "").lower(), headers
        )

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
