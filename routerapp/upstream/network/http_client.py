"""The client that all outbound HTTP uses, with the address guard."""

import errno
import io
import socket
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from typing import Any

import aiohttp
from aiohappyeyeballs import AddrInfoType
from yarl import URL

from routerapp import __version__
from routerapp.core.limits import MIB
from routerapp.upstream.errors import AddressRefusedError, UnreachableError, UpstreamError
from routerapp.upstream.network.addresses import is_permitted
from routerapp.upstream.network.proxies import Proxy, environment_proxy
from routerapp.upstream.network.tls import Certificates, explain_without_options, is_not_tls, ssl_context
from routerapp.upstream.spec import Host

Response = aiohttp.ClientResponse
# Sends a request with this Authorization header, or with the server's own if it is empty.
Send = Callable[[str], Awaitable[Response]]
# Sends a request as often as it takes to find a token that the server accepts.
Auth = Callable[[Send], Awaitable[Response]]

USER_AGENT = f"toolcrib/{__version__}"
BAD_HEADER = "One of the server's headers has a name or value that HTTP does not allow."

# Before the five seconds after which Node and uvicorn close their idle sockets.
_KEEP_ALIVE_SECONDS = 4
_LONGEST_HEADER = 64 * 1024
_NO_TIMEOUT = aiohttp.ClientTimeout()


class HttpClient:
    """Without host access, a request to a private address raises `AddressRefusedError` before any packet is sent,
    unless there is an egress proxy to decide that. A proxy or a certificate that fails raises `UnreachableError`.

    `certificates` is None where there are no such options to suggest, as for a webhook. A `raw` client keeps no cookies
    and decompresses nothing. A `one_shot` client keeps none either, and never sends a request again. No client follows
    a redirect.
    """

    def __init__(
        self,
        host: Host,
        host_access: bool,
        certificates: Certificates | None,
        raw: bool = False,
        one_shot: bool = False,
    ) -> None:
        self.is_closed = False
        self._host, self._host_access = host, host_access
        self._route = partial(_Route, certificates, raw, one_shot)
        self._routes: dict[tuple[str, str | None, int | None], _Route] = {}

    async def send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        content: bytes | None,
        timeout: aiohttp.ClientTimeout = _NO_TIMEOUT,
    ) -> Response:
        """Returns with the headers. The caller releases the response."""
        if self.is_closed:
            raise UpstreamError("The connection was closed.")
        origin = url.scheme, url.raw_host, url.port
        if origin not in self._routes:
            self._routes[origin] = self._route_to(url)
        if self._host.egress_proxy and not self._host_access:  # a tenant's header would replace the operator's
            headers = {name: value for name, value in headers.items() if name.lower() != "proxy-authorization"}
        return await self._routes[origin].send(method, url, headers, content, timeout)

    async def close(self) -> None:
        self.is_closed = True
        for route in self._routes.values():
            await route.close()

    def _route_to(self, url: URL) -> "_Route":
        if self._host_access:
            return self._route(environment_proxy(str(url.origin())))
        if self._host.egress_proxy:
            return self._route(Proxy("TOOLCRIB_EGRESS_PROXY", self._host.egress_proxy))
        # Any other proxy would resolve the name itself, where the guard cannot check it.
        return self._route(None, socket_factory=self._guarded_socket)

    def _guarded_socket(self, target: AddrInfoType) -> socket.socket:
        """Asked for each address as it is dialled, so a name cannot change after its check."""
        family, kind, protocol, _, (address, *_) = target
        if not is_permitted(ip_address(address), self._host.allowed_networks):
            raise _PrivateAddressError(errno.EPERM, "private address")
        return socket.socket(family, kind, protocol)


def reason_of(error: BaseException) -> str:
    """The innermost cause is the one that says "refused" or "name not known". The outer ones may quote the URL."""
    if error.__cause__ and (str(error.__cause__) or error.__cause__.__cause__):
        return reason_of(error.__cause__)
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{error.status} {error.message}" if error.status else error.message
    if isinstance(error, aiohttp.InvalidURL):
        return f"its address {error.description or 'is not valid'}"
    return str(error) or type(error).__name__


class _PrivateAddressError(OSError):
    """An `OSError`, so that the host's other addresses are still tried."""


