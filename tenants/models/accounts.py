"""The accounts of keys and people at a server. The tenant's own account is the server's row and its `ServerState`."""

import json
from typing import Self
from uuid import uuid4

from django.conf import settings
from django.db import models

from routerapp.catalog.listing import ServerStatus
from tenants.fields import EncryptedTextField, VerbatimJSONField
from tenants.models.base import TenantQuerySet, choices
from tenants.models.bearer import Key
from tenants.models.oauth import App
from tenants.models.server import Server
from tenants.models.tenant import Tenant


class StoredListing(models.Model):
    """What a server listed, stored once for all the accounts to which it listed the same."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="listings")
    digest = models.CharField(max_length=64)
    content = VerbatimJSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["server", "digest"], name="one_listing_per_digest")]


class AccountQuerySet(TenantQuerySet["Account"]):
    def connected(self) -> Self:
        return self.exclude(connected_at=None)

    def worst_first(self) -> Self:
        """For a page or a command that names them. One that an edit has reset is left out until it is used."""
        is_ok = models.Case(models.When(status=ServerStatus.OK.value, then=1), default=0)
        used = self.exclude(checked_at=None, connected_at=None)
        return used.select_related("key", "app__user", "user").order_by(is_ok, "pk")


class Account(models.Model):
    """As whom a server is called. With no key, app or user, it is that of a caller on this machine."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="accounts")
    server = models.ForeignKey(Server, models.CASCADE, related_name="accounts")
    # The id of the principal whose account it is.
    principal_id = models.TextField()
    key = models.ForeignKey(Key, models.CASCADE, null=True, related_name="accounts")
    app = models.ForeignKey(App, models.CASCADE, null=True, related_name="accounts")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="accounts")

    # At a personal server: what the person pasted, as a JSON object. Their OAuth state is in `credentials`.
    pasted = EncryptedTextField(blank=True)
    # Null until the person has connected, and after they disconnect or an edit changes where their values go.
    connected_at = models.DateTimeField(null=True)
    # A change ends this account's connections, and no others.
    generation = models.UUIDField(default=uuid4)

    status = models.CharField(max_length=16, choices=choices(ServerStatus), default=ServerStatus.UNKNOWN.value)
    reason = models.TextField(blank=True)
    stderr_tail = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)

    listing = models.ForeignKey(StoredListing, models.SET_NULL, null=True, related_name="accounts")
    tool_count = models.PositiveIntegerField(default=0)
    # The server's revision when it was listed. After an edit, the listing is out of date.
    listed_revision = models.UUIDField(null=True)

    objects = AccountQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["server", "principal_id"], name="one_account_per_principal")]

    def __str__(self) -> str:
        return str(self.user or self.key or (self.app and self.app.label) or self.principal_id)

    @property
    def values(self) -> dict[str, str]:
        return json.loads(self.pasted) if self.pasted else {}
