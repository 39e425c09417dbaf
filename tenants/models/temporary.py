"""Rows that every worker must see, and that expire: long results, subscriptions and posted forms."""

from django.db import models

from tenants.fields import EncryptedTextField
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

    def __str__(self) -> str:
        return self.handle


class ResultPart(models.Model):
    """Reading a page decrypts only the parts that it touches."""

    result = models.ForeignKey(StoredResult, models.CASCADE, related_name="parts")
    number = models.PositiveIntegerField()
    text = EncryptedTextField()

    def __str__(self) -> str:
        return f"part {self.number}"


class Subscription(models.Model):
    """A resource that a handshake-era session follows. Its session outlives a restart, so this must too."""

    key = models.ForeignKey(Key, models.CASCADE, null=True, related_name="+")
    app = models.ForeignKey(App, models.CASCADE, null=True, related_name="+")
    session = models.CharField(max_length=32, db_index=True)
    uri = models.TextField()
    renewed_at = models.DateTimeField(auto_now=True, db_index=True)

    def __str__(self) -> str:
        return self.uri


class Submission(models.Model):
    """A form that a browser has posted. While this row exists, the same post does not act again."""

    digest = models.CharField(max_length=64, primary_key=True)
    expires_at = models.DateTimeField(db_index=True)
    # Null while the view runs. Encrypted with a key that only the post itself yields, since it may show a secret.
    response = models.TextField(null=True)  # noqa: DJ001

    def __str__(self) -> str:
        return self.digest
