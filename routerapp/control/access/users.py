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

from routerapp.control.access.leaving import end_access, service_keys_left
from routerapp.control.access.members import remove_member, update_staff
from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, hold_operators, locked
from routerapp.control.records.history import record, removed_settings
from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from tenants.models import Invitation, Key
from tenants.validators import validate_text

USER_FIELDS = ("username", "email", "first_name", "last_name", "is_superuser", "is_active")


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
    actor.require_operator("add or change a user")
    operators = hold_operators()
    edit = Edit(user, USER_FIELDS)
    edit.apply({name: value for name, value in changes.items() if name != "password"})
    if not (edit.draft.is_superuser and edit.draft.is_active):
        _require_another(operators, user)
    edit.draft.is_staff |= edit.draft.is_superuser
    password_change = _set_password(edit, changes["password"]) if "password" in changes else None
    edit.validate("username")
    edit.commit(actor, None, "user", edit.draft.username, password_change)
    update_staff(user)
    if not edit.is_new and any(
        edit.before[right] and not getattr(user, right) for right in ("is_active", "is_superuser")
    ):
        end_access(actor, user)
    return user


@transaction.atomic
def change_own_password(actor: Actor, password: str) -> None:
    if actor.user is None:
        raise ValidationError("Only a user has a password.")
    edit = Edit(actor.user, ())
    edit.commit(actor, None, "user", edit.draft.username, _set_password(edit, password))


@transaction.atomic
def remove_user(actor: Actor, user: User) -> list[Key]:
    """Returns the service keys that the user leaves behind."""
    actor.require_operator("remove a user")
    _require_another(hold_operators(), user)
    stored = locked(user)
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
    """Forgets the user's failed logins from every address. Returns whether that ended a lock."""
    actor.require_operator("unlock a user")
    name = locked(user).username
    addresses = [lock.address for lock in current_locks(name)]
    AccessAttempt.objects.filter(username=name).delete()
    if addresses:
        record(actor, None, "unlock", "user", name, {"locked_from": {"old": addresses, "new": None}})
    return bool(addresses)


@contextmanager
def recording_saves(actor: Actor) -> Iterator[None]:
    """For Django's own commands, which add a user or set a password without this module."""

    def saved(instance: User, created: bool, **_: object) -> None:
        Invitation.objects.filter(user=instance).delete()
        details: Json = {"password": {"old": None if created else MASK, "new": MASK}}
        if created:
            details |= {name: {"old": None, "new": new} for name in USER_FIELDS if (new := getattr(instance, name))}
        record(actor, None, "add" if created else "change", "user", instance.username, details)

    post_save.connect(saved, User)
    try:
        yield
    finally:
        post_save.disconnect(saved, User)


def _require_another(operators: list[int], user: User) -> None:
    if operators == [user.pk]:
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
