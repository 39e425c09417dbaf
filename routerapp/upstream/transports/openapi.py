"""A REST API that answers as a stateless MCP server: its document is the listing, and a call is one HTTP request."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from weakref import WeakValueDictionary

import httpx2

from routerapp.core import protocol, wire
from routerapp.core.errors import RpcError
from routerapp.core.limits import MAX_DOCUMENT_BYTES
from routerapp.core.masking.known import KnownSecrets
from routerapp.core.masking.settings import mask_url
from routerapp.core.results import error_result
from routerapp.core.tasks import off_loop
from routerapp.core.text import origin_in, quoted
from routerapp.core.wire import Json, as_object, as_text
from routerapp.upstream.errors import SignInNeededError, UnreachableError, UpstreamError
from routerapp.upstream.network.as_httpx import dialled
from routerapp.upstream.network.http_client import USER_AGENT, Auth, HttpClient, Response
from routerapp.upstream.network.tls import Certificates
from routerapp.upstream.openapi.arguments import Reserved
from routerapp.upstream.openapi.document import DOCUMENT_TOO_LARGE, Document, read_file
from routerapp.upstream.openapi.operations import Api
from routerapp.upstream.openapi.replies import result_of
from routerapp.upstream.openapi.requests import HttpRequest, build, is_quick
from routerapp.upstream.openapi.styles import ArgumentError
from routerapp.upstream.session.inbox import Inbox, Request
from routerapp.upstream.spec import Host, ServerSpec
from routerapp.upstream.transports.http_headers import trace_headers
from routerapp.upstream.transports.http_link import (
    MAX_REDIRECTS,
    REDIRECTS,
    HttpLink,
    basic_credentials,
    is_success,
    origin_of,
    parse_url,
)

_ACCEPT_DOCUMENT = {"accept": "application/json, application/yaml, */*;q=0.8"}

# So that a thousand people's connections hold one copy, and a document that has not changed is not converted again.
_CONVERTED: WeakValueDictionary[tuple[str, bytes, Reserved], Api] = WeakValueDictionary()


class OpenApiLink(HttpLink):
    transport = "openapi"
    # People share the connection, so no cookie may pass from one call to the next.
    _is_one_shot = True
    _api: Api

    def __init__(self, inbox: Inbox, spec: ServerSpec, mask: KnownSecrets, host: Host, auth: Auth | None) -> None:
        super().__init__(inbox, spec, mask, host, auth)
        self._spec = spec
        self._base = self._url
        self._reserved = Reserved.of(self._headers, self._url.query.decode())
        self._anonymous = HttpClient(host, spec.host_access, Certificates(spec.ca_cert), one_shot=True)
        self._is_listed = False
        self._was_unreachable = False

    async def open(self) -> None:
        await self._load()

    async def deliver(self, request: Request, message: Json) -> None:
        try:
            reply = wire.response(request.id, await self._answer(message))
        except RpcError as error:
            reply = wire.error_response(request.id, error)
        await self.inbox.receive(await wire.encode_fairly(self.inbox.tenant, reply), request)

    async def send(self, message: Json) -> None:
        """An API takes no notifications."""

    async def close(self) -> None:
        await self._anonymous.close()
        await super().close()

    async def _answer(self, message: Json) -> Json:
        match message["method"]:
            case "server/discover":
                about = self._api.info | {protocol.LEFT_OUT_KEY: self._api.left_out}
                versions = [protocol.STATELESS_VERSION]
                return {"supportedVersions": versions, "capabilities": {"tools": {}}, "serverInfo": about}
            case "tools/list":
                if self._is_listed:
                    await self._load()
                if self._was_unreachable:
                    await self._require_api()
                self._is_listed = True
                return {"tools": self._api.tools}
            case "tools/call":
                return await self._call(message["params"], trace_headers(message))
        raise RpcError(protocol.METHOD_NOT_FOUND, "An OpenAPI server has only tools.")

    async def _call(self, params: Json, tracing: dict[str, str]) -> Json:
        tenant, name, arguments = self.inbox.tenant, as_text(params.get("name")), as_object(params.get("arguments"))
        if name not in self._api.operations:
            raise RpcError(protocol.INVALID_PARAMS, f"The document has no operation {quoted(name)}.")
        base, make = self._base, partial(build, self._api, name, arguments, self._reserved)
        try:
            request = make() if is_quick(self._api, name, arguments) else await off_loop(tenant, make)
        except ArgumentError as error:
            return error_result(f"Invalid arguments: {error}")
        headers = tracing | request.headers | self._headers
        if "cookie" in request.headers and "cookie" in self._headers:
            headers["cookie"] += f"; {request.headers['cookie']}"
        # Unlike the server's other headers, its Content-Type cannot stand for every operation's.
        if "content-type" in request.headers:
            headers["content-type"] = request.headers["content-type"]
        send = partial(self._authorized, request.method, headers, request.content)
        try:
            response = await _following(send, _url_of(request, base), request.method)
        except UnreachableError:
            self._was_unreachable = True
            raise
        self._was_unreachable = False
        body = await self._read(response)
        convert = partial(result_of, request.method, response.status, response.headers, bytes(body), self._mask)
        return convert() if len(body) <= wire.FEW_BYTES else await off_loop(tenant, convert)

    async def _require_api(self) -> None:
        """A listing marks the server as up, and reading the document does not show that the API is back."""
        try:
            (await self._send("HEAD", self._base, {"user-agent": USER_AGENT}, None, "")).release()
        except UnreachableError:
            raise
        except UpstreamError:
            pass  # it took the connection, and need not answer a HEAD
        self._was_unreachable = False

    async def _authorized(
        self, method: str, headers: dict[str, str], content: bytes | None, url: httpx2.URL
    ) -> Response:
        send = partial(self._send, method, url, headers, content)
        return await (self._auth(send) if self._auth else send(""))

    async def _load(self) -> None:
        source, tenant = self._spec.openapi.strip(), self.inbox.tenant
        # PostgREST does serve its document at its base URL, which ends in a slash.
        if source == self._spec.url.strip() and not self._url.path.endswith("/"):
            raise UpstreamError(
                "The server's URL is the document's own address. Give the API's base URL there, or leave it blank."
            )
        if origin_in(source):
            data = await self._fetch(parse_url(source))
        elif self._spec.host_access and self._spec.url:
            data = await asyncio.to_thread(read_file, source)
        else:
            raise UpstreamError("An OpenAPI document in a file needs host access and a base URL.")
        api = await off_loop(tenant, _converted, tenant, data, self._reserved)
        self._api, self._base = api, self._url if self._spec.url else _base_in(api, parse_url(source))

    async def _fetch(self, url: httpx2.URL) -> bytes:
        """The server's credentials are for its API, so a document at another origin is asked for without them."""
        own = {"authorization": basic_credentials(url)} if url.userinfo else {}

        def anonymously(target: httpx2.URL) -> Awaitable[Response]:
            return self._anonymous.send(
                "GET", dialled(target), _ACCEPT_DOCUMENT | own | {"user-agent": USER_AGENT}, None
            )

        is_ours = origin_of(url) == origin_of(self._url)
        send = (
            partial(self._authorized, "GET", self._headers | own | _ACCEPT_DOCUMENT, None) if is_ours else anonymously
        )
        response = await _following(send, url, "GET")
        if is_success(response):
            return bytes(await self._read(response, MAX_DOCUMENT_BYTES, DOCUMENT_TOO_LARGE))
        response.release()
        answer = f"The OpenAPI document's address answered HTTP {response.status}"
        if response.status == HTTPStatus.UNAUTHORIZED and is_ours:
            raise SignInNeededError(f"{answer}: it needs a sign-in, or other credentials.")
        if location := response.headers.get("location"):
            target = quoted(mask_url(location))
            raise UpstreamError(f"{answer}, and points to {target}. If you trust that, give it as the document.")
        raise UpstreamError(f"{answer}." if is_ours else f"{answer}. Credentials go only to the base URL's origin.")


