"""Which proxy a request goes through. A variable is checked only when a request would use it."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies

from routerapp.upstream.errors import UnreachableError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SOCKS = ("socks5", "socks5h")


@dataclass(frozen=True)
class Proxy:
    """Messages name the variable and never the URL, which may hold a password."""

    variable: str
    url: str = field(repr=False)


def environment_proxy(url: str) -> Proxy | None:
    """Raises `UnreachableError` if the variable that applies to `url` cannot be used."""
    target, proxies = urlsplit(url), getproxies()
    kind = target.scheme if target.scheme in proxies else "all"
    if kind not in proxies or any(_exempts(entry.strip(), target) for entry in proxies.get("no", "").split(",")):
        return None
    variable = f"{kind}_proxy" if f"{kind}_proxy" in os.environ else f"{kind}_proxy".upper()
    proxy = Proxy(variable, proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}")
    if problem := _problem(proxy.url):
        raise UnreachableError(
            f"The proxy in {variable} cannot be used: {problem}. Correct it, or add {target.hostname} to NO_PROXY."
        )
    return proxy


def _exempts(entry: str, target: SplitResult) -> bool:
    """Whether one entry of NO_PROXY covers the target. As in curl, one that cannot be read covers nothing."""
    host = target.hostname or ""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    with suppress(ValueError):
        pattern = urlsplit(entry if "://" in entry else f"all://{entry}")
        name = pattern.hostname or ""
        domain = name.lstrip("*.")
        return (
            pattern.scheme in ("all", target.scheme)
            and pattern.port in (None, target.port or _DEFAULT_PORTS[target.scheme])
            and not pattern.path.strip("/")
            and (name in ("*", host) or (bool(domain) and host.endswith(f".{domain}")))
        )
    return False


def _problem(text: str) -> str:
    with suppress(ValueError):
        url = urlsplit(text)
        if url.scheme not in (*_DEFAULT_PORTS, *_SOCKS):
            return "it must start with http://, https://, socks5:// or socks5h://"
        if url.hostname and url.port != 0 and text.isascii() and text.isprintable():
            return ""
    return "it is not a valid URL"
