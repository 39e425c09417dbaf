"""What the models share: who may see a row, and choices taken from the catalog's enums."""

from enum import StrEnum
from typing import TYPE_CHECKING, Self, TypeVar

from django.apps import apps
from django.db import models

if TYPE_CHECKING:
    from django.contrib.auth.models import AnonymousUser, User

M = TypeVar("M", bound=models.Model)


class Role(models.TextChoices):
    ADMIN = "admin"
    VIEWER = "viewer"


class TenantQuerySet(models.QuerySet[M]):
    """Rows that belong to a tenant, through the model's `tenant_lookup`. All access checks use these methods."""

    def visible_to(self, user: "User | AnonymousUser") -> Self:
        return self._where_member(user, Role.values)

    def managed_by(self, user: "User | AnonymousUser") -> Self:
        return self._where_member(user, [Role.ADMIN])

    def _where_member(self, user: "User | AnonymousUser", roles: list[str]) -> Self:
        if not user.is_active:
            return self.none()
        if user.is_superuser:
            return self.all()
        memberships = apps.get_model("tenants", "Membership").objects.filter(user=user, role__in=roles)
        lookup = getattr(self.model, "tenant_lookup", "tenant")
        return self.filter(**{f"{lookup}__in": memberships.values("tenant")})


def choices(enum: type[StrEnum]) -> list[tuple[str, str]]:
    return [(member.value, member.value.replace("_", " ")) for member in enum]