async def _following(send: Callable[[httpx2.URL], Awaitable[Response]], url: httpx2.URL, method: str) -> Response:
    """Follows a redirect only within the origin, and a write only where the status says that it has not run."""
    statuses = REDIRECTS if method in ("GET", "HEAD") else (307, 308)
    for _ in range(MAX_REDIRECTS):
        response = await send(url)
        location = response.headers.get("location") if response.status in statuses else None
        if not location or (target := _joined(url, location)) is None or origin_of(target) != origin_of(url):
            return response
        response.release()
        url = target
    raise UpstreamError(f"The server redirected more than {MAX_REDIRECTS} times.")


def _converted(tenant: str, data: bytes, reserved: Reserved) -> Api:
    key = tenant, hashlib.sha256(data).digest(), reserved
    return _CONVERTED.get(key) or _CONVERTED.setdefault(key, Api(Document(data), reserved))


def _base_in(api: Api, document: httpx2.URL) -> httpx2.URL:
    """Only an admin may choose where calls and credentials go. A document may choose no more than the path."""
    base = _joined(document, api.server)
    if base is None or origin_of(base) != origin_of(document):
        raise UpstreamError(
            f"The document puts its API at {quoted(api.server)}, which is not the document's own origin. "
            "If you trust that address, give it as the server's URL."
        )
    return base.copy_with(query=None)


def _url_of(request: HttpRequest, base: httpx2.URL) -> httpx2.URL:
    path, _, query = base.raw_path.decode().partition("?")
    query = "&".join(filter(None, (query, request.query)))
    return base.copy_with(raw_path=f"{path.rstrip('/')}{request.path}{query and '?'}{query}".encode())


def _joined(url: httpx2.URL, reference: str) -> httpx2.URL | None:
    try:
        return url.join(reference)
    except (httpx2.InvalidURL, ValueError):
        return None
