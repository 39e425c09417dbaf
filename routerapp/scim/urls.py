"""/scim/v2/, for an operator's API token. It reads no cookie."""

from importlib.util import find_spec

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from routerapp.control.access.tokens import user_of_token
from routerapp.web.refusals import log_refused_token
from tenants.models import Token
from tenants.models.base import is_operator


@csrf_exempt
@never_cache
def scim(request: HttpRequest, resource: str = "") -> HttpResponse:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    user = user_of_token(secret.strip(), Token.Only.SCIM) if scheme.lower() == "bearer" else None
    if user is None:
        log_refused_token(request)
        refusal = _error(401, "Send a token from `toolcrib token add USER --only scim`, as Authorization: Bearer.")
        refusal["WWW-Authenticate"] = 'Bearer realm="toolcrib"'
        return refusal
    if not is_operator(user):
        return _error(403, "Only an operator's token may provision people.")
    if not find_spec("scim2_server"):
        return _error(501, "SCIM is not installed. Install toolcrib[sso].")
    from routerapp.scim.server import respond

    return respond(request, resource)


def _error(status: int, detail: str) -> HttpResponse:
    body = {"schemas": ["urn:ietf:params:scim:api:messages:2.0:Error"], "status": str(status), "detail": detail}
    return JsonResponse(body, status=status, content_type="application/scim+json")


app_name = "scim"
urlpatterns = [path("scim/v2/", scim, name="root"), path("scim/v2/<path:resource>", scim, name="resource")]
