"""The audit log, the workers that write it, and the history of changes."""

from typing import Any, Self

from django.db import models

from routerapp.core.masking import URL_FIELDS, masked
from routerapp.core.statuses import CallStatus
from tenants.fields import VerbatimJSONField
from tenants.models.base import TenantQuerySet, caller_label, choices
from tenants.models.tenant import Tenant


class LogRow(models.Model):
    """Copies the names of what it describes, so that it outlives them. A new tenant with the same slug has a new id."""

    time = models.DateTimeField()
    # Nullable so that a join to a removed tenant keeps the row. Read `tenant_slug`, never `tenant`.
    tenant = models.ForeignKey(
        Tenant, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    tenant_slug = models.CharField("tenant", max_length=50)
    # Ties the row to its server through a rename. Ids are never given out twice.
    server_id = models.BigIntegerField(null=True)

    objects = TenantQuerySet.as_manager()

    class Meta:
        abstract = True


class AuditRow(LogRow):
    NAME_LENGTH = 500

    key = models.CharField(max_length=NAME_LENGTH)
    client = models.CharField(max_length=NAME_LENGTH, blank=True)
    method = models.CharField(max_length=32)
    server = models.CharField(max_length=NAME_LENGTH, blank=True)
    tool = models.CharField(max_length=NAME_LENGTH, blank=True)
    arguments = VerbatimJSONField(null=True)
    status = models.CharField(max_length=16, choices=choices(CallStatus))
    error = models.TextField(blank=True)
    duration_ms = models.FloatField("duration (ms)", null=True)
    result_bytes = models.PositiveIntegerField(null=True)
    worker = models.BigIntegerField(null=True, editable=False)
    # The key's public ID at the time.
    key_id = models.TextField("key ID", null=True)  # noqa: DJ001
    user = models.TextField(null=True)  # noqa: DJ001
    approval = models.TextField(null=True)  # noqa: DJ001
    decided_by = models.TextField(null=True)  # noqa: DJ001
    # The row of the script that made the call.
    parent = models.BigIntegerField(null=True)
    trace_id = models.TextField("trace ID", null=True)  # noqa: DJ001

    class Meta:
        ordering = ["-id"]
        # Each index here slows every call.
        indexes = [
            models.Index(fields=["tenant", "id"], name="audit_by_tenant"),
            models.Index(fields=["time"], name="audit_by_time"),
            models.Index(fields=["status", "id"], name="audit_by_status"),
        ]

    def __str__(self) -> str:
        return f"{self.server}/{self.tool}" if self.server else self.tool

    @property
    def caller(self) -> str:
        return caller_label(self.key, self.user)

    @property
    def is_script(self) -> bool:
        return (self.server, self.tool) == ("", "run_code")


class Worker(models.Model):
    """A running gateway process. Once it is gone, the calls that it left running become `unknown`."""

    host = models.CharField(max_length=255)
    pid = models.PositiveIntegerField()
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.host}:{self.pid}"


class Change(LogRow):
    """Who changed what. `details` maps each field to its old and new value, and never holds a secret."""

    actor = models.CharField(max_length=200)
    via = models.CharField(max_length=16)
    action = models.CharField(max_length=32)
    kind = models.CharField(max_length=32)
    name = models.CharField(max_length=200)
    details = VerbatimJSONField(default=dict)
    # Until a gateway has written it to its log, whichever process made the change.
    awaits_logging = models.BooleanField(default=True, editable=False)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["tenant", "id"], name="change_by_tenant"),
            models.Index(fields=["id"], condition=models.Q(awaits_logging=True), name="change_to_log"),
        ]

    def __str__(self) -> str:
        return f"{self.action} {self.kind} {self.name}"

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        """An earlier release knew fewer kinds of token, and may have stored one."""
        change = super().from_db(*args, **kwargs)
        if "details" not in change.get_deferred_fields():
            for name in change.details.keys() & {"args", *URL_FIELDS}:
                values = change.details[name].items()
                change.details[name] = {when: value and masked(name, value) for when, value in values}
        return change
