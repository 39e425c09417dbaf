"""What the models share: who may see a row, and choices taken from the catalog's enums."""

from datetime import timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Self, TypeVar

from django.apps import apps
from django.conf import settings
from django.db import models
from django.utils import timezone

if TYPE_CHECKING:
    from django.contrib.auth.models import AnonymousUser, User

M = TypeVar("M", bound=models.Model)


class Role(models.TextChoices):
    ADMIN = "admin"
    VIEWER = "viewer"
    MEMBER = "member"


# Who reads a tenant's settings and logs, and who calls its tools.
READING_ROLES = (Role.ADMIN, Role.VIEWER)
CALLING_ROLES = (Role.ADMIN, Role.MEMBER)


def sign_in_span() -> timedelta:
    return timedelta(days=settings.TOOLCRIB_SIGN_IN_DAYS)


def in_force() -> models.Q:
    """Selects the memberships that count: those made by hand, and those from a group that a recent log-in confirmed."""
    return models.Q(from_group=False) | models.Q(confirmed_at__gt=timezone.now() - sign_in_span())


class TenantQuerySet(models.QuerySet[M]):
    """Rows that belong to a tenant, through the model's `tenant_lookup`. All access checks use these methods."""

    def visible_to(self, user: "User | AnonymousUser") -> Self:
        return self._where_member(user, READING_ROLES)

    def managed_by(self, user: "User | AnonymousUser") -> Self:
        return self._where_member(user, (Role.ADMIN,))

    def usable_by(self, user: "User | AnonymousUser") -> Self:
        """Of the tenants whose tools the user may call."""
        return self._where_member(user, CALLING_ROLES)

    def _where_member(self, user: "User | AnonymousUser", roles: tuple[Role, ...]) -> Self:
        if not user.is_active:
            return self.none()
        if user.is_superuser:
            return self.all()
        memberships = apps.get_model("tenants", "Membership").objects.filter(in_force(), user=user, role__in=roles)
        lookup = getattr(self.model, "tenant_lookup", "tenant")
        return self.filter(**{f"{lookup}__in": memberships.values("tenant")})


def choices(enum: type[StrEnum]) -> list[tuple[str, str]]:
    return [(member.value, member.value.replace("_", " ")) for member in enum]


def caller_label(key: str, user: str | None) -> str:
    """Who called, for a list. The Try page's `admin/ann` already names the person."""
    return f"{user} ({key})" if user and key != f"admin/{user}" else key
