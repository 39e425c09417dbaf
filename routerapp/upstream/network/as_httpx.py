"""The guarded client behind httpx2's interface, for the SDK's OAuth and for the rare requests of our own."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import httpx2
from yarl import URL

from routerapp.upstream.errors import AddressRefusedError, UpstreamError
from routerapp.upstream.network.http_client import USER_AGENT, HttpClient, Response, reason_of
from routerapp.upstream.network.tls import Certificates
from routerapp.upstream.spec import Host

# It logs whole URLs, which may hold credentials.
logging.getLogger("httpx2").setLevel(logging.WARNING)


def open_client(
    host: Host, host_access: bool, certificates: Certificates | None = None, **kwargs: Any
) -> httpx2.AsyncClient:
    """A request fails as it does with `HttpClient`, or with one of httpx2's errors."""
    transport = _Transport(HttpClient(host, host_access, certificates, raw=True))
    return httpx2.AsyncClient(transport=transport, trust_env=False, headers={"user-agent": USER_AGENT}, **kwargs)


async def post(host: Host, url: str, body: bytes, headers: dict[str, str], patience: float, host_access: bool) -> str:
    """What went wrong, if anything. It quotes neither the URL's path nor the answer, which is not even read."""
    try:
        async with (
            asyncio.timeout(patience),
            open_client(host, host_access, timeout=None) as client,
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            return "" if response.is_success else f"It answered with status {response.status_code}."
    except AddressRefusedError:
        return "Its address is private. An operator can add the network to TOOLCRIB_ALLOWED_NETWORKS."
    except UpstreamError as error:
        return f"It could not be reached. {error}"
    except TimeoutError:
        return "It did not answer in time."
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"It could not be reached ({type(error).__name__})."


def dialled(url: httpx2.URL) -> URL:
    """Without its user and password, which belong in a header."""
    return URL(str(url.copy_with(userinfo=b"", fragment=None)), encoded=True)


class Body(httpx2.AsyncByteStream):
    def __init__(self, response: Response, start: bytes = b"") -> None:
        """`start` has been read already."""
        self._response, self._start = response, start

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._start:
            yield self._start
        try:
            while chunk := await self._response.content.readany():
                yield chunk
        except (aiohttp.ClientError, OSError) as error:
            raise httpx2.ReadError(reason_of(error)) from None

    async def aclose(self) -> None:
        self._response.release()


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, client: HttpClient) -> None:
        self._client = client

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        seconds = request.extensions.get("timeout", {})
        timeout = aiohttp.ClientTimeout(connect=seconds.get("connect"), sock_read=seconds.get("read"))
        content = await request.aread() or None
        try:
            response = await self._client.send(
                request.method, dialled(request.url), dict(request.headers), content, timeout
            )
        except TimeoutError:
            raise httpx2.TimeoutException("It did not answer in time.", request=request) from None
        return httpx2.Response(response.status, headers=list(response.raw_headers), stream=Body(response))

    async def aclose(self) -> None:
        await self._client.close()
