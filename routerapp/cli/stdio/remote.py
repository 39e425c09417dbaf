"""The bridge's side of Streamable HTTP: sends one message to a gateway, and yields what comes back."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any, cast

import httpx
import httpx2

from routerapp import __version__
from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.upstream.network.proxies import environment_proxy

_CONNECT_SECONDS = 10
# Each call in flight holds a socket. Idle ones are dropped before uvicorn closes them, at five seconds.
_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=4)
_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "TOOLCRIB_KEY is wrong, expired or revoked, or it is not a key of the tenant in the URL.",
    HTTPStatus.NOT_FOUND: "A tenant's URL ends in /t/SLUG/mcp.",
}


class GatewayError(ToolcribError):
    """`answer` is the gateway's own JSON-RPC error, if it sent one that the client should see."""

    def __init__(self, message: str, status: int | None = None, answer: wire.Json | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.answer = answer


class Remote:
    def __init__(self, url: str, key: str) -> None:
        self._url = _checked_url(url)
        self._shown_url = self._url.copy_with(userinfo=b"", query=None)
        headers = {
            "authorization": f"Bearer {_checked_key(key)}",
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
            "user-agent": f"toolcrib/{__version__}",
        }
        timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        proxy = environment_proxy(str(self._url))
        self._route = f" through the proxy in {proxy.variable}" if proxy else ""
        transport = httpx.AsyncHTTPTransport(limits=_LIMITS, proxy=proxy.url if proxy else None)
        self._client = httpx.AsyncClient(headers=headers, timeout=timeout, transport=transport)

    async def close(self) -> None:
        await self._client.aclose()

    @asynccontextmanager
    async def exchange(
        self, method: str, headers: dict[str, str], message: object = None
    ) -> AsyncIterator[httpx.Response]:
        """Raises GatewayError for a failing status or a broken connection."""
        content = None if message is None else wire.encode(message)
        try:
            async with self._client.stream(method, self._url, headers=headers, content=content) as response:
                if not response.is_success:
                    raise self._refusal(response, await response.aread())
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            cause = str(error) or "no answer"
            where = f"{self._shown_url}{self._route}"
            raise GatewayError(f"Cannot reach the gateway at {where} ({cause}). Is it running?") from None
        except httpx.HTTPError as error:
            raise self.lost(type(error).__name__) from None

    async def messages(self, response: httpx.Response) -> AsyncIterator[Any]:
        try:
            if response.headers.get("content-type", "").startswith("text/event-stream"):
                # httpx has no parser of events. This one reads only what both libraries' responses have.
                async for event in httpx2.EventSource(cast(httpx2.Response, response), max_event_size=None):
                    if event.data.strip():
                        yield wire.decode(event.data)
            elif body := await response.aread():
                yield wire.decode(body)
        except (ValueError, httpx2.SSEError):
            raise GatewayError(f"{self._shown_url} does not answer in MCP. {_ADVICE[HTTPStatus.NOT_FOUND]}") from None

    def lost(self, cause: str) -> GatewayError:
        return GatewayError(f"The connection to {self._shown_url} broke ({cause}). A call in flight may have run.")

    def _refusal(self, response: httpx.Response, body: bytes) -> GatewayError:
        status = response.status_code
        summary = f"The gateway at {self._shown_url} answered HTTP {status}."
        if status != HTTPStatus.UNAUTHORIZED:
            with suppress(ValueError, KeyError, TypeError):
                answer = wire.decode(body)["error"]
                return GatewayError(f"{summary} {answer['message']}", status, answer)
        if response.has_redirect_location:
            target = response.headers["location"].partition("?")[0]
            return GatewayError(f"{summary} The key is not sent on to {target}: correct the URL.", status)
        return GatewayError(f"{summary} {_ADVICE.get(status, response.reason_phrase)}", status)


def _checked_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 65_536:
            return url
    raise ToolcribError("Give the tenant's URL, such as https://tools.example.com/t/default/mcp.")


def _checked_key(key: str) -> str:
    key = key.removeprefix("Bearer ")
    if not (key and key.isascii() and key.isprintable()):
        raise ToolcribError("Set TOOLCRIB_KEY to a key of the remote tenant. `toolcrib key add NAME` makes one there.")
    return key
