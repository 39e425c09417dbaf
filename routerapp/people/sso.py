"""Single sign-on. This module is imported only if it is configured.

allauth speaks OpenID Connect, and is stopped before it finds or stores a user. Its tables stay empty, so an
installation that turns single sign-on off again has no rows that refer to a user it may remove.
"""

import logging
import re
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.contrib import auth
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from requests import RequestException

from routerapp.control.access.sso import Claims, sign_on
from routerapp.people.login import destination, refused, too_many
from routerapp.web.refusals import client_address, log_failed_login

logger = logging.getLogger(__name__)

# Each start asks the provider for its metadata and stores a session. A whole office may share an address.
_STARTS = RateLimitItemPerMinute(120)
_limiter = FixedWindowRateLimiter(MemoryStorage())
_SECONDS_TO_FINISH = 600


class Endpoints(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    def get_callback_url(self, request: HttpRequest, app: Any) -> str:
        """Behind a proxy, the request does not show the scheme that people use."""
        return settings.TOOLCRIB_PUBLIC_URL + reverse("sso_callback")


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        sent = sociallogin.account.extra_data
        try:
            user = sign_on(Claims(sent.get("id_token", {}), sent.get("userinfo", {})))
        except ValidationError as refusal:
            log_failed_login(request, "sso")
            raise ImmediateHttpResponse(refused(request, " ".join(refusal.messages), 403)) from None
        auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
        request.session.set_expiry(None)
        raise ImmediateHttpResponse(redirect(destination(request, sociallogin.state.get("next", ""))))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, exception: Exception | None = None, **details: Any
    ) -> None:
        log_failed_login(request, "sso")
        if exception:
            raise ImmediateHttpResponse(_failed(request, exception))
        if "state" not in details["extra_context"]:
            reason = "This browser did not begin this log-in, or it took too long. Begin again."
        else:
            code = re.fullmatch(r"\w{1,40}", request.GET.get("error", ""))
            reason = f"The identity provider did not log you in ({code[0] if code else 'no reason given'})."
        raise ImmediateHttpResponse(refused(request, reason, 403))


@require_POST
def start(request: HttpRequest) -> HttpResponse:
    if not _limiter.hit(_STARTS, str(client_address(request))):
        return too_many(request)
    request.session.clear_expired()
    if not request.user.is_authenticated:
        request.session.set_expiry(_SECONDS_TO_FINISH)
    endpoints = Endpoints(request, "sso")
    provider = endpoints.get_provider()
    provider.get_oauth2_adapter = lambda request: endpoints
    try:
        # Okta sends groups only for this scope. Entra and Google refuse a scope that they do not list.
        groups = ["groups"] if "groups" in endpoints.openid_config.get("scopes_supported", ()) else []
        scope = [*provider.get_scope(), *groups]
        response: HttpResponse = provider.redirect(request, "login", request.POST.get("next", ""), scope=scope)
    except (RequestException, KeyError) as error:
        return _failed(request, error)
    return response


@require_GET
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    try:
        response: HttpResponse = OAuth2CallbackView.adapter_view(Endpoints(request, "sso"))(request)
    except (RequestException, KeyError) as error:
        return _failed(request, error)
    return response


def _failed(request: HttpRequest, error: BaseException) -> HttpResponse:
    """The error's text may quote the provider's whole reply, with tokens, so only its OAuth code is kept."""
    code = re.search(r'"error": ?"(\w{1,40})"', str(error))
    cause = code[1] if code else type(error.__cause__ or error).__name__
    logger.warning("Single sign-on through %s failed: %s", settings.TOOLCRIB_OIDC_ISSUER, cause)
    reason = f"The identity provider could not be used ({cause}). Ask an operator to check TOOLCRIB_OIDC_*."
    return refused(request, reason, 502)


urlpatterns = [path("", start, name="sso"), path("callback", callback, name="sso_callback")]
