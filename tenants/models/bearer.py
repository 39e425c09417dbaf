"""Keys and API tokens. A secret is shown once, and only its public id and its digest are stored."""

import hashlib
import secrets
from enum import StrEnum
from typing import Any, ClassVar

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.signals import post_delete, pre_save
from django.dispatch import receiver
from django.utils import timezone

from routerapp.catalog.options import ViewName
from routerapp.core.setting import Kind
from tenants.models.base import TenantQuerySet, choices, line, strings, strings_or_unset, switch
from tenants.models.server import Server
from tenants.models.tenant import Tenant
from tenants.setting import setting
from tenants.validators import (
    validate_group_names,
    validate_label,
    validate_patterns,
    validate_rate,
    validate_text,
)


def digest_of(secret: str) -> str:
    # A secret is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode("utf-8", "surrogatepass")).hexdigest()


class BearerSecret(models.Model):
    PREFIX: ClassVar[str]

    name = setting(models.CharField(max_length=100, validators=[validate_label, validate_text]), "", flags=())
    public_id = models.CharField("ID", max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = setting(
        models.DateTimeField("expires", null=True, blank=True),
        "",
        flags=("--expires",),
        cli_note="A date or time in UTC, or a span such as 30d.",
    )
    revoked_at = models.DateTimeField("revoked", null=True, blank=True, editable=False)
    last_used_at = models.DateTimeField("last used", null=True, blank=True, editable=False)
    created_at = models.DateTimeField("created", auto_now_add=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"

    def generate_secret(self) -> str:
        """Replace the secret. The caller saves the row."""
        self.public_id = f"{self.PREFIX}_{secrets.token_hex(4)}"
        secret = f"{self.public_id}_{secrets.token_urlsafe(32)}"
        self.digest = digest_of(secret)
        return secret


class Narrowing(models.Model):
    """The settings that give a key or an app less than its tenant has."""

    class Section(StrEnum):
        GENERAL = ""
        SERVERS = "Narrow its servers"
        TOOLS = "Narrow its tools"
        LIMITS = "View and rate limit"

    tenant: Any
    tenant_id: int

    view = setting(
        models.CharField(
            max_length=16, choices=choices(ViewName), blank=True, help_text="Without one, the key follows the tenant."
        ),
        Section.LIMITS,
    )
    read_only = setting(switch(False, "Sees and calls only read-only tools."), Section.GENERAL)
    servers = setting(
        strings_or_unset(
            "Only these servers, by name: their tools, prompts, resources and completions. Unset means all."
        ),
        Section.SERVERS,
        kind=Kind.WORDS,
    )
    allowed_tools = setting(
        strings_or_unset("Only these of the tenant's tools, as tool or server/tool.", validate_patterns),
        Section.TOOLS,
        kind=Kind.GLOBS,
    )
    disabled_tools = setting(
        strings("Hide these tools from the key.", validate_patterns), Section.TOOLS, kind=Kind.GLOBS
    )
    rate_limit = setting(line(20, "As in 60/minute.", validate_rate), Section.LIMITS, metavar="RATE")

    class Meta:
        abstract = True

    def clean(self) -> None:
        if self.tenant_id and isinstance(self.servers, list):
            known = list(self.tenant.servers.values_list("name", flat=True))
            if unknown := [name for name in self.servers if name not in known]:
                raise ValidationError({"servers": f"This tenant has no server {str(unknown[0])[:100]!r}."})


class Key(BearerSecret, Narrowing):
    PREFIX = "tck"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="keys")
    # A personal key acts as this user. A service key has none.
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="keys", verbose_name="owner"
    )
    groups = setting(
        models.JSONField(default=list, blank=True, validators=[validate_group_names]),
        Narrowing.Section.GENERAL,
        kind=Kind.TEXTS,
        help="A service key's groups, for rules. A personal key has its person's.",
        flags=("--group",),
        metavar="GROUP",
    )
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, editable=False, related_name="+"
    )
    # Who created the key or last rotated it. Null for the command line.
    secret_seen_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, editable=False, related_name="seen_keys"
    )

    objects = TenantQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "name"],
                condition=models.Q(revoked_at=None, user=None),
                name="one_live_key_per_name",
                violation_error_message="This tenant already has a key with that name.",
            ),
            models.UniqueConstraint(
                fields=["tenant", "user", "name"],
                condition=models.Q(revoked_at=None),
                name="one_live_key_per_owner_and_name",
                violation_error_message="This person already has a key with that name in this tenant.",
            ),
        ]

    def clean(self) -> None:
        super().clean()
        if self.groups and self.user_id:
            raise ValidationError({"groups": "A personal key has its person's groups. Give the group to the person."})


@receiver(pre_save, sender=Server)
def _follow_rename(instance: Server, raw: bool, update_fields: frozenset[str] | None, **_: Any) -> None:
    if not raw and (update_fields is None or "name" in update_fields):
        old = Server.objects.filter(pk=instance.pk).values_list("name", flat=True).first()
        if old != instance.name:
            _replace_server(instance.tenant_id, old, instance.name)


@receiver(post_delete, sender=Server)
def _follow_removal(instance: Server, **_: Any) -> None:
    _replace_server(instance.tenant_id, instance.name, None)


def _replace_server(tenant_id: int, old: str | None, new: str | None) -> None:
    """In keys' and apps' lists. No server gets into one by taking a name, and an emptied list still allows none."""
    narrowed: list[Any] = Narrowing.__subclasses__()  # each has a tenant, which the abstract model lacks
    for model in narrowed:
        for row in model._default_manager.filter(tenant=tenant_id, servers__isnull=False).only("tenant", "servers"):
            replaced = (new if name == old else name for name in row.servers if name != new)
            if (kept := [name for name in replaced if name]) != row.servers:
                row.servers = kept
                row.save(update_fields=["servers"])


class Token(BearerSecret):
    PREFIX = "tct"

    class Only(models.TextChoices):
        SCIM = "scim", "SCIM"
        METRICS = "metrics", "Metrics"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    only = models.CharField(
        "opens only",
        max_length=16,
        choices=Only,
        blank=True,
        default="",
        help_text="The token then opens /scim/v2/ or /metrics, and nothing else. Both need an operator.",
    )

    class Meta:
        verbose_name = "API token"
        ordering = ["pk"]
