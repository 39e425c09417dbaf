"""Tells people why they cannot log in.

Failed logins count together for one user name from one address, so that nobody can lock out anyone else.
"""

import math
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from axes.helpers import get_client_username
from django.conf import settings
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from routerapp.control.access.users import current_locks
from routerapp.core.wire import Json


class LoginForm(AdminAuthenticationForm):
    def get_invalid_login_error(self) -> ValidationError:
        """Django tells an inactive user that the password is wrong. With the right password, say the true reason."""
        user = User.objects.filter(username=self.cleaned_data["username"], is_active=False).first()
        if user and user.check_password(self.cleaned_data["password"]):
            return ValidationError("This user has been deactivated. Ask an operator to make it active again.")
        return super().get_invalid_login_error()


def locked_out(request: HttpRequest, response: HttpResponse, credentials: Json | None) -> HttpResponse:
    now, address = timezone.now(), client_address(request)
    locks = current_locks(get_client_username(request, credentials))
    until = next((lock.until for lock in locks if lock.address == address), now)
    seconds = math.ceil((until - now).total_seconds())
    context = {"until": until, "minutes": math.ceil(seconds / 60)}
    page = render(request, "admin/locked_out.html", context, status=429)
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
