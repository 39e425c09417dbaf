"""What the HTTP transports share: the client, redirects, bounded bodies, and the meaning of a failure."""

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
from routerapp.core.masking.credentials import parts_of
from routerapp.core.masking.known import KnownSecrets
from routerapp.core.tasks import Tasks, off_loop
from routerapp.core.wire import Json
from routerapp.upstream.errors import RejectedError, SignInNeededError, UpstreamError
from routerapp.upstream.network.as_httpx import Body, dialled
from routerapp.upstream.network.http_client import BAD_HEADER, USER_AGENT, Auth, HttpClient, Response, broken
from routerapp.upstream.network.tls import Certificates
from routerapp.upstream.session.inbox import Inbox
from routerapp.upstream.session.intake import messages_in
from routerapp.upstream.spec import Host, ServerSpec
from routerapp.upstream.transports.link import TOO_LARGE, Link

EVENT_STREAM = "text/event-stream"
MAX_REDIRECTS = 5
REDIRECTS = (301, 302, 303, 307, 308)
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
_BLANK_OR_BOM = b" \t\r\n\xef\xbb\xbf"
_DOCUMENT_PATH = re.compile(r"(\.json|\.ya?ml|/openapi|/swagger|/api-docs)/?\Z", re.IGNORECASE)


@dataclass(frozen=True)
class ErrorResponse:
    """An answer that has no result. `message` is its JSON-RPC error message, or empty if it has none."""

    status: int
    message: Json
    text: str

    @classmethod
    def of(cls, status: int, body: bytearray, secrets: KnownSecrets) -> "ErrorResponse":
        messages = messages_in(body, secrets)
        if isinstance(messages, list) and messages and isinstance(error := messages[0].get("error"), dict):
            return cls(status, messages[0], str(error.get("message"))[:_REFUSAL_TEXT_BYTES])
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
    _is_one_shot = False

    def __init__(self, inbox: Inbox, spec: ServerSpec, mask: KnownSecrets, host: Host, auth: Auth | None) -> None:
        super().__init__(inbox)
        self._url = parse_url(spec.address)
        self._dialled = self._url, dialled(self._url)
        self._mask = mask
        self._auth = auth
        self._credentials = ""
        self._tasks = Tasks()
        self._connect_timeout = spec.connect_timeout
        # Compression would hold events back.
        self._headers = {"accept-encoding": "identity", "user-agent": USER_AGENT} | _headers_of(spec)
        if self._url.userinfo and not auth:
            self._headers["authorization"] = basic_credentials(self._url)
        self._mask_credentials(self._headers.get("authorization", ""))
        certificates = Certificates(spec.ca_cert, spec.client_cert, spec.client_key)
        self._client = HttpClient(host, spec.host_access, certificates, one_shot=self._is_one_shot)

    async def close(self) -> None:
        await self._tasks.cancel()
        await self._client.close()

    async def _request(
        self, method: str, url: httpx2.URL, headers: dict[str, str], body: Json | None = None
    ) -> Response:
        """The caller releases the response."""
        content = None if body is None else await wire.encode_fairly(self.inbox.tenant, body)
        for _ in range(MAX_REDIRECTS):
            send = partial(self._send, method, url, self._headers | headers, content)
            response = await (self._auth(send) if self._auth else send(""))
            if response.status not in REDIRECTS or "location" not in response.headers:
                return response
            response.release()
            target = self._redirected(url, response)
            if url == self._url:
                self._url = target
            url = target
        raise UpstreamError(f"The server redirected more than {MAX_REDIRECTS} times.")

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
            self._mask.add(*parts_of(credentials))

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
        if origin_of(target) != origin_of(url):
            raise UpstreamError(
                f"The server points to another origin, {target.scheme}://{target.netloc.decode()}, which is not "
                "followed. If you trust it, use it in the server's URL."
            )
        return target.copy_with(userinfo=url.userinfo)

    async def _read(
        self, response: Response, limit: int = 0, too_large: str = TOO_LARGE, start: bytes = b""
    ) -> bytearray:
        """Also releases the response."""
        body = bytearray(start)
        try:
            while len(body) <= (limit or MAX_UPSTREAM_MESSAGE_BYTES):
                if response.content.at_eof():
                    return body
                body += await response.content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise broken(error) from None
        finally:
            response.release()
        raise UpstreamError(too_large)

    async def _events(self, response: Response, start: bytes = b"") -> AsyncIterator[httpx2.ServerSentEvent]:
        stream = httpx2.Response(200, headers=_UTF8_EVENTS, stream=Body(response, start), request=_ANY_REQUEST)
        try:
            async for event in httpx2.EventSource(stream, MAX_UPSTREAM_MESSAGE_BYTES):
                yield event
        except httpx2.SSEError:
            raise UpstreamError(TOO_LARGE) from None
        except httpx2.HTTPError as error:
            raise broken(error) from None

    async def _refusal(self, response: Response, body: bytearray | None = None) -> ErrorResponse:
        body = await self._read(response) if body is None else body
        read = partial(ErrorResponse.of, response.status, body, self._mask)
        return read() if len(body) <= wire.FEW_BYTES else await off_loop(self.inbox.tenant, read)

    def _rejection(self, response: Response, message: Json) -> UpstreamError:
        status = response.status
        if status == HTTPStatus.UNAUTHORIZED:
            return SignInNeededError("The server answered HTTP 401: it needs a sign-in, or other credentials.")
        detail = f": {self._mask(str(message['error'].get('message')))[:300]}" if message else "."
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED) and not message:
            detail += " Check the path in its URL. That of an MCP server is often /mcp or /sse."
        phrase = httpx2.codes.get_reason_phrase(status)
        return self._rejected(f"The server answered HTTP {status} {phrase}".rstrip() + detail, status)

    def _rejected(self, reason: str, status: int) -> RejectedError:
        if _DOCUMENT_PATH.search(self._url.path):
            reason += " If this is an OpenAPI document, choose the transport OpenAPI, or give it with --openapi."
        return RejectedError(reason, status)


def is_success(response: Response) -> bool:
    return 200 <= response.status < 300


def is_client_error(response: Response) -> bool:
    return 400 <= response.status < 500


def media_type(response: Response) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


async def start_of(response: Response) -> bytes:
    """Enough of the body to tell JSON from an event stream. The caller must hand it to `_read` or `_events`."""
    start = b""
    try:
        while len(start) < len("event:") and b":" not in start and not response.content.at_eof():
            start = (start + await response.content.readany()).lstrip(_BLANK_OR_BOM)
    except BaseException as error:
        response.release()
        if isinstance(error, aiohttp.ClientError | OSError):
            raise broken(error) from None
        raise
    return start


def is_event_stream(response: Response, start: bytes) -> bool:
    """Servers and their proxies give each kind of body the other's label, and by then the call has run."""
    if start.startswith((b"{", b"[")):
        return False
    return start.startswith((b"data:", b"event:", b"id:", b"retry:", b":")) or media_type(response) == EVENT_STREAM


def _headers_of(spec: ServerSpec) -> dict[str, str]:
    headers = {
        name.strip().lower(): value.strip().encode(errors="replace").decode() for name, value in spec.headers.items()
    }
    if not all(map(_HEADER_NAME.fullmatch, headers)):
        raise UpstreamError(BAD_HEADER)
    return headers


def origin_of(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def basic_credentials(url: httpx2.URL) -> str:
    pair = f"{url.username}:{url.password}".encode()
    return f"Basic {base64.b64encode(pair).decode()}"


def parse_url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536:
            return url
    raise UpstreamError("The server's URL is not a valid http:// or https:// address.")
