"""The hosts that a sandboxed server may reach, written as HOST[:PORT]."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Self

ANY_PUBLIC_HOST = "*"
# What a server reaches when it is given no hosts.
PUBLIC_WEB = ("*:80", "*")
LOCALHOST = ("localhost", "127.0.0.1", "::1")

_USUAL_PORT = 443
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
# The last label starts with a letter, since a resolver reads 127.1 and 0x7f000001 as addresses.
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}")
_LONGEST_NAME = 253


def is_host_name(text: str) -> bool:
    return len(text) <= _LONGEST_NAME and bool(_NAME.fullmatch(text))


def allowing(more: Sequence[str], allow_hosts: Sequence[str], network: bool) -> list[str]:
    """The allowed hosts with which a server reaches `more`, and all that it reached before."""
    before = (allow_hosts or PUBLIC_WEB) if network else ()
    return list(dict.fromkeys([*before, *more]))


@dataclass(frozen=True)
class Destination:
    """`host` is a lower-case name or an address. In a rule it may also be `*.DOMAIN`, or `*` for any public host."""

    host: str
    port: int = _USUAL_PORT

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError`. Its message leaves the text out, which may be a URL with a password."""
        if match := _HOST_AND_PORT.fullmatch(text.strip().lower()):
            host, port = _normalized(match["ipv6"] or match["host"]), int(match["port"] or _USUAL_PORT)
            if host and 0 < port <= 65_535:
                return cls(host, port)
        raise ValueError(
            "Write each host as HOST or HOST:PORT, with no scheme or path, "
            "such as api.example.com, *.example.com, localhost:5432 or [2001:db8::1]:80."
        )

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _USUAL_PORT else f"{host}:{self.port}"

    def covers_host(self, host: str) -> bool:
        if self.host.startswith("*."):
            return host.endswith(self.host[1:])
        if host in LOCALHOST:
            return self.host in LOCALHOST
        return self.host in (host, ANY_PUBLIC_HOST)

    def covers(self, other: "Destination") -> bool:
        return self.port == other.port and self.covers_host(other.host)


def _normalized(host: str) -> str | None:
    with suppress(ValueError):
        return str(ip_address(host))
    with suppress(UnicodeError):
        name = host.removesuffix(".").encode("idna").decode()
        if name == ANY_PUBLIC_HOST or is_host_name(name.removeprefix("*.")):
            return name
    return None
