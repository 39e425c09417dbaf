"""Lets the web pages in TOOLCRIB_ALLOWED_ORIGINS call an MCP endpoint. They send a key, so cookies are not allowed."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from django.conf import settings

from routerapp.endpoint.asgi import Receive, Scope, Send, send_body

Application = Callable[[Scope, Receive, Send], Awaitable[None]]

_EXPOSED = (b"access-control-expose-headers", b"mcp-session-id, www-authenticate, retry-after")
_PREFLIGHT = [(b"access-control-allow-methods", b"POST, GET, DELETE"), (b"access-control-max-age", b"600")]


def allowing_origins(inner: Application) -> Application:
    allowed = {origin.encode() for origin in settings.TOOLCRIB_ALLOWED_ORIGINS}

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        if (origin := headers.get(b"origin", b"")).lower() not in allowed:
            return await inner(scope, receive, send)
        permission = [(b"access-control-allow-origin", origin), (b"vary", b"origin")]
        if scope["method"] == "OPTIONS":
            # Each tool may have Mcp-Param-* headers of its own, so no fixed list would do.
            asked = (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b""))
            return await send_body(send, 200, b"", [*permission, *_PREFLIGHT, asked])

        async def send_with_permission(event: Mapping[str, Any]) -> None:
            if event["type"] == "http.response.start":
                event = {**event, "headers": [*event["headers"], *permission, _EXPOSED]}
            await send(event)

        return await inner(scope, receive, send_with_permission)

    return application if allowed else inner
