"""Sends the SDK's OAuth requests through the guarded HTTP client."""

from contextlib import aclosing, suppress
from urllib.parse import parse_qsl

import httpx2
from mcp.client.oauth import OAuthUnavailableError

from routerapp.core.wire import decode, encode
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.network.as_httpx import open_client
from routerapp.upstream.network.tls import Certificates
from routerapp.upstream.spec import Host, ServerSpec

_MAX_REPLY_BYTES = 256 * 1024


class OAuthTransport(httpx2.AsyncBaseTransport):
    def __init__(self, spec: ServerSpec, host: Host) -> None:
        self._spec = spec
        self._host = host

    def client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(transport=self, trust_env=False)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            async with (
                open_client(self._host, self._spec.host_access, self._certificates_for(request.url)) as client,
                aclosing(await client.send(request, stream=True, follow_redirects=False)) as response,
            ):
                body = await _body(response)
        except UpstreamError as error:
            # Only its own errors make the SDK release the lock that it holds on the stored tokens.
            raise OAuthUnavailableError(str(error), reason="refused") from None
        return httpx2.Response(response.status_code, headers=response.headers, stream=httpx2.ByteStream(body))

    def _certificates_for(self, url: httpx2.URL) -> Certificates:
        """The client certificate is a credential, so it never goes to an origin that only the server named."""
        spec = self._spec
        given = (spec.url, spec.oauth.issuer, spec.oauth.token_url) if spec.oauth else (spec.url,)
        if any(_same_origin(url, text) for text in given):
            return Certificates(spec.ca_cert, spec.client_cert, spec.client_key)
        return Certificates(spec.ca_cert, withheld=bool(spec.client_cert))


def _same_origin(url: httpx2.URL, text: str) -> bool:
    with suppress(httpx2.InvalidURL):
        other = httpx2.URL(text.strip())
        return (url.scheme, url.netloc) == (other.scheme, other.netloc)
    return False


async def _body(response: httpx2.Response) -> bytes:
    media_type = response.headers.get("Content-Type", "").lower()
    if media_type.startswith("text/event-stream"):  # an MCP server answering discovery; it may never end
        return b""
    body = b""
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > _MAX_REPLY_BYTES:
            break
    if media_type.startswith("application/x-www-form-urlencoded"):  # GitHub's token reply; the SDK reads only JSON
        return encode(dict(parse_qsl(body.decode(errors="replace"))))
    return _slacks_user_token(body) or body


def _slacks_user_token(body: bytes) -> bytes | None:
    """Slack puts a person's token one level down, and separates its scopes with commas."""
    with suppress(ValueError):
        match decode(body):
            case {"authed_user": {"access_token": str()} as user, **rest} if not rest.get("access_token"):
                return encode(user | {"scope": str(user.get("scope") or "").replace(",", " ") or None})
    return None
