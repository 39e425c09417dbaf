"""What the models share: who may see a row, and the kinds of column that settings are stored in."""

from collections.abc import Callable
from datetime import datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self, TypeVar

from django.apps import apps
from django.conf import settings
from django.db import models
from django.utils import timezone

from tenants.validators import validate_strings, validate_text

if TYPE_CHECKING:
    from django.contrib.auth.models import AnonymousUser, User

M = TypeVar("M", bound=models.Model)
Check = Callable[[Any], None]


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
    """Selects the memberships that count: those made by hand, and those from a group that was recently confirmed."""
    is_current = models.Q(from_group=False) | models.Q(confirmed_at__gt=timezone.now() - sign_in_span())
    return is_current & models.Q(user__identity__suspended_at=None)


def is_suspended(user: "User | AnonymousUser") -> bool:
    identity = getattr(user, "identity", None)
    return bool(identity and identity.suspended_at)


def operator_lapses_at(user: "User | AnonymousUser") -> datetime | None:
    """None unless the provider's group made the user an operator."""
    identity = getattr(user, "identity", None)
    return identity.operator_lapses_at if identity else None


def is_operator(user: "User | AnonymousUser") -> bool:
    """Ask this and not `is_superuser`, which stays set when the rights from a group lapse."""
    if not (user.is_active and user.is_superuser) or is_suspended(user):
        return False
    lapses_at = operator_lapses_at(user)
    return lapses_at is None or lapses_at > timezone.now()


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
        if is_operator(user):
            return self.all()
        memberships = apps.get_model("tenants", "Membership").objects.filter(in_force(), user=user, role__in=roles)
        lookup = getattr(self.model, "tenant_lookup", "tenant")
        return self.filter(**{f"{lookup}__in": memberships.values("tenant")})


def choices(enum: type[StrEnum]) -> list[tuple[str, str]]:
    return [(member.value, member.value.replace("_", " ")) for member in enum]


def caller_label(key: str, user: str | None) -> str:
    """Who called, for a list. The Try page's `admin/ann` already names the person."""
    return f"{user} ({key})" if user and key != f"admin/{user}" else key


def switch(default: bool, help: str, label: str | None = None) -> "models.BooleanField[bool, bool]":
    return models.BooleanField(label, default=default, help_text=help)


def line(max_length: int, help: str, check: Check = validate_text) -> "models.CharField[str, str]":
    return models.CharField(max_length=max_length, blank=True, validators=[check], help_text=help)


def one_of(default: StrEnum, help: str) -> "models.CharField[str, str]":
    return models.CharField(max_length=16, choices=choices(type(default)), default=default.value, help_text=help)


def strings(help: str = "", check: Check = validate_strings, label: str | None = None) -> "models.JSONField[Any, Any]":
    return models.JSONField(label, default=list, blank=True, validators=[check], help_text=help)


def strings_or_unset(help: str, check: Check = validate_strings) -> "models.JSONField[Any, Any]":
    """For a list that means something else when it is empty than when it is not given."""
    return models.JSONField(null=True, blank=True, validators=[check], help_text=help)
