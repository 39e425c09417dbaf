"""Apps: the MCP clients that people have let in through OAuth. Codes and tokens are stored only as digests."""

import secrets
from datetime import datetime
from typing import Any

from django.conf import settings
from django.contrib.auth.signals import user_logged_in
from django.db import models
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.utils import timezone

from tenants.models.base import TenantQuerySet, sign_in_span
from tenants.models.bearer import Narrowing
from tenants.models.tenant import Tenant

# They tell an app's tokens from keys and API tokens without a query.
ACCESS_TOKEN_PREFIX = "tca_"
REFRESH_TOKEN_PREFIX = "tcr_"


def new_app_id() -> str:
    return f"app_{secrets.token_hex(6)}"


class App(Narrowing):
    """One person's consent to one client, for one tenant."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="apps")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="apps")
    client_id = models.CharField("client ID", max_length=255, editable=False)
    client_name = models.CharField("client", max_length=100, editable=False)
    public_id = models.CharField("ID", max_length=16, unique=True, default=new_app_id, editable=False)
    # When the person last consented or logged in.
    signed_in_at = models.DateTimeField("signed in", default=timezone.now, editable=False)
    revoked_at = models.DateTimeField("revoked", null=True, blank=True, editable=False)
    last_used_at = models.DateTimeField("last used", null=True, blank=True, editable=False)
    created_at = models.DateTimeField("created", auto_now_add=True)

    objects = TenantQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["tenant", "user", "client_id"], name="one_app_per_consent")]

    def __str__(self) -> str:
        return self.client_name

    @property
    def name(self) -> str:
        """What the audit log has in place of a key's name."""
        return f"app/{self.client_name}"

    @property
    def label(self) -> str:
        """Tells it from other people's apps of the same client."""
        return f"{self.client_name} of {self.user}"

    @property
    def expires_at(self) -> datetime:
        return self.signed_in_at + sign_in_span()

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at <= timezone.now() else "active"


class Grant(models.Model):
    """One authorization code, and every token that descends from it. An app on two machines has two."""

    app = models.ForeignKey(App, models.CASCADE, related_name="grants")
    code_digest = models.CharField(max_length=64, unique=True)
    code_challenge = models.CharField(max_length=128)
    redirect_uri = models.TextField()
    scope = models.CharField(max_length=100)
    created_at = models.DateTimeField(default=timezone.now)
    exchanged_at = models.DateTimeField(null=True)


class TokenPair(models.Model):
    grant = models.ForeignKey(Grant, models.CASCADE, related_name="pairs")
    access_digest = models.CharField(max_length=64, unique=True)
    refresh_digest = models.CharField(max_length=64, unique=True)
    # Of the access token.
    expires_at = models.DateTimeField(db_index=True)
    # When the refresh token was first used.
    refreshed_at = models.DateTimeField(null=True)


@receiver(user_logged_in)
def _renew_apps(user: Any, **_: Any) -> None:
    """An app that has expired stays so until its person consents again."""
    now = timezone.now()
    App.objects.filter(user=user, revoked_at=None, signed_in_at__gt=now - sign_in_span()).update(signed_in_at=now)


@receiver(post_save, sender=Tenant)
def _end_grants(instance: Tenant, **_: Any) -> None:
    """Turning OAuth on again revives no token. An app keeps its ID and its narrowing for its next log-in."""
    if not instance.oauth:
        Grant.objects.filter(app__tenant=instance).delete()
