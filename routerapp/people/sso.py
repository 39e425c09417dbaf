"""Single sign-on: the browser's way to the OpenID provider and back."""

import logging
import secrets
import time
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Literal
from urllib.parse import urljoin

from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from routerapp.control.access.claims import Claims
from routerapp.control.access.sso import can_recheck, identity_provider, sign_on
from routerapp.people.login import destination, refused, too_many
from routerapp.people.sessions import log_in
from routerapp.upstream.oauth.openid import ProviderError, error_code
from routerapp.web.refusals import client_address, log_failed_login

logger = logging.getLogger(__name__)

# Each start asks the provider for its metadata and stores a session. A whole office may share an address.
_STARTS = RateLimitItemPerMinute(120)
_limiter = FixedWindowRateLimiter(MemoryStorage())
_SECONDS_TO_FINISH = 600
_MOST_TABS = 10
_SESSION_KEY = "sso_attempts"
# How providers say that this client or person may not have offline access. The second is Keycloak's.
_NO_OFFLINE_ACCESS = ("invalid_scope", "not_allowed")

# A log-in asks for offline access, to get a refresh token. Some providers give one only with `prompt=consent`, which
# others would show at every log-in, so that is the second try. `online` is for those that refuse offline access.
Access = Literal["offline", "consent", "online"]


@dataclass(frozen=True)
class _Attempt:
    wanted: str
    access: Access
    verifier: str
    nonce: str
    expires_at: float


@require_POST
def start(request: HttpRequest) -> HttpResponse:
    if not _limiter.hit(_STARTS, str(client_address(request))):
        return too_many(request)
    request.session.clear_expired()
    if not request.user.is_authenticated:
        request.session.set_expiry(_SECONDS_TO_FINISH)
    return _begin(request, request.POST.get("next", ""), "offline")


@require_GET
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    attempt = _take_attempt(request)
    if attempt is None:
        return _refuse(request, "This browser did not begin this log-in, or it took too long. Begin again.")
    if code := request.GET.get("code"):
        return _finish(request, attempt, code)
    error = error_code(request.GET.get("error"))
    if attempt.access == "offline" and error in _NO_OFFLINE_ACCESS:
        return _begin(request, attempt.wanted, "online")
    if attempt.access == "consent" and request.user.is_authenticated:
        return redirect(destination(request, attempt.wanted))
    return _refuse(request, f"The identity provider did not log you in ({error or 'no reason given'}).", attempt.wanted)


def _begin(request: HttpRequest, wanted: str, access: Access) -> HttpResponse:
    state, verifier, nonce = (secrets.token_urlsafe(32) for _ in range(3))
    asked = {"state": state, "nonce": nonce, "redirect_uri": _callback_url()}
    if access == "consent":
        asked["prompt"] = "consent"
    try:
        url = async_to_sync(identity_provider().authorization_url)(verifier, access != "online", **asked)
    except ProviderError as error:
        return _failed(request, error, wanted)
    attempt = _Attempt(wanted, access, verifier, nonce, time.time() + _SECONDS_TO_FINISH)
    attempts = [*request.session.get(_SESSION_KEY, {}).items(), (state, asdict(attempt))]
    request.session[_SESSION_KEY] = dict(attempts[-_MOST_TABS:])
    return redirect(url)


def _take_attempt(request: HttpRequest) -> _Attempt | None:
    stored = request.session.get(_SESSION_KEY, {}).pop(request.GET.get("state"), None)
    if stored is None:
        return None
    request.session.modified = True
    return _Attempt(**stored) if stored["expires_at"] > time.time() else None


def _finish(request: HttpRequest, attempt: _Attempt, code: str) -> HttpResponse:
    try:
        claims, refresh_token, offers_refresh = async_to_sync(_redeem)(attempt, code)
        user = sign_on(claims, refresh_token)
    except ProviderError as error:
        if attempt.access == "offline" and error.code in _NO_OFFLINE_ACCESS:
            return _begin(request, attempt.wanted, "online")
        log_failed_login(request, "sso", reason="the provider could not be used")
        return _failed(request, error, attempt.wanted)
    except ValidationError as refusal:
        return _refuse(request, " ".join(refusal.messages), attempt.wanted)
    log_in(request, user, "sso")
    # A fixed end, so that the time of the last log-in tells the re-check who may still have a session.
    request.session.set_expiry(timedelta(seconds=settings.SESSION_COOKIE_AGE))
    if attempt.access == "offline" and offers_refresh and not can_recheck(user):
        return _begin(request, attempt.wanted, "consent")
    return redirect(destination(request, attempt.wanted))


async def _redeem(attempt: _Attempt, code: str) -> tuple[Claims, str, bool]:
    """The claims, the refresh token if there is one, and whether the provider has refresh tokens at all."""
    provider = identity_provider()
    tokens = await provider.exchange(code, attempt.verifier, _callback_url())
    id_claims = await provider.id_claims(tokens)
    if id_claims.get("nonce") != attempt.nonce:
        raise ProviderError("its ID token is for another log-in")
    return Claims(id_claims, await provider.userinfo(tokens)), tokens.refresh_token, await provider.offers_refresh()


def _callback_url() -> str:
    """Behind a proxy, the request does not show the scheme that people use."""
    return urljoin(settings.TOOLCRIB_PUBLIC_URL, reverse("sso_callback"))


def _refuse(request: HttpRequest, reason: str, wanted: str = "") -> HttpResponse:
    log_failed_login(request, "sso", reason=reason)
    return refused(request, reason, 403, wanted)


def _failed(request: HttpRequest, error: ProviderError, wanted: str) -> HttpResponse:
    """Anyone can see this page, so the details of the network stay in the log."""
    logger.warning("Single sign-on through %s failed: %s", settings.TOOLCRIB_OIDC_ISSUER, error)
    cause = f" ({error.code})" if error.code else ""
    reason = f"The identity provider could not be used{cause}. Ask an operator to run `toolcrib doctor`."
    return refused(request, reason, 502, wanted)


urlpatterns = [path("", start, name="sso"), path("callback", callback, name="sso_callback")]
