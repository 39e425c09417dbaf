"""The endpoint's limit on bodies, for Django's routes. Django alone would spool a body of any size to disk."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from routerapp.endpoint.asgi import HttpError, Receive, Scope, Send, read_body, send_refusal


@dataclass(frozen=True)
class BodyLimit:
    application: Callable[[Scope, Receive, Send], Awaitable[None]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await read_body(receive, dict(scope["headers"]).get(b"content-length", b"").decode("latin-1"))
        except HttpError as error:
            return await send_refusal(send, error)
        if body is None:
            return None
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Mapping[str, Any]:
            return unread.pop() if unread else await receive()

        return await self.application(scope, replay, send)
