"""Builds the client that all outbound HTTP uses, with the address guard."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Iterable
from ipaddress import ip_address
from typing import Any

import httpcore2
import httpx2

from routerapp import __version__
from routerapp.upstream.errors import AddressRefusedError, UnreachableError, UpstreamError
from routerapp.upstream.network.addresses import Network, is_permitted
from routerapp.upstream.network.proxies import Proxy, environment_proxy
from routerapp.upstream.network.tls import Certificates, explain_without_options, ssl_context
from routerapp.upstream.spec import Host

# Each call in flight holds a socket, so a cap would make quick calls queue behind slow ones. Idle sockets are
# dropped before the five seconds after which Node and uvicorn close theirs.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=4)
_SECONDS_PER_SPARE_ADDRESS = 3

# These log whole URLs and headers, which may hold credentials.
for _name in ("httpx2", "httpcore2"):
    logging.getLogger(_name).setLevel(logging.WARNING)


def open_client(
    host: Host, host_access: bool, certificates: Certificates | None = None, **kwargs: Any
) -> httpx2.AsyncClient:
    """Without host access, a request to a private address raises `AddressRefusedError` before any packet is sent,
    unless there is an egress proxy to decide that. A proxy or a certificate that fails raises `UnreachableError`.

    `certificates` is None where there are no such options to suggest, as for a webhook.
    """
    transport = _Routes(host, host_access, certificates)
    client = httpx2.AsyncClient(transport=transport, trust_env=False, **kwargs)
    if client.headers["user-agent"].startswith("python-httpx"):
        client.headers["user-agent"] = f"toolcrib/{__version__}"
    return client


def reason_of(error: BaseException) -> str:
    """The innermost cause is the one that says "refused" or "name not known"."""
    reason = str(error) or type(error).__name__
    cause = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return reason_of(cause) if cause and (str(cause) or cause.__cause__) else reason


class _Routes(httpx2.AsyncBaseTransport):
    """Chooses the route to each origin at its first request."""

    def __init__(self, host: Host, host_access: bool, certificates: Certificates | None) -> None:
        self._host = host
        self._host_access = host_access
        self._certificates = certificates
        self._routes: dict[tuple[str, bytes], _Route] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._routes:
            self._routes[origin] = self._route_to(request.url)
        if self._host.egress_proxy and not self._host_access:
            request.headers.pop("proxy-authorization", None)  # a tenant's header would replace the operator's
        return await self._routes[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for route in list(self._routes.values()):
            await route.aclose()

    def _route_to(self, url: httpx2.URL) -> "_Route":
        if self._host_access:
            return _Route(self._certificates, environment_proxy(f"{url.scheme}://{url.netloc.decode()}"))
        if self._host.egress_proxy:
            return _Route(self._certificates, Proxy("TOOLCRIB_EGRESS_PROXY", self._host.egress_proxy))
        # Any other proxy would resolve the name itself, where the guard cannot check it.
        return _GuardedRoute(self._certificates, self._host.allowed_networks)


class _Route(httpx2.AsyncHTTPTransport):
    """The connections to one origin. When a proxy or a certificate fails, the error names its setting."""

    def __init__(self, certificates: Certificates | None, proxy: Proxy | None = None) -> None:
        self._context = ssl_context(certificates or Certificates())
        try:
            super().__init__(verify=self._context, limits=_LIMITS, proxy=proxy.url if proxy else None)
        except httpx2.InvalidURL:
            raise UnreachableError(f"The proxy in {proxy and proxy.variable} is not a valid URL.") from None
        self._certificates = certificates
        self._proxy = proxy
        self._has_answered = False

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await super().handle_async_request(request)
        except (httpx2.NetworkError, httpx2.ProxyError, httpx2.RemoteProtocolError, ssl.SSLError) as error:
            self._raise_explained(request.url, error)
            raise
        if self._proxy and response.status_code == httpx2.codes.PROXY_AUTHENTICATION_REQUIRED:
            await response.aclose()
            self._raise_explained(request.url, httpx2.ProxyError("407 Proxy Authentication Required"))
        self._has_answered = True
        return response

    def _raise_explained(self, url: httpx2.URL, error: Exception) -> None:
        target = url.netloc.decode() + (f" through the proxy in {self._proxy.variable}" if self._proxy else "")
        if problem := self._certificates.explain(error) if self._certificates else explain_without_options(error):
            raise UnreachableError(f"Cannot connect to {target}: {problem}") from None
        if isinstance(error, httpx2.ConnectError | httpx2.ProxyError):
            raise UnreachableError(f"Cannot connect to {target}: {reason_of(error)}") from None
        # In TLS 1.3 a client certificate is checked after the handshake, and many servers refuse it with no alert.
        if self._certificates and url.scheme == "https" and not self._has_answered:
            raise UpstreamError(
                f"The connection to {target} broke before any answer ({reason_of(error).rstrip('.')}). "
                f"If it wants a client certificate, {self._certificates.client_advice}."
            ) from None


class _GuardedRoute(_Route):
    def __init__(self, certificates: Certificates | None, allowed: tuple[Network, ...]) -> None:
        super().__init__(certificates)
        # httpx2 has no argument for the network backend.
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=self._context,
            max_connections=_LIMITS.max_connections,
            max_keepalive_connections=_LIMITS.max_keepalive_connections,
            keepalive_expiry=_LIMITS.keepalive_expiry,
            network_backend=_GuardedBackend(allowed),
        )


class _GuardedBackend(httpcore2.AsyncNetworkBackend):
    """Resolves once and dials the address that it checked, so a name cannot change in between."""

    def __init__(self, allowed: tuple[Network, ...]) -> None:
        self._allowed = allowed
        self._backend = httpcore2.AnyIOBackend()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        *spares, last = await self._permitted_addresses(host, port)
        for address in spares:
            try:
                return await self._backend.connect_tcp(address, port, _SECONDS_PER_SPARE_ADDRESS)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return await self._backend.connect_tcp(last, port, timeout)

    async def _permitted_addresses(self, host: str, port: int) -> list[str]:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise httpcore2.ConnectError(str(error)) from error
        addresses = dict.fromkeys(str(entry[4][0]) for entry in found)
        permitted = [address for address in addresses if is_permitted(ip_address(address), self._allowed)]
        if not permitted:
            raise AddressRefusedError(
                f"{host} is a loopback, private or link-local address, which a server without host access may not "
                "reach. An operator can add its network to TOOLCRIB_ALLOWED_NETWORKS, or give the server host access."
            )
        return permitted
