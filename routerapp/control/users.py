"""Adds, changes and removes the people who sign in to the admin and own API tokens."""

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from routerapp.catalog.masking import MASK
from routerapp.catalog.wire import Json
from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, locked
from routerapp.control.history import record
from tenants.validators import validate_text

USER_FIELDS = ("username", "email", "first_name", "last_name", "is_superuser", "is_active")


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
    edit = Edit(user, USER_FIELDS)
    edit.apply({name: value for name, value in changes.items() if name != "password"})
    edit.draft.is_staff |= edit.draft.is_superuser
    password_change = _set_password(edit, changes["password"]) if "password" in changes else None
    edit.validate("username")
    edit.commit(actor, None, "user", edit.draft.username, password_change)
    return user


@transaction.atomic
def remove_user(actor: Actor, user: User) -> None:
    actor.require_operator("remove a user")
    stored = locked(user)
    record(actor, None, "remove", "user", stored.username)
    stored.delete()


def _set_password(edit: Edit[User], password: str) -> Json:
    try:
        validate_text(password)
        validate_password(password, edit.draft)
    except ValidationError as error:
        raise ValidationError({"password": error.messages}) from None
    edit.draft.set_password(password)
    return {"password": {"old": None if edit.is_new else MASK, "new": MASK}}
