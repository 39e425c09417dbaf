"""Running totals, so that no page has to count audit rows. A crash can lose their last second."""

from django.db import models

from tenants.models.base import TenantQuerySet
from tenants.models.logs import AuditRow
from tenants.models.tenant import Tenant


class HourlyUsage(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="hourly_usage", db_index=False)
    hour = models.DateTimeField(db_index=True)
    calls = models.PositiveBigIntegerField(default=0)
    errors = models.PositiveBigIntegerField(default=0)
    refused = models.PositiveBigIntegerField(default=0)
    # Of the calls that were not refused.
    duration_ms = models.FloatField(default=0)
    listings = models.PositiveBigIntegerField(default=0)
    # Those of `listings` that were sent in each view which saves tokens.
    router_listings = models.PositiveBigIntegerField(default=0)
    groups_listings = models.PositiveBigIntegerField(default=0)
    lookups = models.PositiveBigIntegerField(default=0)
    lookup_characters = models.PositiveBigIntegerField(default=0)

    objects = TenantQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "hour"], name="one_total_per_hour")]

    def __str__(self) -> str:
        return f"{self.calls} calls from {self.hour:%Y-%m-%d %H:00}"


class ToolUsage(models.Model):
    """Calls that named a tool which exists, by key and by person. A renamed server starts new rows."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="tool_usage", db_index=False)
    server_id = models.BigIntegerField(null=True)
    server = models.CharField(max_length=AuditRow.NAME_LENGTH)
    tool = models.CharField(max_length=AuditRow.NAME_LENGTH)
    key = models.CharField(max_length=AuditRow.NAME_LENGTH)
    user = models.CharField(max_length=150, blank=True, default="")
    calls = models.PositiveBigIntegerField(default=0)
    errors = models.PositiveBigIntegerField(default=0)
    refused = models.PositiveBigIntegerField(default=0)
    last_called_at = models.DateTimeField(null=True)

    objects = TenantQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "server_id", "server", "tool", "key", "user"], name="one_total_per_tool"
            )
        ]

    def __str__(self) -> str:
        return f"{self.server}/{self.tool}"
