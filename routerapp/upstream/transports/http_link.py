"""What both HTTP transports share: the client, redirects, bounded bodies, and the meaning of a failure."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus

import httpx2

from routerapp.core import wire
from routerapp.core.limits import MAX_UPSTREAM_MESSAGE_BYTES
from routerapp.core.masking import Mask
from routerapp.core.tasks import Tasks
from routerapp.core.wire import Json
from routerapp.upstream.errors import RejectedError, SignInNeededError, UpstreamError
from routerapp.upstream.network.http_client import open_client, reason_of
from routerapp.upstream.network.tls import Certificates
from routerapp.upstream.session.inbox import Inbox
from routerapp.upstream.spec import Host, ServerSpec
from routerapp.upstream.transports.link import TOO_LARGE, Link

EVENT_STREAM = "text/event-stream"
_MAX_REDIRECTS = 5
_BAD_HEADER = "One of the server's headers has a name or value that HTTP does not allow."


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
    def __init__(self, inbox: Inbox, spec: ServerSpec, mask: Mask, host: Host, auth: httpx2.Auth | None) -> None:
        super().__init__(inbox)
        self._url = _parse_url(spec.url)
        self._mask = mask
        self._credentials = ""
        self._tasks = Tasks()
        self._connect_timeout = spec.connect_timeout
        if not all(name.isascii() for name in spec.headers):
            raise UpstreamError(_BAD_HEADER)
        # Compression would hold events back. Timeouts belong to whole calls, not to single reads.
        headers = httpx2.Headers({"accept-encoding": "identity"})
        headers.update({_as_bytes(name): _as_bytes(value) for name, value in spec.headers.items()})
        certificates = Certificates(spec.ca_cert, spec.client_cert, spec.client_key)
        self._client = open_client(host, spec.host_access, certificates, auth=auth, headers=headers, timeout=None)

    async def close(self) -> None:
        await self._tasks.cancel()
        await self._client.aclose()

    async def _request(
        self, method: str, url: httpx2.URL, headers: dict[str, str], body: Json | None = None
    ) -> httpx2.Response:
        """The caller closes the response."""
        content = None if body is None else wire.encode(body)
        for _ in range(_MAX_REDIRECTS):
            if self._client.is_closed:
                raise UpstreamError("The connection was closed.")
            with self._translating():
                request = self._client.build_request(method, url, headers=headers, content=content)
                response = await self._client.send(request, stream=True)
            self._mask_token(request)
            if not response.has_redirect_location:
                return response
            await response.aclose()
            target = self._redirected(url, response)
            if url == self._url:
                self._url = target
            url = target
        raise UpstreamError(f"The server redirected more than {_MAX_REDIRECTS} times.")

    def _mask_token(self, request: httpx2.Request) -> None:
        """An OAuth token is in no setting, and the server may quote it in any answer."""
        if (credentials := request.headers.get("authorization", "")) != self._credentials:
            self._credentials = credentials
            self._mask.add(credentials.rpartition(" ")[2])

    def _redirected(self, url: httpx2.URL, response: httpx2.Response) -> httpx2.URL:
        target = self._within_origin(url, response.headers["location"])
        if response.status_code not in (307, 308):
            raise UpstreamError(
                f"The server redirects to {target.path} with HTTP {response.status_code}, and only 307 and 308 are "
                "followed. Correct the server's URL."
            )
        return target if target.query else target.copy_with(query=url.query or None)

    def _within_origin(self, url: httpx2.URL, reference: str) -> httpx2.URL:
        """Headers and tokens go with every request, so they must never be led elsewhere."""
        with self._translating():
            target = url.join(reference)
        if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
            raise UpstreamError(
                f"The server points to another origin, {target.scheme}://{target.netloc.decode()}, which is not "
                "followed. If you trust it, use it in the server's URL."
            )
        return target.copy_with(userinfo=url.userinfo)

    async def _read(self, response: httpx2.Response) -> bytearray:
        body = bytearray()
        with self._translating():
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_UPSTREAM_MESSAGE_BYTES:
                    raise UpstreamError(TOO_LARGE)
        return body

    async def _events(self, response: httpx2.Response) -> AsyncIterator[httpx2.ServerSentEvent]:
        response.encoding = "utf-8-sig"
        with self._translating():
            async for event in httpx2.EventSource(response, MAX_UPSTREAM_MESSAGE_BYTES):
                yield event

    async def _refusal(self, response: httpx2.Response) -> ErrorResponse:
        return ErrorResponse.of(response.status_code, await self._read(response))

    def _rejection(self, response: httpx2.Response, message: Json) -> UpstreamError:
        status = response.status_code
        if status == HTTPStatus.UNAUTHORIZED:
            return SignInNeededError("The server answered HTTP 401: it needs a sign-in, or other credentials.")
        detail = f": {self._mask(str(message['error'].get('message')))[:300]}" if message else "."
        phrase = httpx2.codes.get_reason_phrase(status)
        return RejectedError(f"The server answered HTTP {status} {phrase}".rstrip() + detail, status)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except httpx2.SSEError:
            raise UpstreamError(TOO_LARGE) from None
        except httpx2.LocalProtocolError:  # its text quotes the header
            raise UpstreamError(_BAD_HEADER) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, httpx2.StreamError, OSError) as error:
            raise UpstreamError(f"The connection to the server broke: {reason_of(error)}") from None


def media_type(response: httpx2.Response) -> str:
    content_type: str = response.headers.get("content-type", "")
    return content_type.partition(";")[0].strip().lower()


def _as_bytes(text: str) -> bytes:
    return text.strip().encode(errors="replace")


def _parse_url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536:
            return url
    raise UpstreamError("The server's URL is not a valid http:// or https:// address.")
