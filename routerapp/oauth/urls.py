"""The routes that clients call. None of the toolkit's own routes or admin pages is served."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from limits import parse_many, storage, strategies
from oauth2_provider import admin as toolkit_admin
from oauth2_provider.oauth2_backends import get_oauthlib_core
from oauthlib.oauth2 import OAuth2Error

from routerapp.core.errors import NO_OAUTH
from routerapp.oauth import clients, consent, tokens
from routerapp.web.refusals import client_address
from tenants.models import Tenant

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

    @csrf_exempt
    @never_cache
    @while_oauth_is_on
    def shared(request: HttpRequest) -> HttpResponse:
        if request.method == method:
            response = view(request)
        else:
            response = HttpResponse(status=204 if request.method == "OPTIONS" else 405, headers={"Allow": method})
            response["Access-Control-Allow-Methods"] = method
            response["Access-Control-Allow-Headers"] = "authorization, *"
        response["Access-Control-Allow-Origin"] = "*"
        return response

    return shared


def metadata(request: HttpRequest) -> HttpResponse:
    issuer = settings.TOOLCRIB_PUBLIC_URL
    document = {
        "issuer": issuer,
        "authorization_endpoint": issuer + reverse("oauth:authorize"),
        "token_endpoint": issuer + reverse("oauth:token"),
        "registration_endpoint": issuer + reverse("oauth:register"),
        "revocation_endpoint": issuer + reverse("oauth:revoke"),
        "scopes_supported": tokens.SCOPES,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": clients.GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": True,
    }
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
    return _answer(get_oauthlib_core().create_token_response, request)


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
