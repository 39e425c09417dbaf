"""`toolcrib pins`."""

from collections.abc import Sequence

import click

from routerapp.cli.base import Group, current_tenant, find_server, hint, operator
from routerapp.cli.output import json_option, note, print_json, print_list, printable
from routerapp.core.text import counted
from routerapp.core.wire import Json

_COLOURS = {"+": "green", "-": "red"}
_NOTHING = "No change waits to be accepted."


@click.group(cls=Group)
def pins() -> None:
    """Review what servers with --pin-tools have changed."""


@pins.command("list")
@click.argument("server", required=False)
@json_option
def list_changes(server: str | None, as_json: bool) -> None:
    """List the changes that wait to be accepted."""
    print_list(_waiting(server), ["id", "server", "tool", "kind"], as_json, _NOTHING)


@pins.command()
@click.argument("server", required=False)
@json_option
def diff(server: str | None, as_json: bool) -> None:
    """Show how each differs from what was accepted."""
    changes = _waiting(server)
    if as_json:
        return print_json(changes)
    for change in changes:
        subject = "/".join(filter(None, [change["server"], change["tool"]]))
        click.secho(printable(f"{change['id']}  {subject} ({change['kind']})"), bold=True)
        for line in change["difference"]:
            click.secho(line, fg=_COLOURS.get(line[0]))
    return None if changes else note(_NOTHING)


@pins.command()
@click.argument("server")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--all", "everything", is_flag=True, help="Whatever waits now, even if it came after your review.")
def accept(server: str, ids: Sequence[str], everything: bool) -> None:
    """Accept changes, so that agents see them."""
    from routerapp.control.servers.pins import accept_changes, waiting_changes

    if bool(ids) == everything:
        raise click.UsageError(f"Give either IDs from {hint('pins diff')}, or --all.")
    stored = find_server(server)
    count = accept_changes(operator(), stored, ids or waiting_changes(stored))
    note(f"Accepted {counted(count, 'change')} of {stored.name}.")


def _waiting(name: str | None) -> list[Json]:
    from routerapp.control.servers.pins import redefinition_json, waiting_changes

    servers = [find_server(name)] if name else current_tenant().servers.filter(pin_tools=True)
    return [redefinition_json(server, change) for server in servers for change in waiting_changes(server).values()]
