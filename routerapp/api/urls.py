"""The API's routes, with what Django and ninja would answer in plain text turned into the one error shape."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import path, re_path, resolve, reverse
from django.views.decorators.csrf import csrf_exempt

from routerapp.api.errors import error_response
from routerapp.api.root import api

View = Callable[..., HttpResponseBase]


def _index(request: HttpRequest) -> HttpResponse:
    routes = {"docs": "api:openapi-view", "openapi": "api:openapi-json", "tenants": "api:list_tenants"}
    return JsonResponse({name: reverse(route) for name, route in routes.items()})


def _elsewhere(request: HttpRequest) -> HttpResponseBase:
    if not request.path_info.endswith("/"):
        return error_response(404, f"There is no such route. See {reverse('api:openapi-view')}.")
    # Served in place, since a client may drop its body or its token on a redirect.
    request.path_info = request.path_info.rstrip("/")
    if request.path.rstrip("/") == reverse("api:api-root").rstrip("/"):
        return _index(request)
    request.resolver_match = match = resolve(request.path_info)
    response: HttpResponseBase = match.func(request, **match.kwargs)
    return response


def _in_shape(view: View) -> View:
    @wraps(view)
    def shaped(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        response = view(request, **kwargs)
        if response.status_code == 405:
            allowed = ", ".join(sorted(response["Allow"].split(", ")))
            response = error_response(405, f"This route takes {allowed}.")
            response["Allow"] = allowed
        response["Cache-Control"] = "no-store"
        return response

    return csrf_exempt(shaped)


app_name = "api"
urlpatterns = [path("", _index, name="api-root"), *api.urls[0], re_path("", _elsewhere)]
for route in urlpatterns:
    route.callback = _in_shape(cast(View, route.callback))
