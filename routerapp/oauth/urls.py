"""The routes that clients call. None of the toolkit's own routes or admin pages is served."""

import json
import logging
from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urljoin

from django.conf import settings
from django.contrib import admin
from django.core.cache import cache
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from limits import parse_many, storage, strategies
from oauth2_provider import admin as toolkit_admin
from oauth2_provider.oauth2_backends import get_oauthlib_core
from oauthlib.oauth2 import OAuth2Error

from routerapp.core.errors import NO_OAUTH
from routerapp.oauth import clients, consent, enterprise, tokens
from routerapp.web.refusals import client_address, log_failed_login
from tenants.models import Tenant

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]

# For each address, in each worker.
REGISTRATION_RATES = parse_many("30/minute; 300/hour")
_PRUNE_SECONDS = 600

registrations = strategies.MovingWindowRateLimiter(storage.MemoryStorage())

admin.site.unregister(
    [model for model, page in admin.site._registry.items() if type(page).__module__ == toolkit_admin.__name__]
)


def while_oauth_is_on(view: View) -> View:
    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not Tenant.objects.filter(oauth=True).exists():
            return JsonResponse(NO_OAUTH, status=404)
        # oauthlib raises ValueError for a query that is badly escaped.
        request.META["QUERY_STRING"] = request.GET.urlencode()
        return view(request)

    return guarded


def for_any_origin(method: str, view: View) -> View:
    """These routes read no cookie, so any page may call them."""

    @while_oauth_is_on
    def answer(request: HttpRequest) -> HttpResponse:
        if request.method == method:
            return view(request)
        response = HttpResponse(status=204 if request.method == "OPTIONS" else 405, headers={"Allow": method})
        response["Access-Control-Allow-Methods"] = method
        response["Access-Control-Allow-Headers"] = "authorization, *"
        return response

    @csrf_exempt
    @never_cache
    def shared(request: HttpRequest) -> HttpResponse:
        try:
            response = answer(request)
        except OperationalError as error:
            logger.error("The database failed during %s %s: %s", request.method, request.path, error)
            response = _error("temporarily_unavailable", "The database is busy or out of reach. Try again.", 503)
            response["Retry-After"] = 5
        response["Access-Control-Allow-Origin"] = "*"
        return response

    return shared


def metadata(request: HttpRequest) -> HttpResponse:
    issuer = settings.TOOLCRIB_PUBLIC_URL
    document = {
        "issuer": issuer,
        "authorization_endpoint": urljoin(issuer, reverse("oauth:authorize")),
        "token_endpoint": urljoin(issuer, reverse("oauth:token")),
        "registration_endpoint": urljoin(issuer, reverse("oauth:register")),
        "revocation_endpoint": urljoin(issuer, reverse("oauth:revoke")),
        "scopes_supported": tokens.SCOPES,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": clients.GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": settings.TOOLCRIB_CLIENT_DOCUMENTS,
    }
    if settings.TOOLCRIB_OIDC_ISSUER:
        document["grant_types_supported"] = [*clients.GRANT_TYPES, enterprise.GRANT_TYPE]
        document["authorization_grant_profiles_supported"] = [enterprise.GRANT_PROFILE]
    return JsonResponse(document)


def register(request: HttpRequest) -> HttpResponse:
    for rate in REGISTRATION_RATES:
        if not registrations.hit(rate, client_address(request) or ""):
            refusal = _error("temporarily_unavailable", f"One address may register {rate}.", 429)
            refusal["Retry-After"] = rate.get_expiry()
            return refusal
    _prune()
    try:
        return JsonResponse(clients.register(clients.parse_metadata(request.body)), status=201)
    except clients.MetadataError as error:
        return _error(error.code, str(error), 400)


def token(request: HttpRequest) -> HttpResponse:
    _prune()
    core = get_oauthlib_core()
    core.server.grant_types[enterprise.GRANT_TYPE] = enterprise.IdJagGrant(core.server.request_validator)
    response = _answer(core.create_token_response, request)
    if request.POST.get("grant_type") == enterprise.GRANT_TYPE and response.status_code in (400, 401):
        log_failed_login(request, "id-jag", reason=json.loads(response.content).get("error_description", ""))
    return response


def revoke(request: HttpRequest) -> HttpResponse:
    return _answer(get_oauthlib_core().create_revocation_response, request)


def _answer(respond: Callable[[HttpRequest], Any], request: HttpRequest) -> HttpResponse:
    try:
        _, headers, body, status = respond(request)
    except OAuth2Error as error:
        return _error(error.error, error.description, error.status_code)
    return HttpResponse(body, status=status, headers={**headers, "Content-Type": "application/json"})


def _error(code: str, description: str, status: int) -> HttpResponse:
    return JsonResponse({"error": code, "error_description": description}, status=status)


def _prune() -> None:
    """The routes that add rows also remove the dead ones."""
    if cache.add("oauth.pruned", True, _PRUNE_SECONDS):
        tokens.prune_tokens()
        clients.prune_clients()


app_name = "oauth"
urlpatterns = [
    path(".well-known/oauth-authorization-server", for_any_origin("GET", metadata), name="metadata"),
    path("oauth/authorize", while_oauth_is_on(consent.authorize), name="authorize"),
    path("oauth/token", for_any_origin("POST", token), name="token"),
    path("oauth/register", for_any_origin("POST", register), name="register"),
    path("oauth/revoke", for_any_origin("POST", revoke), name="revoke"),
]
if settings.FORCE_SCRIPT_NAME:
    # Of the places where a client looks for the metadata, only this one lies under the sub-path.
    urlpatterns.append(path(".well-known/openid-configuration", for_any_origin("GET", metadata)))
