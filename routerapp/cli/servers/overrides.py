"""`toolcrib override`."""

from typing import TYPE_CHECKING

import click

from routerapp.cli.base import Group, find_server, operator
from routerapp.cli.options import values_option
from routerapp.cli.output import json_option, note, print_json, print_list, warn
from routerapp.cli.servers.library import find_entry
from routerapp.cli.servers.tools import list_new_servers
from routerapp.core.wire import Json, compact

if TYPE_CHECKING:
    from tenants.models import LibraryEntry, Server

_library_option = click.option("--library", is_flag=True, help="SERVER is a library entry.")


@click.group(cls=Group)
def override() -> None:
    """Rename a tool, rewrite its description or fix its arguments."""


@override.command("set")
@click.argument("server")
@click.argument("tool")
@click.option("--name", metavar="NAME", help="'' restores the server's.")
@click.option("--description", metavar="TEXT", help="'' restores the server's.")
@values_option("--fix", "fixed", "An argument and its JSON or text.")
@click.option("--unfix", metavar="NAME", multiple=True, help="Repeatable.")
@_library_option
def set_override(
    server: str, tool: str, fixed: dict[str, str], unfix: tuple[str, ...], library: bool, **texts: str | None
) -> None:
    """Change the parts that are given."""
    from routerapp.control.servers.overrides import save_override

    given = {part: text for part, text in texts.items() if text is not None}
    if not (given or fixed or unfix):
        raise click.UsageError("Give --name, --description, --fix or --unfix.")
    typed = _typed(fixed)
    if not library and find_server(server):
        list_new_servers(server)
    row = _find(server, library)
    stored = row.overrides.get(tool, {})
    if strays := [name for name in unfix if name not in stored.get("fixed", ())]:
        raise click.ClickException(f"{server} does not itself fix {strays[0]} of {tool}.")
    values = {name: value for name, value in stored.get("fixed", {}).items() if name not in unfix} | typed
    warn(save_override(operator(), row, tool, stored | given | {"fixed": values}))
    note(f"Saved the override of {server}/{tool}.")


@override.command("list")
@click.argument("server")
@_library_option
@json_option
def list_overrides(server: str, library: bool, as_json: bool) -> None:
    """List a server's overrides."""
    from routerapp.control.servers.overrides import overrides_json

    listed = overrides_json(_find(server, library))
    if as_json:
        return print_json(listed)
    rows = [each | {"fixed": compact(each["fixed"]) if each["fixed"] else ""} for each in listed]
    return print_list(rows, ["tool", "name", "fixed", "problem", "description"], False, f"{server} has no overrides.")


@override.command()
@click.argument("server")
@click.argument("tool")
@_library_option
def remove(server: str, tool: str, library: bool) -> None:
    """Remove a tool's override."""
    from routerapp.control.servers.overrides import save_override

    row = _find(server, library)
    if tool not in row.overrides:
        raise click.ClickException(f"{server} has no override of its own for {tool}.")
    warn(save_override(operator(), row, tool, {}))
    note(f"Removed the override of {server}/{tool}.")


def _find(name: str, library: bool) -> "Server | LibraryEntry":
    return find_entry(name) if library else find_server(name)


def _typed(texts: dict[str, str]) -> Json:
    from routerapp.catalog.overrides import typed_value

    try:
        return {name: typed_value(text) for name, text in texts.items()}
    except ValueError as error:
        raise click.UsageError(f"A value of --fix starts as JSON does, but is not JSON: {error}.") from None
