"""A tenant's server, and what was last learned from it."""

from typing import Any
from uuid import uuid4

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.listing import ServerStatus
from routerapp.core.personal import names_in
from tenants.fields import EncryptedJSONField, VerbatimJSONField
from tenants.models.base import TenantQuerySet, choices
from tenants.models.server_checks import problems_of
from tenants.models.server_settings import AbstractServer
from tenants.models.tenant import Tenant
from tenants.setting import names_of


class Server(AbstractServer):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="servers")
    library_entry = models.ForeignKey(
        "tenants.LibraryEntry", models.PROTECT, null=True, blank=True, editable=False, related_name="servers"
    )
    # What the tenant's admin gave, by the NAME in the entry's `${input:NAME}`.
    inputs = EncryptedJSONField(default=dict, blank=True, editable=False)
    # Values that the entry has no use for now, each with its `value` and whether it is `secret`. An undo needs them.
    unused_inputs = EncryptedJSONField(default=dict, blank=True, editable=False)
    revision = models.UUIDField(default=uuid4, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = TenantQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_server_per_name")]

    def save(self, *args: Any, **kwargs: Any) -> None:
        connection = names_of(Server, connection=True)
        stored = Server.objects.filter(pk=self.pk).values("revision", *connection).first()
        if stored:
            changed = any(stored[name] != getattr(self, name) for name in connection)
            self.revision = uuid4() if changed else stored["revision"]
        if kwargs.get("update_fields"):
            kwargs["update_fields"] = [*kwargs["update_fields"], "revision"]
        super().save(*args, **kwargs)

    def clean(self) -> None:
        if problems := problems_of(self):
            raise ValidationError(problems)

    @property
    def tool_filter(self) -> ToolFilter:
        entry = self.library_entry
        outer = ToolFilter.of(entry.allowed_tools, entry.disabled_tools) if entry else None
        return ToolFilter.of(self.allowed_tools, self.disabled_tools, outer)

    @property
    def missing_inputs(self) -> list[str]:
        """Those that its entry has come to require since they were filled in."""
        entry = self.library_entry
        return [name for name in entry.inputs if name not in entry.filled(self.inputs)] if entry else []

    @property
    def personal_names(self) -> tuple[str, ...]:
        """The NAME of each `${personal:NAME}` in its headers and variables: the values that each person pastes."""
        if not self.pk:
            return ()
        return names_in([row.value for row in self.headers.all()] + [row.value for row in self.env.all()])

    @property
    def is_personal(self) -> bool:
        return self.personal or bool(self.personal_names)

    @property
    def is_isolated(self) -> bool:
        """Whether keys or people have accounts of their own."""
        return self.isolation != self.Isolation.TENANT or self.is_personal


class ServerEvent(models.Model):
    """That a server went down or returned. It is kept only until the tenant's webhook has been told."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    server = models.ForeignKey(Server, models.CASCADE, related_name="events")
    is_up = models.BooleanField()
    time = models.DateTimeField(default=timezone.now)
    announce_at = models.DateTimeField(default=timezone.now)
    announcements = models.PositiveIntegerField(default=0)

    @property
    def url(self) -> str:
        """The server's page, which has the reason."""
        return f"{settings.TOOLCRIB_PUBLIC_URL}/admin/tenants/server/{self.server_id}/change/"


class ServerState(models.Model):
    """What was last learned from a server. It has its own row, so that a gateway never overwrites an admin's edit."""

    server = models.OneToOneField(Server, models.CASCADE, primary_key=True, related_name="state")
    status = models.CharField(
        max_length=16, choices=choices(ServerStatus), default=ServerStatus.UNKNOWN.value, db_index=True
    )
    reason = models.TextField(blank=True)
    stderr_tail = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)
    # For any of its accounts, where `status` is the tenant's. None until it has first been up.
    is_up = models.BooleanField(null=True)

    listing = VerbatimJSONField(null=True)
    # Of the listing, so that a gateway which holds it need not read it again. Empty if it is not known.
    digest = models.CharField(max_length=64, blank=True, default="")
    tool_count = models.PositiveIntegerField(default=0)
    era = models.CharField(max_length=16, blank=True)
    transport = models.CharField(max_length=8, blank=True)
    # The server's revision when it was listed. After an edit, the listing and what was detected are out of date.
    listed_revision = models.UUIDField(null=True)

    objects = TenantQuerySet.as_manager()
    tenant_lookup = "server__tenant"
