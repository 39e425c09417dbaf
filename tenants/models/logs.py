"""The audit log, the workers that write it, and the history of changes."""

from django.db import models

from routerapp.core.masking.settings import URL_FIELDS
from routerapp.core.statuses import CallStatus
from routerapp.core.text import without_location
from tenants.fields import SensitiveJSONField, VerbatimJSONField
from tenants.models.base import TenantQuerySet, caller_label, choices
from tenants.models.tenant import Tenant
from tenants.signatures import StampField


class LogRow(models.Model):
    """Copies the names of what it describes, so that it outlives them.

    It also has their ids, which a rename keeps and which are never given out twice.

    A new column must be null in the rows that exist, and no migration may change one: they are sealed.
    """

    time = models.DateTimeField()
    # Nullable so that a join to a removed tenant keeps the row. Read `tenant_slug`, never `tenant`.
    tenant = models.ForeignKey(
        Tenant, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    tenant_slug = models.CharField("tenant", max_length=50)
    # Null in rows from before the chain.
    stamp = StampField(null=True, editable=False)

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
    server_id = models.BigIntegerField(null=True)
    key_pk = models.BigIntegerField(null=True)
    user_id = models.BigIntegerField(null=True)
    address = models.TextField(null=True)  # noqa: DJ001
    # Lists of names, or null for none: the rules that applied, those that only watched, and the caller's groups.
    rules = VerbatimJSONField(null=True)
    watched = VerbatimJSONField(null=True)
    groups = VerbatimJSONField(null=True)
    # The labels that the caller had, and those that the result left.
    seen = VerbatimJSONField(null=True)
    left = VerbatimJSONField(null=True)
    redactions = models.PositiveIntegerField(null=True)
    # How many calls the row stands for, and until when that may grow.
    calls = models.PositiveIntegerField(db_default=1)
    open_until = models.DateTimeField(null=True)
    # True if the call named no tool that exists: it may be a prompt, a resource or a mistake.
    no_tool = models.BooleanField(null=True)

    class Meta:
        ordering = ["-id"]
        # Each index here slows every call.
        indexes = [
            models.Index(fields=["tenant", "id"], name="audit_by_tenant"),
            models.Index(fields=["time"], name="audit_by_time"),
            models.Index(fields=["status", "id"], name="audit_by_status"),
        ]

    def __str__(self) -> str:
        return f"{self.server}/{self.public_tool}" if self.server else self.public_tool

    @property
    def public_tool(self) -> str:
        """For those who may not read the arguments."""
        if self.method != "resources/read":
            return self.tool
        return scheme if (scheme := without_location(self.tool)) != self.tool else "…"

    @property
    def caller(self) -> str:
        return caller_label(self.key, self.user)

    @property
    def labels(self) -> list[str]:
        """The caller's, once the call had ended."""
        return sorted({*(self.seen or ()), *(self.left or ())})

    @property
    def is_script(self) -> bool:
        return (self.server, self.tool) == ("", "run_code")


class Worker(models.Model):
    """A running gateway process. Once it is gone, the calls that it left running become `unknown`."""

    host = models.CharField(max_length=255)
    pid = models.PositiveIntegerField()
    seen_at = models.DateTimeField()


class Change(LogRow):
    """Who changed what. `details` maps each field to its old and new value, with secrets masked."""

    actor = models.CharField(max_length=200)
    actor_id = models.BigIntegerField(null=True)
    via = models.CharField(max_length=16)
    action = models.CharField(max_length=32)
    kind = models.CharField(max_length=32)
    name = models.CharField(max_length=200)
    # The id of what was changed. For a membership it is the user's.
    object_id = models.BigIntegerField(null=True)
    # Whose personal key or token it is, since several people may have one of this name.
    owner = models.CharField(max_length=150, blank=True, default="")
    details = SensitiveJSONField(default=dict, sensitive_keys=("args", *URL_FIELDS))
    # Until a gateway has written it to its log, whichever process made the change.
    awaits_logging = models.BooleanField(default=True, editable=False)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["tenant", "id"], name="change_by_tenant"),
            models.Index(fields=["id"], condition=models.Q(awaits_logging=True), name="change_to_log"),
            models.Index(fields=["name"], condition=models.Q(kind="approval"), name="change_by_approval"),
        ]

    def __str__(self) -> str:
        described = f"{self.action} {self.kind} {self.name}"
        return f"{described} of {self.owner}" if self.owner else described
