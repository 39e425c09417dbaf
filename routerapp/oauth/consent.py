"""The page on which a person lets a client into one tenant. It is never skipped."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from oauth2_provider.exceptions import FatalClientError, OAuthToolkitError
from oauth2_provider.http import OAuth2ResponseRedirect
from oauth2_provider.oauth2_backends import get_oauthlib_core
from oauth2_provider.settings import oauth2_settings
from oauthlib.common import add_params_to_uri

from routerapp.control.access.apps import allow_app
from routerapp.control.actor import Actor
from routerapp.core.wire import Json
from routerapp.oauth.clients import document_problem
from routerapp.oauth.tokens import slug_in
from tenants.models import Membership, Tenant
from tenants.models.base import in_force

_S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_WEB_SCHEMES = ("http", "https")


@never_cache
@require_http_methods(["GET", "POST"])
@login_required
def authorize(request: HttpRequest) -> HttpResponse:
    """The form posts to its own URL, so the client's request is checked again and no hidden field is trusted."""
    try:
        scopes, asked = get_oauthlib_core().validate_authorization_request(request)
    except FatalClientError as fatal:
        return _refused(request, _explained(fatal.oauthlib_error), 400)
    except OAuthToolkitError as refusal:
        error = refusal.oauthlib_error
        return _redirect(_error_url(vars(error), error.error, error.description))
    if asked["code_challenge_method"] != "S256" or not _S256_CHALLENGE.fullmatch(asked["code_challenge"]):
        return _redirect(_error_url(asked, "invalid_request", "PKCE with S256 is required."))

    tenants = Tenant.objects.usable_by(request.user).filter(oauth=True)
    own = Membership.objects.filter(user=request.user.pk)
    if resources := [*filter(None, request.GET.getlist("resource"))]:
        if (slug := slug_in(resources)) is None:
            wanted = f"resource must be one tenant's endpoint: {settings.TOOLCRIB_PUBLIC_URL}/t/SLUG/mcp"
            return _redirect(_error_url(asked, "invalid_target", wanted))
        tenants, own = tenants.filter(slug=slug), own.filter(tenant__slug=slug)
    denied = _error_url(asked, "access_denied", "The person did not, or may not, allow this.")
    if not (choices := list(tenants)):
        # The same words whether or not the tenant exists.
        reason = "You are not a member of this tenant, or it has OAuth off. Ask one of its admins."
        if own.exclude(in_force()).exists():
            reason = "Your membership has lapsed. To renew it, log out and use single sign-on."
        return _refused(request, reason, 403, denied)

    if request.method == "GET":
        return _page(request, asked, choices)
    if "allow" not in request.POST:
        return _redirect(denied)
    # With no `resource`, the tenant is the one that the page showed or the person chose.
    chosen = [each for each in choices if resources or each.slug == request.POST.get("tenant")]
    return _allow(request, chosen[0], scopes, asked) if chosen else _page(request, asked, choices, status=400)


@transaction.atomic
def _allow(request: Any, tenant: Tenant, scopes: list[str], asked: Json) -> HttpResponse:
    client = asked["request"].client
    app = allow_app(Actor.of(request.user, "web"), tenant, client.client_id, client.name)
    credentials = asked | {"app": app, "response_mode": "query"}
    url, *_ = get_oauthlib_core().create_authorization_response(request, scopes, credentials, allow=True)
    return _redirect(url)


def _page(request: HttpRequest, asked: Json, tenants: list[Tenant], status: int = 200) -> HttpResponse:
    client, redirect = asked["request"].client, urlsplit(asked["redirect_uri"])
    context = {
        "title": f"Allow {client.name}?",
        "client": client.name,
        # Only a metadata document's host is proven. The name is whatever the client says.
        "publisher": urlsplit(client.client_id).hostname,
        "tenants": tenants,
        # After an app's own scheme a host means nothing, and could pose as a web site.
        "redirect_host": redirect.hostname
        if redirect.scheme in _WEB_SCHEMES
        else f"the app that opens {redirect.scheme}: links",
        "is_local": redirect.scheme != "https",
        "days": settings.TOOLCRIB_SIGN_IN_DAYS,
    }
    return render(request, "oauth/consent.html", context, status=status)


def _explained(error: Any) -> str:
    if error.description != "Invalid client_id parameter value.":
        return f"The client's request is not valid. {error.description}"
    if problem := document_problem(error.client_id):
        return f"The client's metadata document was refused. {problem}"
    return "This client is not registered here. Remove the server from the client, and add it again."


def _refused(request: HttpRequest, reason: str, status: int, back: str = "") -> HttpResponse:
    context = {"title": "The client cannot connect", "reason": reason, "back": back}
    return render(request, "oauth/refused.html", context, status=status)


def _error_url(asked: Json, error: str, description: str) -> str:
    answer = {
        "error": error,
        "error_description": description,
        "state": asked["state"],
        "iss": settings.TOOLCRIB_PUBLIC_URL,
    }
    return str(add_params_to_uri(asked["redirect_uri"], [pair for pair in answer.items() if pair[1]]))


def _redirect(url: str) -> HttpResponse:
    response: HttpResponse = OAuth2ResponseRedirect(url, oauth2_settings.ALLOWED_REDIRECT_URI_SCHEMES)
    return response
