"""`subscriptions/listen`: the stateless era's standing stream."""

from contextlib import suppress

from routerapp.core import mcp_tasks
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.limits import MAX_SUBSCRIPTIONS, TOO_MANY_SUBSCRIPTIONS
from routerapp.core.protocol import INVALID_PARAMS, INVALID_REQUEST, SUBSCRIPTION_KEY
from routerapp.core.wire import Json
from routerapp.gateway.calls.call import Call
from routerapp.gateway.methods.routing import Router
from routerapp.gateway.sessions.sessions import Exchange
from routerapp.gateway.sessions.streams import LISTS, Stream, Streams
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.upstream.pool.pool import Pool


class Listener:
    def __init__(self, router: Router, streams: Streams, pool: Pool) -> None:
        self._router = router
        self._streams = streams
        self._pool = pool

    async def listen(self, exchange: Exchange) -> Json:
        if exchange.outlet is None:
            raise RpcError(INVALID_REQUEST, "subscriptions/listen needs an Accept header that lists text/event-stream.")
        self._streams.check_room(exchange.tenant, exchange.principal)
        lists, uris = _wanted(exchange.params.get("notifications"))
        if exchange.params["notifications"].get("taskIds"):  # never acknowledged, so the client polls
            mcp_tasks.require_declared(exchange.client.capabilities)
        tag = {"_meta": {SUBSCRIPTION_KEY: exchange.id}}

        def notify(method: str, params: Json) -> None:
            exchange.notify(method, params | tag)

        # Nothing may come before the acknowledgement, which has to wait for the upstreams' answers.
        early: list[tuple[str, Json]] = []
        stream = Stream(self._pool, exchange.tenant, exchange.principal, lambda *message: early.append(message), lists)
        with self._streams.holding(stream):
            honoured: Json = {f"{name}ListChanged": True for name in lists}
            if followed := [uri for uri in uris if await self._follow(exchange, stream, uri)]:
                honoured["resourceSubscriptions"] = followed
            for message in [("notifications/subscriptions/acknowledged", {"notifications": honoured}), *early]:
                notify(*message)
            stream.notify = notify
            await stream.closed.wait()
        return tag

    async def _follow(self, exchange: Exchange, stream: Stream, uri: str) -> bool:
        """A resource that cannot be followed is left out of the acknowledgement, but a limit refuses the request."""
        try:
            account, _ = await self._router.locate(exchange, LiveTenant.resource, uri)
        except RpcError:
            return False

        async def follow(call: Call) -> Json:
            with suppress(ToolcribError):
                await stream.follow(uri)
            return {}

        await self._router.within_limits(exchange, account, follow)
        return stream.follows(uri)


def _wanted(wanted: object) -> tuple[list[str], list[str]]:
    if not isinstance(wanted, dict):
        raise RpcError(INVALID_PARAMS, 'Invalid params: "notifications" must be an object.')
    uris = wanted.get("resourceSubscriptions") or []
    if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
        raise RpcError(INVALID_PARAMS, 'Invalid params: "resourceSubscriptions" must be a list of URIs.')
    if len(uris) > MAX_SUBSCRIPTIONS:
        raise RpcError(INVALID_PARAMS, TOO_MANY_SUBSCRIPTIONS)
    return [name for name in LISTS if wanted.get(f"{name}ListChanged") is True], uris
