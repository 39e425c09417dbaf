"""`toolcrib user`."""

import secrets
import sys
from typing import TYPE_CHECKING

import click

from routerapp.cli.base import Group, current_tenant, hint, operator
from routerapp.cli.options import changes_from, require_some
from routerapp.cli.output import json_option, note, print_list, warn
from routerapp.core.wire import Json, storable

if TYPE_CHECKING:
    from django.contrib.auth.models import User

    from tenants.models import Key

_ROLES = ["admin", "viewer", "member"]
_password_option = click.option(
    "--password-stdin", is_flag=True, help="Read the password from the first line of stdin."
)


@click.group(cls=Group)
def user() -> None:
    """Manage the people who log in, and their roles."""


@user.command()
@click.argument("name")
@click.option("--superuser", is_flag=True, help="An operator, who may do anything in every tenant.")
@click.option("--role", type=click.Choice(_ROLES), help="The user's role in the tenant.")
@_password_option
def add(name: str, superuser: bool, role: str | None, password_stdin: bool) -> None:
    """Add a user. Without --password-stdin, a password is generated and printed."""
    from django.contrib.auth.models import User
    from django.db import transaction

    from routerapp.control.access.leaving import service_keys_left
    from routerapp.control.access.users import add_user

    if superuser and role:
        raise click.UsageError("Give --superuser or --role, not both.")
    if role and not password_stdin and (known := User.objects.filter(username=storable(name)).first()):
        _give_role(known, role)
        return _warn_of(name, service_keys_left(known))
    password = _read_password() if password_stdin else secrets.token_urlsafe(15)
    with transaction.atomic():
        added = add_user(operator(), {"username": name, "is_superuser": superuser, "password": password})
        if role:
            _give_role(added, role)
    if not superuser and not role:
        note(f"{name} is in no tenant yet. Give a role with {hint(f'user set {name} --role admin|viewer|member')}.")
    note(f"Added {name}." if password_stdin else f"Added {name}, with this password:")
    return None if password_stdin else click.echo(password)


@user.command()
@click.argument("name")
@click.option("--role", type=click.Choice(_ROLES), help="The user's role in the tenant.")
def invite(name: str, role: str | None) -> None:
    """Print a link that sets the user's password. It works once, within 24 hours. A new user is added first."""
    from routerapp.control.access.invitations import invite
    from routerapp.control.access.leaving import service_keys_left

    link = invite(operator(), name, current_tenant(), role) if role else invite(operator(), name)
    if not link.user.is_superuser and not link.user.memberships.exists():
        note(f"{name} is in no tenant yet. Give a role with {hint(f'user set {name} --role member')}.")
    if link.user.has_usable_password():
        warn([f"{name} has a password already. Whoever opens this link can replace it."])
    _warn_of(name, service_keys_left(link.user))
    click.echo(link.url)


@user.command("set")
@click.argument("name")
@click.option("--superuser/--no-superuser", "is_superuser", default=None, help="Whether the user is an operator.")
@click.option(
    "--active/--inactive",
    "is_active",
    default=None,
    help="An inactive user's password and tokens fail, and their keys and apps end for good.",
)
@click.option("--role", type=click.Choice([*_ROLES, "none"]), help="The user's role in the tenant.")
@_password_option
def set_user(name: str, password_stdin: bool, **options: object) -> None:
    """Change a user's rights or password."""
    from django.db import transaction

    from routerapp.control.access.leaving import service_keys_left
    from routerapp.control.access.users import save_user

    stored = find_user(name)
    changes: Json = require_some(changes_from({**options, "password": _read_password() if password_stdin else None}))
    with transaction.atomic():
        role = changes.pop("role", None)
        save_user(operator(), stored, changes)
        if role:
            _give_role(stored, role)
    note(f"Saved {name}.")
    _warn_of(name, service_keys_left(stored))


@user.command("list")
@json_option
def list_users(as_json: bool) -> None:
    """List the users and their roles."""
    from django.contrib.auth.models import User

    from routerapp.control.representation import user_json

    entries = [user_json(each) for each in User.objects.order_by("username").prefetch_related("memberships__tenant")]
    print_list(entries, ["name", "superuser", "active", "tenants"], as_json, "No users yet.")


@user.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a user with their roles, tokens, personal keys and apps."""
    from routerapp.control.access.users import remove_user

    left = remove_user(operator(), find_user(name))
    note(f"Removed {name}.")
    _warn_of(name, left)


@user.command()
@json_option
def locks(as_json: bool) -> None:
    """List who is locked out after too many failed logins."""
    from django.contrib.auth.models import User

    from routerapp.control.access.users import current_locks
    from routerapp.control.moments import timestamp

    names = set(User.objects.values_list("username", flat=True))
    entries = [
        {"user": lock.username, "address": lock.address, "until": timestamp(lock.until)}
        for lock in current_locks()
        if lock.username in names
    ]
    print_list(entries, ["user", "address", "until"], as_json, "Nobody is locked out.")


@user.command()
@click.argument("name")
def unlock(name: str) -> None:
    """Let a user who is locked out log in again."""
    from routerapp.control.access.users import unlock_user

    note(f"Unlocked {name}." if unlock_user(operator(), find_user(name)) else f"{name} was not locked out.")


def find_user(name: str) -> "User":
    from django.contrib.auth.models import User

    if found := User.objects.filter(username=storable(name)).first():
        return found
    raise click.ClickException(f"There is no user {name!r}. See `toolcrib user list` and `toolcrib user add`.")


def _give_role(member: "User", role: str) -> None:
    from routerapp.control.access.members import remove_member, save_member

    tenant = current_tenant()
    if role != "none":
        save_member(operator(), tenant, member, role)
    elif membership := tenant.memberships.filter(user=member).first():
        remove_member(operator(), membership)
    note(f"The role of {member.username} in {tenant.slug} is now: {role}.")


def _warn_of(name: str, service_keys: "list[Key]") -> None:
    from routerapp.control.access.leaving import leaving_warnings

    warn(leaving_warnings(name, service_keys))


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")
