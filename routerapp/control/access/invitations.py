"""Links that set a user's password, once. With passwords off, a link from the command line only logs the user in."""

import secrets
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from routerapp.control.access.invitees import answers_for, free_name, is_in_force, is_unanswered
from routerapp.control.access.members import save_member
from routerapp.control.access.tokens import end_tokens
from routerapp.control.access.users import USER_FIELDS, change_own_password, new_user
from routerapp.control.actor import Actor
from routerapp.control.edits import Edit, hold_operators, locked
from routerapp.control.records.history import record
from routerapp.core.wire import storable
from tenants.models import Invitation, Invitee, Tenant
from tenants.models.bearer import digest_of

HOURS_VALID = 24
_NAME_TAKEN = (
    "This user name is taken. If you mean that user, add them as a member. If they have forgotten their password, an "
    "operator makes a new link with `toolcrib user invite NAME`. Someone else needs another name."
)


class Link(NamedTuple):
    user: User
    url: str
    expires_at: datetime


@transaction.atomic
def invite(
    actor: Actor, username: str, tenant: Tenant | None = None, role: str = "member", *, confirm: bool = False
) -> Link:
    """Adds the user if need be, with this role in `tenant`. A new link replaces the user's last one.

    Whoever holds the link can become the user, so only the command line gets one for someone who is already here.
    """
    if tenant:
        actor.require_admin(tenant)
    else:
        actor.require_operator("invite someone to no tenant")
    if not settings.TOOLCRIB_PASSWORD_LOGIN and actor.via != "cli":
        raise ValidationError("Passwords are turned off here, so people join by single sign-on.")
    hold_operators()
    user = _invitable(actor, username)
    is_new = user is None or is_unanswered(user)
    user = user or _add(actor, username)
    if not user.is_active:
        raise ValidationError({"user": f"{user} is inactive, and could not log in."})
    if is_new:
        origin = {"inviter": actor.user, "inviter_name": actor.name, "is_confirmed": actor.is_operator}
        Invitee.objects.update_or_create(user=user, defaults=origin)
    if tenant:
        save_member(actor, tenant, user, role, confirm=confirm)
    secret, expires_at = secrets.token_urlsafe(32), timezone.now() + timedelta(hours=HOURS_VALID)
    link = {"digest": digest_of(secret), "expires_at": expires_at, "invited_by": actor.user}
    Invitation.objects.update_or_create(user=user, defaults=link)
    record(actor, tenant, "invite", "member" if tenant else "user", user.username)
    return Link(user, f"{settings.TOOLCRIB_PUBLIC_URL}/invite/{secret}/", expires_at)


def invited_user(secret: str) -> User | None:
    """Whose password the link sets, or None if it is unknown, used, replaced or expired."""
    invitation = Invitation.objects.filter(digest=digest_of(secret)).first()
    return invitation.user if invitation and is_in_force(invitation) else None


@transaction.atomic
def use_link(secret: str) -> User:
    user = invited_user(secret)
    # Asked again under the user's lock, so that of two posts only one gets through.
    if user is None or locked(user) != invited_user(secret):
        raise ValidationError("This link has been used or has expired.")
    Invitation.objects.filter(user=user).delete()
    return user


@transaction.atomic
def accept_invitation(secret: str, password: str, *, revoke_keys: bool = False) -> User:
    """The old password was not asked for, so this is a reset."""
    user = use_link(secret)
    actor = Actor.of(user, "web")
    change_own_password(actor, password, revoke_keys=revoke_keys)
    end_tokens(actor, user)
    return user


def _invitable(actor: Actor, username: str) -> User | None:
    """The user who has this name, or None if it is free."""
    name = storable(User.normalize_username(username))
    named = User.objects.filter(**{"username" if actor.via == "cli" else "username__iexact": name})
    known = named.first()
    if known and (actor.via == "cli" or _may_renew(actor, locked(known))):
        return locked(known)
    free_name(actor, username)
    if named.exists():
        raise ValidationError({"user": _NAME_TAKEN})
    return None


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
    by_a_user = Invitation.objects.filter(user=user, invited_by__isnull=False).exists()
    return by_a_user and is_unanswered(user) and actor.user is not None and answers_for(actor.user, user)
