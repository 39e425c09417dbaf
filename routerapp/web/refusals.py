"""Where a request comes from, and a log line for each caller that is not let in."""

import logging
import re
import time
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_login_failed
from django.dispatch import receiver
from django.http import HttpRequest

from routerapp.control.records.logins import record_refusal
from routerapp.core.wire import storable

logger = logging.getLogger("routerapp.refusals")

_LINES_A_MINUTE = 20
_SLUG = re.compile(r"[a-z0-9-]{1,50}")


class _RefusalLog:
    """Anyone can cause these, so each kind has a few lines a minute. A line counts those left out before it."""

    def __init__(self, event: str, message: str) -> None:
        self._event, self._message = event, message
        self._minute_ends = 0.0
        self._written = self._left_out = 0

    def write(self, **fields: str | None) -> None:
        if (now := time.monotonic()) >= self._minute_ends:
            self._minute_ends, self._written = now + 60, 0
        if self._written >= _LINES_A_MINUTE:
            self._left_out += 1
            return
        details = {name: value for name, value in (fields | {"left_out": self._left_out}).items() if value}
        self._written, self._left_out = self._written + 1, 0
        pairs = " ".join(f"{name}={value}" for name, value in details.items())
        logger.warning("%s: %s", self._message, pairs, extra={"fields": {"event": self._event, **details}})


_keys = _RefusalLog("key_refused", "A key was refused")
_tokens = _RefusalLog("token_refused", "An API token was refused")
_logins = _RefusalLog("login_failed", "A log-in failed")


def log_refused_key(tenant: str, address: str | None, was_sent: bool) -> None:
    """A tenant that is no slug is left out, since it could be a key pasted into the URL."""
    reason = "invalid" if was_sent else "missing"
    _keys.write(tenant=tenant if _SLUG.fullmatch(tenant) else None, address=address, reason=reason)


def log_refused_token(request: HttpRequest) -> None:
    _tokens.write(address=client_address(request))


def log_failed_login(request: HttpRequest, method: str, user: User | None = None, reason: str = "") -> None:
    address = client_address(request)
    _logins.write(user=user.username if user else None, address=address, method=method)
    record_refusal(user, method, address, reason)


@receiver(user_login_failed)
def _password_refused(credentials: dict[str, Any], request: HttpRequest | None = None, **_: Any) -> None:
    """A name that nobody has is left out, since it could be a password typed into the wrong box."""
    if request:
        name = storable(str(credentials.get("username", "")))
        log_failed_login(request, "password", User.objects.filter(username=name).first())


def client_address(request: HttpRequest) -> str | None:
    return address_of(request.META.get("REMOTE_ADDR", ""), request.headers.get("X-Forwarded-For", ""))


def address_of(peer: str, forwarded_for: str) -> str | None:
    """The nearest hop that is not a trusted proxy. Whatever stands before it in the header may be forged."""
    hops = [*forwarded_for.split(","), peer]
    client = None
    for address in map(_parse, reversed(hops)):
        client = address or client
        if not address or not any(address in network for network in settings.TOOLCRIB_TRUSTED_PROXIES):
            break
    if isinstance(client, IPv6Address) and not client.is_loopback:
        # One subscriber holds a whole /64.
        client = IPv6Network((int(client), 64), strict=False).network_address
    return str(client) if client else None


def _parse(hop: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(hop.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
