"""A plain TCP connection on a sandbox's behalf, under the address guard and the egress proxy."""

import asyncio
import socket
from ipaddress import ip_address

from yarl import URL

from routerapp.core.confinement.hosts import Destination
from routerapp.upstream.errors import AddressRefusedError, UnreachableError
from routerapp.upstream.network.addresses import is_permitted
from routerapp.upstream.network.proxies import Proxy, environment_proxy
from routerapp.upstream.spec import Host

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CONNECT_SECONDS = 10
_SOCKS_PORT = 1080
# Every server's lookups share a few threads.
_LOOKUPS_AT_ONCE = 2


class Tunnels:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._lookups = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    async def open(self, to: Destination, *, may_be_private: bool) -> Streams:
        """Raises `AddressRefusedError` or `UnreachableError`.

        The addresses that were checked are the ones dialled, so a name cannot change after its check. A private host
        never goes to a proxy, whose own loopback and network are not what was meant.
        """
        addresses = await self._look_up(to.host)
        public = [each for each in addresses if is_permitted(ip_address(each), self._host.allowed_networks)]
        if addresses and not public and not may_be_private:
            raise AddressRefusedError(f"{to} is a loopback, private or link-local address.")
        if (public or not addresses) and (proxy := self._proxy_for(to, may_be_private)):
            return await _through(proxy, to)
        for address in addresses if may_be_private else public:
            try:
                return await asyncio.wait_for(asyncio.open_connection(address, to.port), _CONNECT_SECONDS)
            except OSError:
                continue
        raise UnreachableError(f"Cannot connect to {to}.")

    async def _look_up(self, host: str) -> list[str]:
        """Empty if the name is not known here. A proxy may still know it."""
        try:
            async with self._lookups:
                found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except OSError:
            return []
        return [str(address[0]) for *_, address in found]

    def _proxy_for(self, to: Destination, may_be_private: bool) -> Proxy | None:
        if self._host.egress_proxy:
            return Proxy("TOOLCRIB_EGRESS_PROXY", self._host.egress_proxy)
        # Any other proxy would resolve the name itself, where the guard cannot check it.
        return environment_proxy(f"{'http' if to.port == 80 else 'https'}://{to}") if may_be_private else None


async def _through(proxy: Proxy, to: Destination) -> Streams:
    # Few gateways have a proxy, and these are slow to import.
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio.v2 import Proxy as ProxyClient

    from routerapp.upstream.network.tls import Certificates, ssl_context

    try:
        url = URL(proxy.url)
        is_socks = url.scheme.startswith("socks")
        client = ProxyClient(
            ProxyType.SOCKS5 if is_socks else ProxyType.HTTP,
            url.host or "",
            url.port or _SOCKS_PORT,
            url.user,
            url.password,
            rdns=True,
            proxy_ssl=ssl_context(Certificates()) if url.scheme == "https" else None,
        )
        stream = await client.connect(to.host, to.port, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, ProxyError):
        raise UnreachableError(f"Cannot connect to {to} through the proxy in {proxy.variable}.") from None
    return stream.reader, stream.writer
