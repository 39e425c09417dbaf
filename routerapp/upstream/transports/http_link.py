"""What both HTTP transports share: the client, redirects, bounded bodies, and the meaning of a failure."""

import base64
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

import aiohttp
import httpx2

from routerapp.core import wire
from routerapp.core.limits import MAX_UPSTREAM_MESSAGE_BYTES
from routerapp.core.masking import Mask
from routerapp.core.tasks import Tasks, off_loop
from routerapp.core.wire import Json
from routerapp.upstream.errors import RejectedError, SignInNeededError, UpstreamError
from routerapp.upstream.network.as_httpx import Body, dialled
from routerapp.upstream.network.http_client import BAD_HEADER, USER_AGENT, Auth, HttpClient, Response, broken
from routerapp.upstream.network.tls import Certificates
from routerapp.upstream.session.inbox import Inbox
from routerapp.upstream.spec import Host, ServerSpec
from routerapp.upstream.transports.link import TOO_LARGE, Link

EVENT_STREAM = "text/event-stream"
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9a-z]+")
# httpx2's parser of event streams takes one of its own responses.
_UTF8_EVENTS = httpx2.Headers({"content-type": f"{EVENT_STREAM}; charset=utf-8-sig"})
_ANY_REQUEST = httpx2.Request("GET", "/")

# The specification says 404, but many servers tell of a lost session only in words, and under any status.
_LOST_SESSION = re.compile(
    r"\b(no|invalid|unknown|expired|missing|stale|bad)\b(?! request)[^.:]{0,30}session"
    r"|session.{0,60}(not.found|expired|invalid|unknown|terminated|closed|not (valid|active|exist)|no longer)"
    r"|not initialized",
    re.IGNORECASE,
)
_REFUSAL_TEXT_BYTES = 2000


@dataclass(frozen=True)
class ErrorResponse:
    """An answer that has no result. `message` is its JSON-RPC error message, or empty if it has none."""

    status: int
    message: Json
    text: str

    @classmethod
    def of(cls, status: int, body: bytearray) -> "ErrorResponse":
        with suppress(ValueError):
            message = wire.decode_leniently(body)
            if isinstance(message, dict) and isinstance(message.get("error"), dict):
                return cls(status, message, str(message["error"].get("message"))[:_REFUSAL_TEXT_BYTES])
        return cls(status, {}, body[:_REFUSAL_TEXT_BYTES].decode(errors="replace"))

    @property
    def code(self) -> object:
        return self.message.get("error", {}).get("code")

    @property
    def says_session_is_lost(self) -> bool:
        return bool(_LOST_SESSION.search(self.text.replace("_", " ")))

    def resembles(self, other: "ErrorResponse") -> bool:
        """The texts may differ by an id or a time."""
        return (self.status, self.code, self.says_session_is_lost) == (
            other.status,
            other.code,
            other.says_session_is_lost,
        )


