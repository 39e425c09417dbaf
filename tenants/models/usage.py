"""Running totals, so that no page has to count audit rows."""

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
    lookups = models.PositiveBigIntegerField(default=0)
    lookup_characters = models.PositiveBigIntegerField(default=0)
    # What each listing left out of its caller's own tools, less the look-ups.
    saved_characters = models.BigIntegerField(default=0)

    objects = TenantQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "hour"], name="one_total_per_hour")]


class ToolUsage(models.Model):
    """An hour's calls by tool, key, person and status. A rename starts new rows, and they outlive their tenant.

    `tool` is empty for the calls that named no tool which exists.
    """

    tenant = models.ForeignKey(
        Tenant, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="tool_usage"
    )
    hour = models.DateTimeField(db_index=True)
    # A digest of what tells the row from others, some of which may be null. Rows from before the chain have none, nor
    # a status, a duration or a size.
    series = models.CharField(max_length=32, null=True, unique=True)  # noqa: DJ001
    status = models.CharField(max_length=16, blank=True, default="")
    server_id = models.BigIntegerField(null=True)
    key_pk = models.BigIntegerField(null=True)
    user_id = models.BigIntegerField(null=True)
    server = models.CharField(max_length=AuditRow.NAME_LENGTH)
    tool = models.CharField(max_length=AuditRow.NAME_LENGTH)
    key = models.CharField(max_length=AuditRow.NAME_LENGTH)
    user = models.CharField(max_length=150, blank=True, default="")
    calls = models.PositiveBigIntegerField(default=0)
    errors = models.PositiveBigIntegerField(default=0)
    refused = models.PositiveBigIntegerField(default=0)
    duration_ms = models.FloatField(default=0)
    result_bytes = models.PositiveBigIntegerField(default=0)
    last_called_at = models.DateTimeField(null=True)

    objects = TenantQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["tenant", "hour", "tool", "key"], name="tool_usage_by_hour")]
