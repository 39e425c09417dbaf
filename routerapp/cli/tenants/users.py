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

_ROLES = ["admin", "viewer", "member"]
_password_option = click.option(
    "--password-stdin", is_flag=True, help="Read the password from the first line of stdin."
)
_confirm_option = click.option(
    "--confirm", is_flag=True, help="The user is the person you mean, although a tenant's admin invited them."
)
_group_option = click.option(
    "--group",
    "groups",
    metavar="GROUP",
    multiple=True,
    callback=lambda _, __, names: [name for name in names if name] if names else None,
    help="The user's groups in the tenant, beside the identity provider's. '' gives none. Repeatable.",
)


@click.group(cls=Group)
def user() -> None:
    """Manage the people who log in, and their roles."""


@user.command()
@click.argument("name")
@click.option("--superuser", is_flag=True, help="An operator, who may do anything in every tenant.")
@click.option("--role", type=click.Choice(_ROLES), help="The user's role in the tenant.")
@_group_option
@_password_option
@_confirm_option
def add(
    name: str, superuser: bool, role: str | None, groups: list[str] | None, password_stdin: bool, confirm: bool
) -> None:
    """Add a user. Without --password-stdin, a password is generated and printed."""
    from django.contrib.auth.models import User
    from django.db import transaction

    from routerapp.control.access.users import add_user

    if superuser and role:
        raise click.UsageError("Give --superuser or --role, not both.")
    if role and not password_stdin and (known := User.objects.filter(username=storable(name)).first()):
        _join(known, role, groups, confirm)
        return _warn_of_service_keys(known)
    password = _read_password() if password_stdin else secrets.token_urlsafe(15)
    with transaction.atomic():
        added = add_user(operator(), {"username": name, "is_superuser": superuser, "password": password})
        _join(added, role, groups, confirm)
    if not superuser and not role:
        note(f"{name} is in no tenant yet. Give a role with {hint(f'user set {name} --role admin|viewer|member')}.")
    note(f"Added {name}." if password_stdin else f"Added {name}, with this password:")
    return None if password_stdin else click.echo(password)


@user.command()
@click.argument("name")
@click.option("--role", type=click.Choice(_ROLES), help="The user's role in the tenant.")
@_group_option
@_confirm_option
def invite(name: str, role: str | None, groups: list[str] | None, confirm: bool) -> None:
    """Print a link that sets the user's password. It works once, within 24 hours. A new user is added first.

    With passwords off, the link only logs the user in.
    """
    from django.conf import settings
    from django.db import transaction

    from routerapp.control.access.invitations import invite

    with transaction.atomic():
        link = invite(operator(), name, current_tenant(), role, confirm=confirm) if role else invite(operator(), name)
        _join(link.user, None, groups, confirm)
    if not link.user.is_superuser and not link.user.memberships.exists():
        note(f"{name} is in no tenant yet. Give a role with {hint(f'user set {name} --role member')}.")
    if link.user.has_usable_password() and settings.TOOLCRIB_PASSWORD_LOGIN:
        warn([f"{name} has a password already. Whoever opens this link can replace it, which ends their API tokens."])
    _warn_of_service_keys(link.user)
    click.echo(link.url)


@user.command("set")
@click.argument("name")
@click.option("--superuser/--no-superuser", "is_superuser", default=None, help="Whether the user is an operator.")
@click.option(
    "--active/--inactive",
    "is_active",
    default=None,
    help="An inactive user cannot log in, and their sessions, tokens, keys and apps end for good.",
)
@click.option("--role", type=click.Choice([*_ROLES, "none"]), help="The user's role in the tenant.")
@_group_option
@_password_option
@click.option("--revoke-keys", is_flag=True, default=None, help="Revoke the user's personal keys, apps and API tokens.")
@click.option(
    "--reset-second-factor", is_flag=True, default=None, help="Let the user enrol anew, and end their sessions."
)
@_confirm_option
def set_user(name: str, password_stdin: bool, confirm: bool, **options: object) -> None:
    """Change a user's rights or password. A new password ends their sessions and API tokens."""
    from django.db import transaction

    from routerapp.control.access.leaving import has_keys_or_apps
    from routerapp.control.access.users import save_user

    stored = find_user(name)
    changes: Json = require_some(changes_from({**options, "password": _read_password() if password_stdin else None}))
    with transaction.atomic():
        role, groups = changes.pop("role", None), changes.pop("groups", None)
        save_user(operator(), stored, changes | {"confirm": confirm})
        _join(stored, role, groups, confirm)
    note(f"Saved {name}.")
    if password_stdin and has_keys_or_apps(stored):
        warn([f"The keys and apps of {name} still work. To end them, run `toolcrib user set {name} --revoke-keys`."])
    _warn_of_service_keys(stored)


@user.command("list")
@json_option
def list_users(as_json: bool) -> None:
    """List the users and their roles."""
    from django.contrib.auth.models import User

    from routerapp.control.representation import users_json

    entries = users_json(User.objects.all())
    print_list(
        entries, ["name", "superuser", "active", "tenants", "second_factor", "suspended"], as_json, "No users yet."
    )


@user.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a user with their roles, tokens, personal keys and apps."""
    from routerapp.control.access.leaving import leaving_warnings
    from routerapp.control.access.users import remove_user

    left = remove_user(operator(), find_user(name))
    note(f"Removed {name}.")
    warn(leaving_warnings(name, left))


@user.command()
@json_option
def locks(as_json: bool) -> None:
    """List who is locked out after too many failed logins."""
    from django.contrib.auth.models import User

    from routerapp.control.access.users import current_locks
    from routerapp.core.timestamps import timestamp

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


def _join(member: "User", role: str | None, groups: list[str] | None, confirm: bool) -> None:
    """Together, so that a new member is never without the groups that bind them."""
    from django.db import transaction

    from routerapp.control.access.members import set_groups

    with transaction.atomic():
        if role:
            _give_role(member, role, confirm)
        if groups is not None:
            tenant = current_tenant()
            if (membership := tenant.memberships.filter(user=member).first()) is None:
                raise click.ClickException(f"A group needs a role in {tenant.slug}. Give {member} one with --role.")
            set_groups(operator(), membership, groups)


def _give_role(member: "User", role: str, confirm: bool) -> None:
    from routerapp.control.access.members import remove_member, save_member

    tenant = current_tenant()
    if role != "none":
        save_member(operator(), tenant, member, role, confirm=confirm)
    elif membership := tenant.memberships.filter(user=member).first():
        remove_member(operator(), membership)
    note(f"The role of {member.username} in {tenant.slug} is now: {role}.")


def _warn_of_service_keys(member: "User") -> None:
    from routerapp.control.access.leaving import leaving_warnings, service_keys_left

    warn(leaving_warnings(member.username, service_keys_left(member)))


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")