class HttpLink(Link):
    def __init__(self, inbox: Inbox, spec: ServerSpec, mask: Mask, host: Host, auth: Auth | None) -> None:
        super().__init__(inbox)
        self._url = _parse_url(spec.url)
        self._dialled = self._url, dialled(self._url)
        self._mask = mask
        self._auth = auth
        self._credentials = ""
        self._tasks = Tasks()
        self._connect_timeout = spec.connect_timeout
        # Compression would hold events back.
        self._headers = {"accept-encoding": "identity", "user-agent": USER_AGENT} | _headers_of(spec)
        if self._url.userinfo and not auth:
            pair = f"{self._url.username}:{self._url.password}".encode()
            self._headers["authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        self._mask_credentials(self._headers.get("authorization", ""))
        self._client = HttpClient(host, spec.host_access, Certificates(spec.ca_cert, spec.client_cert, spec.client_key))

    async def close(self) -> None:
        await self._tasks.cancel()
        await self._client.close()

    async def _request(
        self, method: str, url: httpx2.URL, headers: dict[str, str], body: Json | None = None
    ) -> Response:
        """The caller releases the response."""
        content = None if body is None else await wire.encode_fairly(self.inbox.tenant, body)
        for _ in range(_MAX_REDIRECTS):
            send = partial(self._send, method, url, self._headers | headers, content)
            response = await (self._auth(send) if self._auth else send(""))
            if response.status not in _REDIRECTS or "location" not in response.headers:
                return response
            response.release()
            target = self._redirected(url, response)
            if url == self._url:
                self._url = target
            url = target
        raise UpstreamError(f"The server redirected more than {_MAX_REDIRECTS} times.")

    async def _send(
        self, method: str, url: httpx2.URL, headers: dict[str, str], content: bytes | None, credentials: str
    ) -> Response:
        if credentials:
            self._mask_credentials(credentials)
            headers = headers | {"authorization": credentials}
        if url is not self._dialled[0]:
            self._dialled = url, dialled(url)
        try:
            return await self._client.send(method, self._dialled[1], headers, content)
        except TimeoutError as error:  # the system's own, since we set none
            raise broken(error) from None

    def _mask_credentials(self, credentials: str) -> None:
        """An OAuth token is in no setting, and the server may quote it in any answer."""
        if credentials != self._credentials:
            self._credentials = credentials
            self._mask.add(credentials.rpartition(" ")[2])

    def _redirected(self, url: httpx2.URL, response: Response) -> httpx2.URL:
        target = self._within_origin(url, response.headers["location"])
        if response.status not in (307, 308):
            raise UpstreamError(
                f"The server redirects to {target.path} with HTTP {response.status}, and only 307 and 308 are "
                "followed. Correct the server's URL."
            )
        return target if target.query else target.copy_with(query=url.query or None)

    def _within_origin(self, url: httpx2.URL, reference: str) -> httpx2.URL:
        """Headers and tokens go with every request, so they must never be led elsewhere."""
        try:
            target = url.join(reference)
        except (httpx2.InvalidURL, ValueError):
            raise UpstreamError("The server points to an address that is not a valid URL.") from None
        if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
            raise UpstreamError(
                f"The server points to another origin, {target.scheme}://{target.netloc.decode()}, which is not "
                "followed. If you trust it, use it in the server's URL."
            )
        return target.copy_with(userinfo=url.userinfo)

    async def _read(self, response: Response) -> bytearray:
        """Also releases the response."""
        body = bytearray()
        try:
            while not response.content.at_eof():
                body += await response.content.readany()
                if len(body) > MAX_UPSTREAM_MESSAGE_BYTES:
                    raise UpstreamError(TOO_LARGE)
        except (aiohttp.ClientError, OSError) as error:
            raise broken(error) from None
        finally:
            response.release()
        return body

    async def _events(self, response: Response) -> AsyncIterator[httpx2.ServerSentEvent]:
        stream = httpx2.Response(200, headers=_UTF8_EVENTS, stream=Body(response), request=_ANY_REQUEST)
        try:
            async for event in httpx2.EventSource(stream, MAX_UPSTREAM_MESSAGE_BYTES):
                yield event
        except httpx2.SSEError:
            raise UpstreamError(TOO_LARGE) from None
        except httpx2.HTTPError as error:
            raise broken(error) from None

    async def _refusal(self, response: Response) -> ErrorResponse:
        return await self._refusal_in(response, await self._read(response))

    async def _refusal_in(self, response: Response, body: bytearray) -> ErrorResponse:
        if len(body) <= wire.FEW_BYTES:
            return ErrorResponse.of(response.status, body)
        return await off_loop(self.inbox.tenant, ErrorResponse.of, response.status, body)

    def _rejection(self, response: Response, message: Json) -> UpstreamError:
        status = response.status
        if status == HTTPStatus.UNAUTHORIZED:
            return SignInNeededError("The server answered HTTP 401: it needs a sign-in, or other credentials.")
        detail = f": {self._mask(str(message['error'].get('message')))[:300]}" if message else "."
        phrase = httpx2.codes.get_reason_phrase(status)
        return RejectedError(f"The server answered HTTP {status} {phrase}".rstrip() + detail, status)


def is_success(response: Response) -> bool:
    return 200 <= response.status < 300


def is_client_error(response: Response) -> bool:
    return 400 <= response.status < 500


def media_type(response: Response) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


def _headers_of(spec: ServerSpec) -> dict[str, str]:
    headers = {
        name.strip().lower(): value.strip().encode(errors="replace").decode() for name, value in spec.headers.items()
    }
    if not all(map(_HEADER_NAME.fullmatch, headers)):
        raise UpstreamError(BAD_HEADER)
    return headers


def _parse_url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536:
            return url
    raise UpstreamError("The server's URL is not a valid http:// or https:// address.")
