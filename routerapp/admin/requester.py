"""The user behind one request, and their rights."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, cast

from django.contrib.auth.models import User
from django.db.models import Model, QuerySet
from django.http import HttpRequest

from routerapp.control.actor import Actor
from routerapp.web.pages import user_of
from tenants.models import Tenant
from tenants.models.base import is_operator

M = TypeVar("M", bound=Model)


@dataclass
class Requester:
    user: User
    session_key: str
    # Lives as long as the request, so that it reaches neither the session nor a cookie.
    new_secret: str = ""

    @property
    def actor(self) -> Actor:
        return Actor.of(self.user, "admin")

    @property
    def is_operator(self) -> bool:
        return is_operator(self.user)

    def manages(self, tenant_id: int | None = None) -> bool:
        """Whether the user may change this tenant or, without one, any."""
        return self.is_operator or (bool(self._managed) if tenant_id is None else tenant_id in self._managed)

    def readable(self, log: QuerySet[M]) -> QuerySet[M]:
        """As `visible_to`, with the tenants spelled out: behind a subquery, PostgreSQL would scan the whole log."""
        return log if self.is_operator else log.filter(tenant__in=self._visible)

    @cached_property
    def _visible(self) -> list[int]:
        return list(Tenant.objects.visible_to(self.user).values_list("pk", flat=True))

    @cached_property
    def _managed(self) -> frozenset[int]:
        return frozenset(Tenant.objects.managed_by(self.user).values_list("pk", flat=True))


def requester_of(request: HttpRequest) -> Requester:
    requester = Requester(user_of(request), str(request.session.session_key))
    return cast(Requester, vars(request).setdefault("toolcrib_requester", requester))
