"""Adds, changes, unlocks and removes the people who sign in to the admin and own API tokens."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models.signals import post_save
from django.utils import timezone

from routerapp.control.access.invitees import free_name, require_confirmation
from routerapp.control.access.leaving import (
    end_access,
    end_sessions,
    end_void_invitations,
    revoke_all,
    service_keys_left,
)
from routerapp.control.access.members import remove_member, update_staff
from routerapp.control.access.second_factor import forget_wrong_codes, reset_second_factor
from routerapp.control.access.suspension import lift_suspension
from routerapp.control.access.tokens import end_tokens
from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, hold_operators, locked
from routerapp.control.records.history import record, removed_settings
from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from tenants.models import Identity, Invitation, Key
from tenants.models.people import operators
from tenants.validators import validate_text

USER_FIELDS = ("username", "email", "first_name", "last_name", "is_superuser", "is_active")
_ACTIONS = ("password", "revoke_keys", "reset_second_factor", "confirm")


@dataclass(frozen=True)
class Lock:
    """Too many failed logins under one user name from one address."""

    username: str
    address: str | None
    until: datetime


def new_user() -> User:
    """Until it is saved with a `password` it can own tokens, but cannot sign in."""
    user = User(is_staff=True)
    user.set_unusable_password()
    return user


def add_user(actor: Actor, changes: Changes) -> User:
    return save_user(actor, new_user(), changes)


@transaction.atomic
def save_user(actor: Actor, user: User, changes: Changes) -> User:
    """Beside the user's fields, `changes` may have those in `_ACTIONS`."""
    actor.require_operator("add or change a user")
    hold_operators()
    edit = Edit(user, USER_FIELDS)
    edit.apply({name: value for name, value in changes.items() if name not in _ACTIONS})
    changed = [] if edit.is_new else edit.changed
    if edit.is_new or edit.draft.username.lower() != edit.before["username"].lower():
        free_name(actor, edit.draft.username)
    # The provider's word holds even for the last operator. The command line can always make another.
    if not (edit.draft.is_superuser and edit.draft.is_active) and actor.via != "sso":
        _require_another(user)
    if "is_superuser" in changed and edit.draft.is_superuser:
        require_confirmation(actor, user, None, changes.get("confirm", False))
    edit.draft.is_staff |= edit.draft.is_superuser
    password_change = _set_password(edit, changes["password"]) if "password" in changes else None
    edit.validate("username")
    edit.commit(actor, None, "user", edit.draft.username, password_change)
    # A form or an API client may send back the value that it read. Only the command line surely means it.
    if "is_superuser" in (changes if actor.via == "cli" else changed):
        _detach_from_group(actor, user)
    if actor.via == "cli" and changes.get("is_active"):
        lift_suspension(actor, user)
    update_staff(user)
    if not edit.is_new:
        _end_what_is_due(actor, user, changed, changes)
    return user


@transaction.atomic
def change_own_password(actor: Actor, password: str, *, revoke_keys: bool = False) -> None:
    if actor.user is None:
        raise ValidationError("Only a user has a password.")
    edit = Edit(actor.user, ())
    edit.commit(actor, None, "user", edit.draft.username, _set_password(edit, password))
    if revoke_keys:
        revoke_all(actor, actor.user)


@transaction.atomic
def remove_user(actor: Actor, user: User) -> list[Key]:
    """Returns the service keys that the user leaves behind."""
    actor.require_operator("remove a user")
    stored = locked(user)
    _require_another(stored)
    for member in stored.memberships.order_by("tenant_id"):
        remove_member(actor, member)
    # An operator has keys in tenants of which they are no member.
    User.objects.filter(pk=stored.pk).update(is_active=False)
    end_access(actor, stored)
    left = service_keys_left(stored)
    record(actor, None, "remove", "user", stored.username, removed_settings(stored, USER_FIELDS))
    stored.delete()
    return left


def current_locks(username: str | None = None) -> list[Lock]:
    """Axes keeps a row for each browser. A lock lasts until the rows that have not aged are under the limit."""
    attempts = AccessAttempt.objects.filter(attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME)
    if username is not None:
        attempts = attempts.filter(username=username)
    failures: Counter[tuple[str, str | None]] = Counter()
    locks = []
    columns = ("username", "ip_address", "failures_since_start", "attempt_time")
    for name, address, count, time in attempts.order_by("-attempt_time").values_list(*columns):
        if failures[name, address] < settings.AXES_FAILURE_LIMIT <= failures[name, address] + count:
            locks.append(Lock(name, address, time + settings.AXES_COOLOFF_TIME))
        failures[name, address] += count
    return locks


@transaction.atomic
def unlock_user(actor: Actor, user: User) -> bool:
    """Forgets the user's failed logins from every address, and their wrong codes. Returns whether that ended a lock."""
    actor.require_operator("unlock a user")
    name = locked(user).username
    addresses = [lock.address for lock in current_locks(name)]
    AccessAttempt.objects.filter(username=name).delete()
    details: Json = {"locked_from": {"old": addresses, "new": None}} if addresses else {}
    if forget_wrong_codes(user):
        details["wrong_codes"] = {"old": "too many", "new": None}
    if details:
        record(actor, None, "unlock", "user", name, details)
    return bool(details)


@contextmanager
def recording_saves(actor: Actor) -> Iterator[None]:
    """For Django's own commands, which add a user or set a password without this module."""

    def saved(instance: User, created: bool, **_: object) -> None:
        Invitation.objects.filter(user=instance).delete()
        end_tokens(actor, instance)
        details: Json = {"password": {"old": None if created else MASK, "new": MASK}}
        if created:
            details |= {name: {"old": None, "new": new} for name in USER_FIELDS if (new := getattr(instance, name))}
        record(actor, None, "add" if created else "change", "user", instance.username, details)

    post_save.connect(saved, User)
    try:
        yield
    finally:
        post_save.disconnect(saved, User)


def _end_what_is_due(actor: Actor, user: User, changed: list[str], changes: Changes) -> None:
    if any(right in changed and not getattr(user, right) for right in ("is_active", "is_superuser")):
        end_access(actor, user)
    elif "is_superuser" in changed:
        end_void_invitations(user)
    # On activation too: a log-in that was under way may have stored its session after the deactivation.
    if "is_active" in changed:
        end_sessions(user)
    if changes.get("reset_second_factor"):
        reset_second_factor(actor, user)
    if changes.get("revoke_keys"):
        revoke_all(actor, user)
    elif "password" in changes:
        end_tokens(actor, user)


def _detach_from_group(actor: Actor, user: User) -> None:
    """Whether the user is an operator has been set by hand, so it no longer follows the provider's group."""
    identity = Identity.objects.filter(user=user, operator_from_group=True).first()
    if identity and actor.via != "sso":
        identity.operator_from_group = False
        identity.save()
        record(actor, None, "change", "user", user.username, {"operator_from_group": {"old": True, "new": False}})
        user.refresh_from_db()


def _require_another(user: User) -> None:
    """The caller holds the operators' rows."""
    if list(operators()[:2]) == [user]:
        raise ValidationError(f"{user} is the last active operator. Make another user an operator first.")


def _set_password(edit: Edit[User], password: str) -> Json:
    try:
        validate_text(password)
        validate_password(password, edit.draft)
    except ValidationError as error:
        raise ValidationError({"password": error.messages}) from None
    edit.draft.set_password(password)
    if not edit.is_new:
        Invitation.objects.filter(user=edit.draft).delete()
    return {"password": {"old": None if edit.is_new else MASK, "new": MASK}}
