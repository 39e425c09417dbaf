from typing import Any, Self

from django.db import models

from routerapp.catalog.listing import ServerStatus
from routerapp.core.masking import mask_text
from tenants.fields import VerbatimJSONField
from tenants.models.base import TenantQuerySet, choices
from tenants.models.server import Server


class ServerState(models.Model):
    """What was last learned from a server. It has its own row, so that a gateway never overwrites an admin's edit."""

    server = models.OneToOneField(Server, models.CASCADE, primary_key=True, related_name="state")
    status = models.CharField(
        max_length=16, choices=choices(ServerStatus), default=ServerStatus.UNKNOWN.value, db_index=True
    )
    reason = models.TextField(blank=True)
    stderr_tail = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)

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

    def __str__(self) -> str:
        return self.status

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        """An earlier release knew fewer kinds of token, and may have stored one."""
        state = super().from_db(*args, **kwargs)
        for name in {"reason", "stderr_tail"} - state.get_deferred_fields():
            setattr(state, name, mask_text(getattr(state, name)))
        return state
