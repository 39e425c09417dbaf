"""Rows that every worker must see, and that expire: long results, tasks, subscriptions, posted forms and changes."""

from uuid import uuid4

from django.db import models
from django.utils import timezone

from tenants.fields import EncryptedJSONField, EncryptedTextField
from tenants.models.bearer import Key
from tenants.models.oauth import App
from tenants.models.tenant import Tenant


class StoredResult(models.Model):
    """A result that was too long to pass on. Only the key that caused it can read it."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    owner = models.TextField()
    handle = models.CharField(max_length=16, db_index=True)
    characters = models.PositiveIntegerField()
    size = models.PositiveIntegerField("size in bytes")
    expires_at = models.DateTimeField(db_index=True)


class ResultPart(models.Model):
    """Reading a page decrypts only the parts that it touches."""

    result = models.ForeignKey(StoredResult, models.CASCADE, related_name="parts")
    number = models.PositiveIntegerField()
    text = EncryptedTextField()


class Task(models.Model):
    """A task that a server runs for a call. Only the key or app that made the call can follow it."""

    handle = models.CharField(max_length=32, unique=True)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    owner = models.TextField()
    # Of the server, the account and the server's ID for the task.
    digest = models.CharField(max_length=64, db_index=True)
    audit_row = models.BigIntegerField()
    call = EncryptedJSONField()
    # The status that its audit row was ended with.
    outcome = models.CharField(max_length=16, blank=True)
    # Until then, or until it has an outcome, it counts against its tenant's `max_in_flight`.
    in_flight_until = models.DateTimeField(null=True, db_index=True)
    expires_at = models.DateTimeField(db_index=True)


class Subscription(models.Model):
    """A resource that a handshake-era session follows. Its session outlives a restart, so this must too."""

    key = models.ForeignKey(Key, models.CASCADE, null=True, related_name="+")
    app = models.ForeignKey(App, models.CASCADE, null=True, related_name="+")
    session = models.CharField(max_length=32, db_index=True)
    uri = models.TextField()
    renewed_at = models.DateTimeField(auto_now=True, db_index=True)


class Submission(models.Model):
    """A form that a browser has posted. While this row exists, the same post does not act again."""

    digest = models.CharField(max_length=64, primary_key=True)
    expires_at = models.DateTimeField(db_index=True)
    # Null while the view runs. Encrypted with a key that only the post itself yields, since it may show a secret.
    response = models.TextField(null=True)  # noqa: DJ001


class RosterChange(models.Model):
    """Names a key, an app, a person or accounts that have changed, so that workers load only those again."""

    class Kind(models.TextChoices):
        KEY = "key"
        APP = "app"
        PERSON = "person"
        # One account at a server, and all of them.
        ACCOUNT = "account"
        SERVER = "server"
        EVERYTHING = "everything"

    # Removing a tenant changes its keys, so these rows go after it.
    tenant = models.ForeignKey(Tenant, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+")
    # A worker knows its place by this. An id could come again after the database is restored.
    revision = models.UUIDField(default=uuid4, unique=True)
    time = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=16, choices=Kind)
    # The id of the key, the app, the user or the server.
    row_id = models.BigIntegerField()
    principal_id = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["tenant", "id"], name="roster_change_by_tenant")]