class _Route:
    """The connections to one origin. When a proxy or a certificate fails, the error names its setting."""

    def __init__(
        self, certificates: Certificates | None, raw: bool, one_shot: bool, proxy: Proxy | None, **options: Any
    ) -> None:
        self._certificates, self._proxy = certificates, proxy
        self._has_answered = False
        self._connect_errors: tuple[type[Exception], ...] = (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError)
        # Each call in flight holds a socket, so a cap would make quick calls queue behind slow ones.
        options |= {"ssl": ssl_context(certificates or Certificates()), "limit": 0, "use_dns_cache": False}
        options["keepalive_timeout"] = _KEEP_ALIVE_SECONDS
        is_socks = proxy is not None and proxy.url.startswith("socks")
        try:
            connector = self._socks(proxy.url, options) if proxy and is_socks else aiohttp.TCPConnector(**options)
            proxy_url = URL(proxy.url) if proxy and not is_socks else None
        except ValueError:
            raise UnreachableError(f"The proxy in {proxy and proxy.variable} is not a valid URL.") from None
        self._session = aiohttp.ClientSession(
            connector=connector,
            proxy=proxy_url,
            # A balancer may keep a session on one machine by a cookie.
            cookie_jar=aiohttp.DummyCookieJar()
            if raw or one_shot
            else aiohttp.CookieJar(unsafe=True, quote_cookie=False),
            auto_decompress=not raw,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
            # It would call a POST with no body an octet stream.
            skip_auto_headers=["Content-Type"] if one_shot else None,
        )
        # aiohttp repeats a PUT or a DELETE whose connection breaks, and has no option for that.
        self._session._retry_connection = not one_shot

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], content: bytes | None, timeout: aiohttp.ClientTimeout
    ) -> Response:
        data = io.BytesIO(content) if content and len(content) > MIB else content  # a file is sent in parts
        try:
            response = await self._session.request(
                method, url, headers=headers, data=data, allow_redirects=False, timeout=timeout
            )
        except TimeoutError:
            raise
        except (aiohttp.ClientError, OSError, *self._connect_errors) as error:  # type: ignore[misc]
            raise self._explained(url, error) from None
        except ValueError:  # its text may quote the header
            raise UpstreamError(BAD_HEADER) from None
        if self._proxy and response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            response.close()
            raise UnreachableError(f"Cannot connect to {self._target(url)}: 407 Proxy Authentication Required")
        self._has_answered = True
        return response

    async def close(self) -> None:
        await self._session.close()

    def _socks(self, url: str, options: dict[str, Any]) -> aiohttp.BaseConnector:
        import aiohttp_socks

        self._connect_errors += (aiohttp_socks.ProxyError, aiohttp_socks.ProxyConnectionError)
        return aiohttp_socks.ProxyConnector.from_url(url.replace("socks5h:", "socks5:", 1), rdns=True, **options)

    def _target(self, url: URL) -> str:
        return f"{url.host_port_subcomponent}{f' through the proxy in {self._proxy.variable}' if self._proxy else ''}"

    def _explained(self, url: URL, error: Exception) -> UpstreamError:
        if isinstance(error.__cause__, _PrivateAddressError):
            return AddressRefusedError(
                f"{url.host} is a loopback, private or link-local address, which a server without host access may not "
                "reach. An operator can add its network to TOOLCRIB_ALLOWED_NETWORKS, or give the server host access."
            )
        target = self._target(url)
        if problem := self._certificates.explain(error) if self._certificates else explain_without_options(error):
            return UnreachableError(f"Cannot connect to {target}: {problem}")
        if isinstance(error, (*self._connect_errors, aiohttp.InvalidURL)):
            return UnreachableError(f"Cannot connect to {target}: {_slip_behind(error) or reason_of(error)}")
        # In TLS 1.3 a client certificate is checked after the handshake, and many servers refuse it with no alert.
        if self._certificates and url.scheme == "https" and not self._has_answered:
            return UpstreamError(
                f"The connection to {target} broke before any answer ({reason_of(error).rstrip('.')}). "
                f"If it wants a client certificate, {self._certificates.client_advice}."
            )
        if url.scheme == "http" and not (self._has_answered or self._proxy):
            return UpstreamError(f"{str(broken(error)).rstrip('.')}. Check the port, and whether it needs https://.")
        return broken(error)


def _slip_behind(error: Exception) -> str:
    """The part of a URL that is probably wrong, in place of an errno."""
    cause = getattr(error, "os_error", error)
    if is_not_tls(error):
        return "that port does not speak TLS. Check the port, or try http:// in place of https://."
    if isinstance(cause, socket.gaierror):
        return "the host's name could not be resolved. Check its spelling."
    if getattr(cause, "errno", None) == errno.ECONNREFUSED:
        return "the connection was refused. Check the port, and that the server is running."
    return ""


def broken(error: BaseException) -> UpstreamError:
    return UpstreamError(f"The connection to the server broke: {reason_of(error)}")
