"""The API: its routers, and the description and docs page made from them."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from ninja import NinjaAPI
from ninja.openapi.docs import DocsBase
from ninja.openapi.schema import OpenAPISchema
from ninja.parser import Parser

from routerapp.api import audit, guards, keys, library, rules, servers, tenants, usage
from routerapp.api.access import TokenAuth
from routerapp.api.errors import Error, respond_to
from routerapp.api.etags import conditional, describe_etags, with_etag
from routerapp.api.people import accounts, apps, members, users
from routerapp.core import wire


class OfflineDocs(DocsBase):
    """Ninja's own page uses a CDN unless ninja is an installed app, and every command would then pay to import it."""

    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        swagger = {"url": self.get_openapi_url(api, kwargs), "layout": "BaseLayout", "validatorUrl": None}
        return render(request, "api/docs.html", {"title": api.title, "swagger": swagger})


class BoundedParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return wire.decode(request.body)


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Any) -> str:
        return str(operation.view_func.__name__)

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(**options)
        error = Error.model_json_schema(ref_template="#/components/schemas/{model}")
        schema["components"]["schemas"] |= {**error.pop("$defs"), "Error": error}
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
        for operations in schema["paths"].values():
            for operation in operations.values():
                operation["responses"]["default"] = {"description": "An error", "content": content}
        describe_etags(schema["paths"])
        return schema


@cache
def _query_names(operation_id: str) -> list[str]:
    operations = (operation for path in api.get_openapi_schema()["paths"].values() for operation in path.values())
    parameters = next(each["parameters"] for each in operations if each["operationId"] == operation_id)
    return [parameter["name"] for parameter in parameters if parameter["in"] == "query"]


def _known_query_only(view: Callable[..., Any]) -> Callable[..., Any]:
    """If it were ignored, a misspelt `dry_run` would apply the change."""

    @wraps(view)
    def checked(request: HttpRequest, **values: Any) -> Any:
        if unknown := [name for name in request.GET if name not in _query_names(view.__name__)]:
            known = ", ".join(_query_names(view.__name__)) or "none"
            raise ValidationError(dict.fromkeys(unknown, f"There is no such parameter. This route takes: {known}."))
        return view(request, **values)

    return checked


api = Api(
    title="toolcrib",
    version="1",
    description="`toolcrib token add USER` prints a token. It has its user's rights.",
    urls_namespace="api",
    auth=TokenAuth(),
    docs=OfflineDocs(),
    parser=BoundedParser(),
)
for handled in list(api._exception_handlers):
    api.add_exception_handler(handled, respond_to)
api.add_decorator(conditional)
api.add_decorator(_known_query_only)
api.add_decorator(with_etag, mode="view")

api.add_router("", tenants.router)
api.add_router("/tenants/{slug}/servers", servers.router)
api.add_router("/tenants/{slug}/servers/{name}/accounts", accounts.router)
api.add_router("/me/accounts", accounts.own_router)
api.add_router("/tenants/{slug}/keys", keys.router)
api.add_router("/tenants/{slug}/apps", apps.router)
api.add_router("/me/apps", apps.own_router)
api.add_router("/tenants/{slug}/members", members.router)
api.add_router("/tenants/{slug}/invitations", members.invitations_router)
api.add_router("/tenants/{slug}/rules", rules.router)
api.add_router("/tenants/{slug}/groups", rules.groups_router)
api.add_router("/rules", rules.shared_router)
api.add_router("/me/keys", keys.own_router)
api.add_router("/tenants/{slug}", audit.router)
api.add_router("/tenants/{slug}", usage.router)
api.add_router("/tenants/{slug}", guards.router)
api.add_router("/library", library.router)
api.add_router("/removed-tenants", audit.removed_router)
api.add_router("/usage", usage.all_tenants_router)
api.add_router("", users.router)
