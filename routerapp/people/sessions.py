"""Every way to log in ends here. Until the code is given the session is anonymous, so no page has to check for it."""

import time
from dataclasses import dataclass
from typing import Literal

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare
from django.utils.deprecation import MiddlewareMixin

from routerapp.control.access.second_factor import must_have_second_factor
from routerapp.control.records.logins import record_login
from routerapp.web.pages import user_of
from routerapp.web.refusals import client_address

Method = Literal["password", "link", "sso"]

_SECONDS_FOR_CODE = 900


@dataclass(frozen=True)
class Challenge:
    """Someone who has given a password or opened a link, and has yet to give a code."""

    user: User
    method: Method


def log_in(request: HttpRequest, user: User, method: Method, second_factor: str = "") -> None:
    record_login("accept", user, method, client_address(request), second_factor)
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    request.session.pop("challenge", None)
    request.session.update({"login_method": method, "gave_code": bool(second_factor)})
    request.session.set_expiry(None)


def begin_challenge(request: HttpRequest, user: User, method: Method) -> None:
    record_login("challenge", user, method, client_address(request))
    auth.logout(request)
    request.session["challenge"] = {
        "user": user.pk,
        "method": method,
        "password": user.get_session_auth_hash(),
        "expires_at": time.time() + _SECONDS_FOR_CODE,
    }
    request.session.set_expiry(_SECONDS_FOR_CODE)


def challenge_of(request: HttpRequest) -> Challenge | None:
    """None once it has expired, the password has changed or the user is inactive."""
    stored = request.session.get("challenge")
    if not stored or stored["expires_at"] < time.time():
        return None
    user = User.objects.filter(pk=stored["user"], is_active=True).first()
    if user is None or not constant_time_compare(stored["password"], user.get_session_auth_hash()):
        return None
    return Challenge(user, stored["method"])


def keep_after_enrolling(request: HttpRequest) -> None:
    """Enrolling ended all the user's sessions. This one has just given a code."""
    request.session.cycle_key()
    request.session["gave_code"] = True


class LoginPolicyMiddleware(MiddlewareMixin):
    """Ends a session whose log-in would no longer be enough, as after a change of settings or a promotion."""

    def process_request(self, request: HttpRequest) -> None:
        if settings.SESSION_COOKIE_NAME in request.COOKIES and request.user.is_authenticated and _falls_short(request):
            auth.logout(request)


def _falls_short(request: HttpRequest) -> bool:
    method = request.session.get("login_method", "password")
    if method == "password" and not settings.TOOLCRIB_PASSWORD_LOGIN:
        return True
    return method != "sso" and not request.session.get("gave_code") and must_have_second_factor(user_of(request))
