"""People: their roles in tenants, their invitations and second factors, and who they are at an identity provider."""

import math
from collections.abc import Collection
from datetime import datetime
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.db.models.signals import pre_save
from django.dispatch import receiver
from django.utils import timezone
from django_otp.models import ThrottlingMixin

from tenants.fields import EncryptedTextField, VerbatimJSONField
from tenants.models.base import CALLING_ROLES, Role, TenantQuerySet, operator_lapses_at, sign_in_span
from tenants.models.tenant import Tenant
from tenants.validators import validate_group_names


class Membership(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role, default=Role.VIEWER)
    # Given by hand, within this tenant. The provider's are on the person's `Identity`.
    groups = models.JSONField(default=list, blank=True, validators=[validate_group_names])
    # Single sign-on made it from one of the person's groups, and renews it while the provider confirms that group.
    from_group = models.BooleanField(default=False, editable=False)
    confirmed_at = models.DateTimeField("confirmed", null=True, blank=True, editable=False)

    objects = TenantQuerySet.as_manager()

    class Meta:
        verbose_name = "member"
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="one_membership_per_user")]

    def __str__(self) -> str:
        return f"{self.user} ({self.role})"

    @property
    def lapses_at(self) -> datetime | None:
        """When it stops counting, unless the provider confirms it. None for one that was made by hand."""
        if not self.from_group:
            return None
        return self.confirmed_at + sign_in_span() if self.confirmed_at else self.tenant.created_at


class Invitation(models.Model):
    """A link that sets a user's password, once. Only the digest of its secret is stored."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="invitation")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    # Null for the command line.
    invited_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")


class Invitee(models.Model):
    """A user whom an invitation added. Their inviter chose the name and saw the link, and so could be that user."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="invitee")
    inviter = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    # The name outlasts the inviter.
    inviter_name = models.TextField()
    # An operator invited the user, or has since confirmed who they are.
    is_confirmed = models.BooleanField(default=False)


class _WithoutSecret(models.Manager["SecondFactor"]):
    """The secret is decrypted only when it is used, so recovery codes and resets work without the encryption key."""

    def get_queryset(self) -> models.QuerySet["SecondFactor"]:
        return super().get_queryset().defer("secret")


class _Verifier:
    """The one method of django-otp's `Device` that its `ThrottlingMixin` builds on."""

    def verify_is_allowed(self) -> tuple[bool, Any]:
        return True, None


class SecondFactor(ThrottlingMixin, _Verifier):  # type: ignore[misc]
    """A user's authenticator app. django-otp's own devices would store the secret and the recovery codes as text."""

    FREE_TRIES = 3

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="second_factor")
    # In base 32, as the app was given it.
    secret = EncryptedTextField()
    # The time step of the last accepted code. Only a later one is accepted.
    last_step = models.BigIntegerField()
    recovery_digests = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    objects = _WithoutSecret()

    class Meta:
        base_manager_name = "objects"

    def get_throttle_factor(self) -> int:
        """django-otp doubles the wait with each wrong code. A slip or two cost nothing."""
        return 1 if self.throttling_failure_count >= self.FREE_TRIES else 0


class Identity(models.Model):
    """Who a user is at an OpenID provider. Only single sign-on and SCIM make one, together with its user."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identity")
    # Until a provisioned person first logs in, the issuer is blank and the subject is their SCIM ID.
    issuer = models.TextField()
    subject = models.TextField()
    # Entra's `oid`, by which its SCIM client knows the person. Its subject differs for each application.
    object_id = models.TextField(default="")
    # The operator group made the user an operator, so losing the group undoes it.
    operator_from_group = models.BooleanField(default=False)
    # What the provider last said, and when that was.
    groups = VerbatimJSONField(default=list)
    confirmed_at = models.DateTimeField(default=timezone.now)
    # The last log-in, re-check or ID-JAG. SCIM's change to one group does not show that the person may still log in.
    vouched_at = models.DateTimeField(default=timezone.now)
    # No worker asks the provider before this. Moving it on is how one worker takes the job.
    recheck_after = models.DateTimeField(default=timezone.now)
    # While this is set, the person has no rights, not even those given by hand.
    suspended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_subject")]

    @property
    def operator_lapses_at(self) -> datetime | None:
        """When the group's rights stop counting, unless the provider confirms them. None if it gave none."""
        return self.vouched_at + sign_in_span() if self.operator_from_group else None


class RefreshToken(models.Model):
    """The provider's, with which to ask about a person again. Apart, so that reading an identity decrypts nothing."""

    identity = models.OneToOneField(Identity, models.CASCADE, related_name="refresh_token")
    value = EncryptedTextField()


def operators() -> models.QuerySet[User]:
    """The users for whom `is_operator` holds."""
    lapsed = Identity.objects.filter(operator_from_group=True, vouched_at__lte=timezone.now() - sign_in_span())
    users = User.objects.filter(is_superuser=True, is_active=True, identity__suspended_at=None)
    return users.exclude(pk__in=lapsed.values("user"))


def callers_of(tenant: Tenant, among: Collection[int] | None = None) -> dict[int, float]:
    """The ids of the users who may call the tenant's tools, each with the time until which they may."""
    members = tenant.memberships.filter(role__in=CALLING_ROLES, user__is_active=True, user__identity__suspended_at=None)
    all_operators = operators().select_related("identity")
    if among is not None:
        members, all_operators = members.filter(user__in=among), all_operators.filter(pk__in=among)
    rights = [(member.user_id, member.lapses_at) for member in members]
    rights += [(user.pk, operator_lapses_at(user)) for user in all_operators]
    until: dict[int, float] = {}
    for user_id, lapses_at in rights:
        until[user_id] = max(until.get(user_id, 0), lapses_at.timestamp() if lapses_at else math.inf)
    return until


@receiver(pre_save, sender=Tenant)
def _lapse_unmapped(instance: Tenant, **_: Any) -> None:
    """A role lapses at once if the group that gave it no longer does. The provider's next word decides what follows."""
    old = Tenant.objects.filter(pk=instance.pk).values_list("sso_groups", flat=True).first() or {}
    withdrawn = {role for group, role in old.items() if instance.sso_groups.get(group) != role}
    members = Membership.objects.filter(tenant=instance.pk, from_group=True, role__in=withdrawn)
    for pk, role, groups in members.values_list("pk", "role", "user__identity__groups"):
        if not any(instance.sso_groups.get(group) == role for group in groups or ()):
            members.filter(pk=pk).update(confirmed_at=None)
