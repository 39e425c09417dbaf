"""One client on standard input and output, in either era."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from routerapp.catalog.options import ViewName
from routerapp.cli.stdio.standard_streams import Send, input_lines, is_too_long, on_stop_signal, protocol_output
from routerapp.core import wire
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.limits import BODY_TOO_LARGE
from routerapp.core.protocol import INTERNAL_ERROR, METHOD_NOT_FOUND
from routerapp.core.wire import Json
from routerapp.gateway.runtime import Gateway
from routerapp.gateway.sessions.sessions import Client, Exchange, has_envelope
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.store.snapshots import Principal

_SECONDS_TO_BEGIN = 0.02
_ROOTS_SECONDS = 10
_OUTSIDE_ANY_REQUEST = {"id": 0, "method": ""}


def serve_stdio(slug: str, view: ViewName | None = None, *, start_servers: bool = False) -> None:
    """Returns at the end of input, once the calls in flight are answered, or on a signal, which cancels them."""
    with protocol_output() as send:
        asyncio.run(_serve(slug, view, start_servers, send))


async def _serve(slug: str, view: ViewName | None, start_servers: bool, send: Send) -> None:
    async with Gateway.running() as gateway:
        roots = _ClientRoots()
        gateway.pool.serve_only(roots)  # before loading the tenant, which starts its new servers
        if (tenant := await gateway.directory.reload(slug)) is None:
            raise ToolcribError(f"There is no tenant {slug}.")
        conversation = _Conversation(gateway, tenant, tenant.local_principal("stdio", view), send, roots)
        reading = asyncio.create_task(conversation.read())
        on_stop_signal(partial(conversation.break_off, reading))
        if start_servers:
            gateway.listings.start_all(tenant)
        with suppress(asyncio.CancelledError):
            await reading


class _ClientRoots:
    """Asks the client for its roots outside any call. A server may want them before the client has said who it is."""

    def __init__(self) -> None:
        self._exchange: Exchange | None = None
        self._is_known = asyncio.Event()

    def ask_on(self, exchange: Exchange | None) -> None:
        self._exchange = exchange
        self._is_known.set()

    async def roots(self) -> Json:
        await self._is_known.wait()
        if self._exchange is None or "roots" not in self._exchange.capabilities:
            raise RpcError(METHOD_NOT_FOUND, "The client cannot be asked for roots now.")
        try:
            return await asyncio.wait_for(self._exchange.ask("roots/list", {}), _ROOTS_SECONDS)
        except TimeoutError:
            raise RpcError(INTERNAL_ERROR, "The client did not answer.") from None


class _Conversation:
    def __init__(
        self, gateway: Gateway, tenant: LiveTenant, principal: Principal, send: Send, roots: _ClientRoots
    ) -> None:
        self._gateway, self._tenant, self._principal, self._send = gateway, tenant, principal, send
        self._roots = roots
        self._client = Client.from_handshake({"protocolVersion": ""})

    async def read(self) -> None:
        async for line in input_lines():
            self._gateway.background.start(self._reply_to(line))
        # The gateway's stop waits only for the requests that have begun.
        await asyncio.sleep(_SECONDS_TO_BEGIN)
        self._stop_asking()

    def break_off(self, reading: "asyncio.Task[None]") -> None:
        reading.cancel()
        for exchange in self._gateway.sessions.exchanges:
            exchange.cancel()

    def _stop_asking(self) -> None:
        """No answer to a question can arrive any more."""
        self._roots.ask_on(None)
        for exchange in self._gateway.sessions.exchanges:
            if exchange.unanswered:
                exchange.cancel()
            elif not exchange.client.stateless:
                exchange.client = replace(exchange.client, capabilities={})

    async def _reply_to(self, line: bytes) -> None:
        message = None
        try:
            if is_too_long(line):
                raise wire.invalid_request(BODY_TOO_LARGE)
            message = wire.parse_message(line)
            if isinstance(message, list):
                responses = await asyncio.gather(*map(self._take, wire.checked_batch(message, self._client.version)))
                reply: object = [response for response in responses if response]
            else:
                reply = await self._take(wire.checked_message(message))
        except RpcError as error:
            reply = wire.error_response(wire.id_of(message), error)
        if reply:
            self._send(reply)

    async def _take(self, message: Json) -> Json | None:
        if message.get("method") not in ("initialize", "server/discover", "ping"):
            self._roots.ask_on(self._exchange(self._client, _OUTSIDE_ANY_REQUEST))
        if message.get("method") == "notifications/roots/list_changed":
            self._gateway.pool.roots_changed()
        if not wire.is_request(message):
            await self._gateway.dispatcher.accept(self._client, message)
            return None
        if self._tenant.removed:
            raise wire.invalid_request(f"the tenant {self._tenant.snapshot.slug} is gone")
        if message["method"] == "initialize":
            self._open_session(message.get("params") or {})
        client = self._client
        if message["method"] != "initialize" and has_envelope(message):
            # The session is what lets a cancellation find its request.
            client = replace(Client.from_envelope(message), session=client.session)
        return await self._gateway.dispatcher.answer(self._exchange(client, message))

    def _exchange(self, client: Client, request: Json) -> Exchange:
        return self._gateway.sessions.new_exchange(self._tenant, self._principal, client, request, self._send)

    def _open_session(self, params: Json) -> None:
        self._client = replace(Client.from_handshake(params), session=self._client.session)
        self._gateway.background.start(self._pass_on_changes())

    async def _pass_on_changes(self) -> None:
        with self._gateway.streams.of_session(self._tenant, self._principal, self._client, self._send) as stream:
            await stream.closed.wait()
