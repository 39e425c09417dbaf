"""`toolcrib account`."""

import sys
from collections.abc import Sequence

import click

from routerapp.cli.base import Group, current_tenant, find_server, operator
from routerapp.cli.output import json_option, note, print_list, warn
from routerapp.cli.tenants.users import find_user

_user_option = click.option("--user", metavar="USER", required=True, help="Whose account it is.")


@click.group(cls=Group)
def account() -> None:
    """Manage people's own accounts at personal servers."""


@account.command("list")
@click.option("--user", metavar="USER", help="Only this person's.")
@json_option
def list_accounts(user: str | None, as_json: bool) -> None:
    """List who is connected to which server."""
    from routerapp.control.servers.accounts import connected_json

    entries = [each for server in current_tenant().servers.all() for each in connected_json(server)]
    print_list(
        [each for each in entries if user in (None, each["user"])],
        ["server", "user", "status", "tool_count", "checked_at"],
        as_json,
        "No accounts. One appears when a person connects to a personal server.",
    )


@account.command("set")
@click.argument("server")
@click.argument("pairs", nargs=-1, required=True, metavar="NAME=VALUE...")
@_user_option
def set_account(server: str, pairs: Sequence[str], user: str) -> None:
    """Store a person's value for each ${personal:NAME}, and test them.

    NAME=- reads the value from a line of stdin, which keeps it out of the shell's history.
    """
    from routerapp.control.servers.accounts import save_values

    if not all("=" in pair for pair in pairs):
        raise click.UsageError("Give each value as NAME=VALUE.")
    stored, person = find_server(server), find_user(user)
    given = (pair.split("=", 1) for pair in pairs)
    values = {name: sys.stdin.readline() if value == "-" else value for name, value in given}
    inspection = save_values(operator(), stored, person, values, on_wait=note)
    note(f"Saved the account of {user} at {server}.")
    if inspection and inspection.error:
        warn([f"It does not work yet. {inspection.error}"])


@account.command()
@click.argument("server")
@_user_option
def remove(server: str, user: str) -> None:
    """Disconnect a person, erase their values and files, and revoke their tokens."""
    from routerapp.control.servers.accounts import disconnect

    revoked = disconnect(operator(), find_server(server), find_user(user))
    note(f"Disconnected {user} from {server}." + (" The provider has revoked the tokens." if revoked else ""))
