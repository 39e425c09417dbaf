"""Calls that wait for an admin's approval or their caller's confirmation, and the webhook that announces them."""

import secrets

from django.conf import settings
from django.db import models
from django.utils import timezone

from routerapp.core.text import without_location
from tenants.fields import EncryptedTextField, VerbatimJSONField
from tenants.models.base import TenantQuerySet, caller_label
from tenants.models.bearer import Key
from tenants.models.oauth import App
from tenants.models.server import Server
from tenants.models.tenant import Tenant


def new_approval_id() -> str:
    return secrets.token_hex(6)


class Approval(models.Model):
    """One key's request to call one tool with exactly these arguments, once."""

    class State(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        DENIED = "denied"
        USED = "used"

    id = models.CharField("ID", primary_key=True, max_length=12, default=new_approval_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="approvals")
    # Both are null for a caller on this machine, such as `toolcrib call`.
    key = models.ForeignKey(Key, models.CASCADE, null=True, related_name="+")
    app = models.ForeignKey(App, models.CASCADE, null=True, related_name="+")
    key_name = models.TextField("key")
    # Who asked, if a person did. The name outlasts the user.
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    user_name = models.TextField("user", blank=True, default="")
    client = models.TextField(blank=True)
    server = models.ForeignKey(Server, models.CASCADE, related_name="+")
    # The tool's or prompt's name, or the resource's URI.
    tool = models.TextField()
    # The person who called decides, and no admin does.
    is_confirmation = models.BooleanField(default=False)
    # What the rules that hold the call say.
    reason = models.TextField(blank=True, default="")
    # The caller's labels then, each with its name and the server and tool that left it.
    labels = VerbatimJSONField(default=list)
    # JSON text, erased once the approval has expired.
    arguments = EncryptedTextField(blank=True)
    # A keyed hash of the caller, the server, the tool and the arguments.
    fingerprint = models.CharField(max_length=64, db_index=True)

    state = models.CharField(max_length=8, choices=State, default=State.PENDING)
    # How many requests have gone upstream. A call that asks questions takes several.
    rounds = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField("asked", auto_now_add=True)
    expires_at = models.DateTimeField("expires", db_index=True)
    decided_by = models.CharField(max_length=200, blank=True)
    decided_at = models.DateTimeField("decided", null=True)
    # When its webhook is next due, if at all, and how often it has been tried.
    announce_at = models.DateTimeField(null=True, db_index=True)
    announcements = models.PositiveIntegerField(default=0)

    objects = TenantQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return f"{self.server}/{without_location(self.tool)}"

    @property
    def caller(self) -> str:
        return caller_label(self.key_name, self.user_name)

    @property
    def kind(self) -> str:
        return "confirmation" if self.is_confirmation else "approval"

    @property
    def status(self) -> str:
        is_open = self.state in (self.State.PENDING, self.State.APPROVED)
        return "expired" if is_open and self.expires_at <= timezone.now() else self.state

    @property
    def url(self) -> str:
        # Not by `reverse`, which would make every gateway load the admin.
        page = f"me/requests/{self.pk}/" if self.is_confirmation else f"admin/tenants/approval/{self.pk}/change/"
        return f"{settings.TOOLCRIB_PUBLIC_URL}/{page}"


class Webhook(models.Model):
    """Where a tenant's new approvals are announced. The URL is encrypted too, since many hold a token."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, related_name="webhook")
    url = EncryptedTextField("URL")
    secret = EncryptedTextField()
    last_sent_at = models.DateTimeField("last sent", null=True)
    last_error = models.TextField(blank=True)

    objects = TenantQuerySet.as_manager()
