"""/healthz, /readyz and /metrics. They check no Host, since probes and scrapers address a worker by its IP address."""

import asyncio
from contextlib import suppress

from django.conf import settings
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from routerapp.control.access.tokens import metrics_reader
from routerapp.control.actor import Actor
from routerapp.endpoint.asgi import Receive, Scope, Send, send_body, send_json
from routerapp.gateway.metrics import MAX_LABELLED_SERVERS, ServersUp, exposition
from routerapp.gateway.runtime import Gateway
from routerapp.store.health import servers_up
from routerapp.store.thread import DatabaseAwayError

_UNCACHED = [(b"cache-control", b"no-store")]


async def healthz(scope: Scope, receive: Receive, send: Send) -> None:
    """The event loop answers. No outage shows here, because a restart would not end it."""
    await send_json(send, 200, {"status": "ok"}, _UNCACHED)


async def readyz(scope: Scope, receive: Receive, send: Send) -> None:
    """From what the worker's own heartbeats last found, so that a caller with no key causes no query."""
    gateway = Gateway.for_serving()
    database_is_away = gateway.audit.is_failing or bool(gateway.reader.failure)
    redis = "away" if gateway.bus.is_away else "ok"
    state = {
        "status": "draining" if gateway.stopping else "unavailable" if database_is_away else "ok",
        "database": "away" if database_is_away else "ok",
        "redis": redis if settings.TOOLCRIB_REDIS_URL else "unused",
    }
    await send_json(send, 200 if state["status"] == "ok" else 503, state, _UNCACHED)


async def metrics(scope: Scope, receive: Receive, send: Send) -> None:
    gateway = Gateway.for_serving()
    if refusal := await _refusal(gateway, dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")):
        status, message = refusal
        challenge = [(b"www-authenticate", b'Bearer realm="toolcrib"')] if status == 401 else []
        return await send_json(send, status, {"error": message}, challenge)
    gateway.set_gauges()
    body = await asyncio.to_thread(exposition)
    with suppress(DatabaseAwayError):
        body += ServersUp(await gateway.writer.run(servers_up, MAX_LABELLED_SERVERS)).exposition()
    with suppress(DatabaseAwayError):
        body += await gateway.keeper.exposition()
    return await send_body(send, 200, body, [(b"content-type", CONTENT_TYPE_PLAIN_0_0_4.encode()), *_UNCACHED])


async def _refusal(gateway: Gateway, authorization: str) -> tuple[int, str] | None:
    scheme, _, secret = authorization.partition(" ")
    with suppress(DatabaseAwayError):
        user = await gateway.writer.run(metrics_reader, secret.strip()) if scheme.lower() == "bearer" else None
        if user is None:
            return 401, "Send an operator's API token, as Authorization: Bearer TOKEN."
        return None if Actor.of(user, "api").is_operator else (403, "Only an operator may read the metrics.")
    return 503, "The token cannot be checked while the database is away."
