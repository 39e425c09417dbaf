"""Users whom an invitation added. Their inviter chose the name, so it proves nothing about who they are."""

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.records.history import record
from routerapp.core.wire import storable
from tenants.models import Invitation, Invitee, Tenant
from tenants.models.base import is_operator
from tenants.revisions import hold_tenant


def is_unanswered(user: User) -> bool:
    """Whether the user is still no more than an invitation."""
    is_used = user.has_usable_password() or user.last_login or user.tokens.exists() or user.keys.exists()
    return not is_used and Invitee.objects.filter(user=user).exists()


def is_in_force(invitation: Invitation) -> bool:
    inviter, user = invitation.invited_by, invitation.user
    if invitation.expires_at <= timezone.now() or not user.is_active:
        return False
    if inviter is None:
        return True
    return bool(settings.TOOLCRIB_PASSWORD_LOGIN) and user.memberships.exists() and answers_for(inviter, user)


def answers_for(inviter: User, user: User) -> bool:
    """The inviter has seen the link, so it must open nothing that they do not manage themselves."""
    elsewhere = user.memberships.exclude(tenant__in=Tenant.objects.managed_by(inviter))
    return not elsewhere.exists() and (is_operator(inviter) or not user.is_superuser)


def inviters_of(user: User) -> set[int]:
    """The ids of all who could be this user: their inviter, and so on up to someone whom an operator has confirmed."""
    unconfirmed, found = Invitee.objects.filter(is_confirmed=False), set[int]()
    invited = user.pk
    while (inviter := unconfirmed.filter(user=invited).values_list("inviter", flat=True).first()) and (
        inviter not in found
    ):
        found.add(inviter)
        invited = inviter
    return found


def confirm_invitee(actor: Actor, user: User, tenant: Tenant) -> None:
    if actor.is_operator and Invitee.objects.filter(user=user, is_confirmed=False).update(is_confirmed=True):
        record(actor, tenant, "confirm", "member", user.username)


def free_name(actor: Actor, username: str) -> None:
    """Removes an unanswered invitation of this name. While its link works, it yields only to an operator's rights."""
    for found in User.objects.filter(username__iexact=storable(User.normalize_username(username)), is_superuser=False):
        user = locked(found)
        link = Invitation.objects.filter(user=user).first()
        if is_unanswered(user) and (actor.is_operator or link is None or not is_in_force(link)):
            _remove(actor, user)


def doubt_about(actor: Actor, user: User, tenant: Tenant | None) -> str | None:
    """What the actor must confirm before the user joins `tenant` or, with none, becomes an operator."""
    invitee = Invitee.objects.filter(user=user, is_confirmed=False).first()
    if invitee is None or is_unanswered(user):
        return None
    inviter = invitee.inviter
    if inviter and tenant and Actor.of(inviter, actor.via).manages(tenant):
        return None
    # Only an operator may learn the names of other tenants' people.
    who = (inviter or invitee.inviter_name) if actor.is_operator else "someone who does not manage this tenant"
    return (
        f"The user {user} was invited by {who}, who chose the name and could have used the link. "
        "Confirm that this user is the person you mean."
    )


def require_confirmation(actor: Actor, user: User, tenant: Tenant | None, confirm: bool) -> None:
    """An operator confirms once for all tenants, and an admin for one membership."""
    if doubt := doubt_about(actor, locked(user), tenant):
        if not confirm:
            raise ValidationError({"confirm": doubt})
        if actor.is_operator:
            Invitee.objects.filter(user=user).update(is_confirmed=True)
        record(actor, tenant, "confirm", "member" if tenant else "user", user.username)


def _remove(actor: Actor, user: User) -> None:
    # The actor may be a stranger to these tenants, so their history does not name them.
    gateway = Actor("toolcrib", actor.via)
    for member in user.memberships.order_by("tenant_id"):
        hold_tenant(pk=member.tenant_id)
        record(gateway, member.tenant, "remove", "member", user.username, {"role": {"old": member.role, "new": None}})
    record(actor, None, "remove", "user", user.username, {"invitation": {"old": "unanswered", "new": None}})
    user.delete()
