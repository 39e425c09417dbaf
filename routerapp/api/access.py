"""Who is calling, and which rows they may reach."""

from typing import TypeVar

from django.contrib.auth.models import User
from django.http import HttpRequest
from ninja import Path
from ninja.errors import HttpError
from ninja.security import HttpBearer

from routerapp.control.access.tokens import user_of_token
from routerapp.control.actor import Actor
from routerapp.core.wire import storable
from routerapp.store.suspension import suspension_notice
from routerapp.web.refusals import log_refused_token
from tenants.models import Server, Tenant
from tenants.models.base import is_suspended

T = TypeVar("T")
# Ninja does not see the prefix that a router is mounted at, and would look for a plain `str` in the query.
Slug = Path[str]


class ApiRequest(HttpRequest):
    auth: Actor
    user: User


class TokenAuth(HttpBearer):
    """Checks a route's tenant too, so that no route under `tenants/{slug}` can forget to."""

    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        user = user_of_token(token.strip())
        if user is None:
            log_refused_token(request)
            return None
        if is_suspended(user):
            raise HttpError(403, suspension_notice())
        request.user = user
        actor = Actor.of(user, "api")
        if request.resolver_match and (slug := request.resolver_match.kwargs.get("slug")):
            tenant = tenant_of(request, slug)
            if request.method != "GET":
                actor.require_admin(tenant)
        return actor


def tenant_of(request: HttpRequest, slug: str) -> Tenant:
    """Someone else's tenant looks exactly like one that does not exist."""
    return found(Tenant.objects.visible_to(request.user).filter(slug=storable(slug)).first(), "tenant")


def server_of(request: HttpRequest, slug: str, name: str) -> Server:
    return found(tenant_of(request, slug).servers.filter(name=storable(name)).first(), "server")


def found(row: T | None, kind: str) -> T:
    if row is None:
        raise HttpError(404, f"There is no such {kind}.")
    return row
