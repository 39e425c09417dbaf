"""Where a log-in leads, and when it is refused.

Failed logins count together for one user name from one address, so that nobody can lock out anyone else.
"""

import math
from datetime import timedelta
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from axes.helpers import get_client_username
from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from routerapp.control.access.users import current_locks
from routerapp.core.wire import Json

_FAILED_NAMES_A_MINUTE = 30


def may_use_admin(request: HttpRequest) -> bool:
    """False for someone whose only role is member."""
    user = request.user
    if not isinstance(user, User) or not (user.is_active and user.is_staff):
        return False
    return user.is_superuser or set(user.memberships.values_list("role", flat=True)) != {"member"}


def home_url(request: HttpRequest) -> str:
    return reverse("admin:index" if may_use_admin(request) else "me" if request.user.is_authenticated else "login")


def fails_too_often(request: HttpRequest) -> bool:
    """A lock-out does not stop an address that tries many user names, each of which stores a row."""
    recent = AccessAttempt.objects.filter(attempt_time__gte=timezone.now() - timedelta(minutes=1))
    return recent.filter(ip_address=client_address(request)).count() >= _FAILED_NAMES_A_MINUTE


def locked_out(request: HttpRequest, response: HttpResponse, credentials: Json | None) -> HttpResponse:
    now, address = timezone.now(), client_address(request)
    locks = current_locks(get_client_username(request, credentials))
    until = next((lock.until for lock in locks if lock.address == address), now)
    seconds = math.ceil((until - now).total_seconds())
    context = {"until": until, "minutes": math.ceil(seconds / 60)}
    page = render(request, "people/locked_out.html", context, status=429)
    page["Retry-After"] = seconds
    return page


def client_address(request: HttpRequest) -> str | None:
    """The nearest hop that is not a trusted proxy. Whatever stands before it in the header may be forged."""
    hops = [*request.headers.get("X-Forwarded-For", "").split(","), request.META.get("REMOTE_ADDR", "")]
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
