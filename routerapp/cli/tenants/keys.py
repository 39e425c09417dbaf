"""`toolcrib key`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import Group, current_tenant, hint, operator
from routerapp.cli.options import changes_from, require_some, unset_option
from routerapp.cli.output import json_option, note, print_json, print_list, print_record, warn
from routerapp.cli.setting_options import setting_options
from routerapp.cli.tenants.users import find_user

if TYPE_CHECKING:
    from tenants.models import Key

_owner_option = click.option("--user", "owner", metavar="USER", help="Look among this user's keys.")


@click.group(cls=Group)
def key() -> None:
    """Manage the keys that open a tenant's endpoint."""


@key.command()
@click.argument("name")
@click.option("--user", "owner", metavar="USER", help="Make it a personal key, which acts as this user.")
@setting_options("key")
@json_option
def add(name: str, owner: str | None, as_json: bool, **options: Any) -> None:
    """Add a key and print it. It cannot be shown again."""
    from routerapp.control.access.keys import add_key

    user = None if owner is None else find_user(owner)
    _print_secret(*add_key(operator(), current_tenant(), {"name": name, **changes_from(options)}, user), as_json)


@key.command("set")
@click.argument("key_name", metavar="NAME")
@_owner_option
@click.option("--name", help="Rename the key.")
@setting_options("key")
@unset_option("expires")
def set_key(key_name: str, owner: str | None, unset: Sequence[str], **options: Any) -> None:
    """Change a key. Its secret stays the same."""
    from routerapp.control.access.keys import save_key

    saved = save_key(operator(), key_named(key_name, owner), require_some(changes_from(options, unset)))
    note(f"Saved {saved.name}.")


@key.command("list")
@click.option("--all-tenants", is_flag=True, help="Of every tenant.")
@click.option("--user", "owner", metavar="USER", help="Only this user's keys.")
@json_option
def list_keys(all_tenants: bool, owner: str | None, as_json: bool) -> None:
    """List the keys, without their secrets."""
    from routerapp.control.representation import key_json
    from tenants.models import Key

    keys = Key.objects.all() if all_tenants else current_tenant().keys.all()
    keys = (keys if owner is None else keys.filter(user=find_user(owner))).select_related("tenant", "user")
    entries = [key_json(each) | ({"tenant": each.tenant.slug} if all_tenants else {}) for each in keys]
    columns = ["name", "id", "status", "view", "read_only", "expires_at", "last_used_at", "user"]
    columns = ["tenant", *columns] if all_tenants else columns
    print_list(entries, columns, as_json, f"No keys yet. Add one with {hint('key add NAME')}.")


@key.command()
@click.argument("name")
@_owner_option
@json_option
def get(name: str, owner: str | None, as_json: bool) -> None:
    """Show a key's settings."""
    from routerapp.control.representation import key_json

    print_record(key_json(key_named(name, owner)), as_json)


@key.command()
@click.argument("name")
@_owner_option
@json_option
def rotate(name: str, owner: str | None, as_json: bool) -> None:
    """Give a key a new secret and print it. The old one stops working."""
    from routerapp.control.access.keys import rotate_key

    stored = key_named(name, owner)
    _print_secret(stored, rotate_key(operator(), stored), as_json)


@key.command()
@click.argument("name")
@_owner_option
def revoke(name: str, owner: str | None) -> None:
    """Revoke a key for good, by its name or ID."""
    from routerapp.control.access.keys import revoke_key

    stored = key_named(name, owner)
    revoke_key(operator(), stored)
    note(f"Revoked {stored.name}.")


def key_named(name: str, owner: str | None) -> "Key":
    from routerapp.control.access.keys import find_key

    tenant = current_tenant()
    if found := find_key(tenant, name, None if owner is None else find_user(owner)):
        return found
    raise click.ClickException(f"The tenant {tenant.slug} has no key by that name or ID. See {hint('key list')}.")


def _print_secret(stored: "Key", secret: str, as_json: bool) -> None:
    from routerapp.control.access.keys import key_warnings
    from routerapp.control.representation import key_json

    warn(key_warnings(stored))
    if as_json:
        print_json({**key_json(stored), "key": secret})
    else:
        click.echo(secret)
