"""Links that set a user's password, once."""

import secrets
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from routerapp.control.access.members import save_member
from routerapp.control.access.users import USER_FIELDS, change_own_password, new_user
from routerapp.control.actor import Actor
from routerapp.control.edits import Edit, hold_operators, locked
from routerapp.control.records.history import record
from routerapp.core.wire import storable
from tenants.models import Invitation, Tenant
from tenants.models.bearer import digest_of

HOURS_VALID = 24


class Link(NamedTuple):
    user: User
    url: str
    expires_at: datetime


@transaction.atomic
def invite(actor: Actor, username: str, tenant: Tenant | None = None, role: str = "member") -> Link:
    """Adds the user if need be, with this role in `tenant`. A new link replaces the user's last one.

    Whoever holds the link can become the user, so only the command line gets one for someone who is already here.
    """
    if tenant:
        actor.require_admin(tenant)
    else:
        actor.require_operator("invite someone to no tenant")
    hold_operators()
    name = storable(User.normalize_username(username))
    known = User.objects.filter(**{"username" if actor.via == "cli" else "username__iexact": name}).first()
    user = locked(known) if known else _add(actor, username)
    if known and actor.via != "cli" and not _may_renew(actor, user):
        raise ValidationError({"user": "This user name is taken. Add that user as a member, or choose another name."})
    if not user.is_active:
        raise ValidationError({"user": f"{user} is inactive, and could not log in."})
    if tenant:
        save_member(actor, tenant, user, role)
    secret, expires_at = secrets.token_urlsafe(32), timezone.now() + timedelta(hours=HOURS_VALID)
    link = {"digest": digest_of(secret), "expires_at": expires_at, "invited_by": actor.user}
    Invitation.objects.update_or_create(user=user, defaults=link)
    record(actor, tenant, "invite", "member" if tenant else "user", user.username)
    return Link(user, f"{settings.TOOLCRIB_PUBLIC_URL}/invite/{secret}/", expires_at)


def invited_user(secret: str) -> User | None:
    """Whose password the link sets, or None if it is unknown, used, replaced or expired."""
    invitations = Invitation.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
    invitation = invitations.filter(digest=digest_of(secret)).first()
    if invitation is None:
        return None
    inviter, user = invitation.invited_by, invitation.user
    return user if inviter is None or (user.memberships.exists() and _answers_for(inviter, user)) else None


@transaction.atomic
def accept_invitation(secret: str, password: str) -> User:
    """Setting the password deletes the invitation."""
    user = invited_user(secret)
    # Asked again under the user's lock, so that of two posts only one gets through.
    if user is None or locked(user) != invited_user(secret):
        raise ValidationError("This link has been used or has expired.")
    change_own_password(Actor.of(user, "web"), password)
    return user


def _add(actor: Actor, username: str) -> User:
    user = new_user()
    edit = Edit(user, USER_FIELDS)
    try:
        edit.apply({"username": username})
        edit.validate("username")
    except ValidationError as error:
        raise ValidationError({"user": error.messages}) from None
    edit.commit(actor, None, "user", edit.draft.username)
    return user


def _may_renew(actor: Actor, user: User) -> bool:
    """Whether the user is still no more than an unanswered invitation to the actor's tenants."""
    unanswered = Invitation.objects.filter(user=user, invited_by__isnull=False).exists()
    unused = not (user.has_usable_password() or user.last_login or user.tokens.exists() or user.keys.exists())
    return unanswered and unused and actor.user is not None and _answers_for(actor.user, user)


def _answers_for(inviter: User, user: User) -> bool:
    """The inviter has seen the link, so it must open nothing that they do not manage themselves."""
    elsewhere = user.memberships.exclude(tenant__in=Tenant.objects.managed_by(inviter))
    return not elsewhere.exists() and (inviter.is_superuser or not user.is_superuser)
