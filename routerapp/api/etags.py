"""`ETag` and `If-Match` on each single resource that can be changed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.db.models import Model
from django.http import HttpResponseBase
from django.utils.http import parse_etags, quote_etag
from ninja.errors import HttpError

from routerapp.api.access import ApiRequest, server_of, tenant_of
from routerapp.api.keys import key_of
from routerapp.api.library import entry_of
from routerapp.api.people.apps import app_of
from routerapp.api.people.members import member_of
from routerapp.api.people.users import user_of
from routerapp.api.rules import rule_for_all, rule_in
from routerapp.control.access.members import hold_users_of
from routerapp.control.edits import atomic_unless, locked
from routerapp.control.versions import version_of
from routerapp.core.wire import Json
from tenants.models import Webhook


@dataclass(frozen=True)
class Resource:
    """`find` takes the path's parameters and gives the row to lock. `rows` gives those that the tag covers."""

    find: Callable[..., Model]
    rows: Callable[[Any], Iterable[Model]] = lambda row: [row]
    # The methods that change roles, and so lock users before the tenant.
    changing_roles: tuple[str, ...] = ()

    def etag(self, row: Model) -> str | None:
        rows = list(self.rows(row))
        return quote_etag(version_of(rows)) if rows else None


RESOURCES = {
    "/api/v1/tenants/{slug}": Resource(tenant_of, changing_roles=("DELETE",)),
    "/api/v1/tenants/{slug}/config": Resource(
        tenant_of, lambda tenant: [tenant, *tenant.servers.prefetch_related("headers", "env"), *tenant.rules.all()]
    ),
    "/api/v1/tenants/{slug}/webhook": Resource(tenant_of, lambda tenant: Webhook.objects.filter(tenant=tenant)),
    "/api/v1/tenants/{slug}/servers/{name}": Resource(server_of),
    "/api/v1/tenants/{slug}/keys/{name}": Resource(key_of),
    "/api/v1/tenants/{slug}/apps/{id}": Resource(app_of),
    "/api/v1/tenants/{slug}/members/{user}": Resource(member_of, changing_roles=("PATCH", "DELETE")),
    "/api/v1/tenants/{slug}/rules/{name}": Resource(rule_in),
    "/api/v1/rules/{name}": Resource(rule_for_all),
    "/api/v1/library/{name}": Resource(entry_of),
    "/api/v1/users/{name}": Resource(user_of),
}


def conditional(view: Callable[..., Any]) -> Callable[..., Any]:
    """Compares `If-Match` and makes the change under one lock. A dry run takes none."""

    @wraps(view)
    def checked(request: ApiRequest, **values: Any) -> Any:
        match = request.resolver_match
        resource = match and RESOURCES.get("/" + match.route.replace("<", "{").replace(">", "}"))
        if not match or not resource:
            return view(request, **values)
        row = resource.find(request, **match.kwargs)
        if request.method == "GET":
            # Before the body is read. A tag that is newer than its body would let a stale change through.
            vars(request)["etag"] = resource.etag(row)
            return view(request, **values)
        dry_run = values.get("dry_run", False)
        with atomic_unless(dry_run):
            if request.method in resource.changing_roles:
                hold_users_of(row)
            row = locked(row, dry_run=dry_run)
            if "If-Match" in request.headers:
                _require_match(request.headers["If-Match"], resource.etag(row))
            result = view(request, **values)
            if request.method != "DELETE":
                vars(request)["etag"] = resource.etag(locked(row, dry_run=dry_run))
        return result

    return checked


def with_etag(run: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    @wraps(run)
    def tagged(request: ApiRequest, **values: Any) -> HttpResponseBase:
        response = run(request, **values)
        if response.status_code == 200 and (etag := vars(request).get("etag")):
            response["ETag"] = etag
        return response

    return tagged


def describe_etags(paths: Json) -> None:
    """Adds both headers to OpenAPI's paths."""
    text = {"type": "string"}
    for path in RESOURCES:
        for method, operation in paths[path].items():
            if method != "delete":
                etag = {"description": "Stands for the present settings.", "schema": text}
                operation["responses"][200]["headers"] = {"ETag": etag}
            if method != "get":
                meaning = "An ETag. If the resource has changed since, nothing is done and the reply is a 412."
                header = {"in": "header", "name": "If-Match", "required": False, "description": meaning, "schema": text}
                operation["parameters"] = [*operation["parameters"], header]


def _require_match(header: str, etag: str | None) -> None:
    # A proxy that compresses a reply marks its tag as weak.
    wanted = {each.removeprefix("W/") for each in parse_etags(header)}
    if etag is None or not wanted & {etag, "*"}:
        raise HttpError(412, "If-Match is not the present ETag, so nothing was changed. GET it again, then retry.")
