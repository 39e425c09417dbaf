"""`toolcrib key`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import Group, current_tenant, hint, operator
from routerapp.cli.options import changes_from, require_some, unset_option
from routerapp.cli.output import json_option, note, print_json, print_list, print_record, warn
from routerapp.cli.setting_options import setting_options

if TYPE_CHECKING:
    from tenants.models import Key

expires_option = setting_options("key", "expires_at")


@click.group(cls=Group)
def key() -> None:
    """Manage the keys that open a tenant's endpoint."""


@key.command()
@click.argument("name")
@setting_options("key")
@json_option
def add(name: str, as_json: bool, **options: Any) -> None:
    """Add a key and print it. It cannot be shown again."""
    from routerapp.control.access.keys import add_key

    _print_secret(*add_key(operator(), current_tenant(), {"name": name, **changes_from(options)}), as_json)


@key.command("set")
@click.argument("key_name", metavar="NAME")
@click.option("--name", help="Rename the key.")
@setting_options("key")
@unset_option("expires")
def set_key(key_name: str, unset: Sequence[str], **options: Any) -> None:
    """Change a key. Its secret stays the same."""
    from routerapp.control.access.keys import save_key

    saved = save_key(operator(), _find(key_name), require_some(changes_from(options, unset)))
    note(f"Saved {saved.name}.")


@key.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List the keys, without their secrets."""
    from routerapp.control.representation import key_json

    entries = [key_json(each) for each in current_tenant().keys.all()]
    columns = ["name", "id", "status", "view", "read_only", "expires_at", "last_used_at"]
    print_list(entries, columns, as_json, f"No keys yet. Add one with {hint('key add NAME')}.")


@key.command()
@click.argument("name")
@json_option
def get(name: str, as_json: bool) -> None:
    """Show a key's settings."""
    from routerapp.control.representation import key_json

    print_record(key_json(_find(name)), as_json)


@key.command()
@click.argument("name")
@json_option
def rotate(name: str, as_json: bool) -> None:
    """Give a key a new secret and print it. The old one stops working."""
    from routerapp.control.access.keys import rotate_key

    stored = _find(name)
    _print_secret(stored, rotate_key(operator(), stored), as_json)


@key.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Revoke a key for good, by its name or ID."""
    from routerapp.control.access.keys import revoke_key

    stored = _find(name)
    revoke_key(operator(), stored)
    note(f"Revoked {stored.name}.")


def _find(name: str) -> "Key":
    from routerapp.control.access.keys import find_key

    tenant = current_tenant()
    if found := find_key(tenant, name):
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
