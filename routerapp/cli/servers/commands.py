"""Commands that add, change, show and remove a tenant's servers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import command, current_tenant, find_server, hint, operator
from routerapp.cli.options import changes_from, flag_for, require_some, split_unset, unset_option, values_option
from routerapp.cli.output import json_option, note, print_list, print_record, warn
from routerapp.cli.servers.losses import agrees_to_losses, confirm_option
from routerapp.cli.servers.options import (
    TARGET,
    TakesCommand,
    agrees_to_no_sandbox,
    merged,
    note_grants,
    server_options,
    set_changes,
    target_changes,
    target_of,
    warn_of_unused,
)
from routerapp.cli.servers.sign_in import offer_sign_in
from routerapp.core.wire import Json, storable

if TYPE_CHECKING:
    from tenants.models import Server

_input_option = values_option("--set", "values", "Fill an input of its library entry.")


@click.command(cls=TakesCommand)
@click.argument("name")
@click.argument("target", nargs=-1, metavar=TARGET)
@click.option("--from", "library_entry", metavar="ENTRY", help="Make it from the library, with no URL or command.")
@_input_option
@server_options
def add(name: str, target: tuple[str, ...], library_entry: str | None, values: dict[str, str], **options: Any) -> None:
    """Add a server, by its URL, its command or its OpenAPI document, or from the library.

    A command is sandboxed, with the files and folders that its arguments, variables and working folder name.

    \b
    toolcrib add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
    toolcrib add wiki --header 'Authorization: Bearer ${WIKI_TOKEN}' https://wiki.example.com/mcp
    toolcrib add shop --openapi https://shop.example.com/openapi.json
    toolcrib add search --from brave-search --set API_KEY=...
    """
    from tenants.models import Server

    is_own = bool(target or options["openapi"])
    if is_own == (library_entry is not None):
        problem = "Give only one of these" if is_own else "Missing argument. Give one of these"
        raise click.UsageError(f"{problem}: a URL, `--` and a command, --openapi, or --from ENTRY.")
    server = Server(tenant=current_tenant())
    if server.tenant.servers.filter(name=storable(name)).exists():
        raise click.ClickException(f"The server {name} already exists. Change it with {hint(f'set {name}')}.")
    source: Json = (
        {"host_access": True, **target_changes(target, options)} if is_own else {"library_entry": library_entry}
    )
    if source.get("command") and options["sandbox"] is None and agrees_to_no_sandbox(name, source):
        options["sandbox"] = False
    _save(server, {"name": name, "inputs": values, **source, **changes_from(options)})
    note(f"Added {name} ({server.transport}) to {server.tenant.slug}. {hint(f'tools {name}')} tries it.")
    offer_sign_in(server)


@click.command("set", cls=TakesCommand)
@click.argument("server_name", metavar="NAME")
@click.argument("target", nargs=-1, metavar=f"[{TARGET}]")
@click.option("--name", metavar="NAME", help="Rename the server.")
@click.option("--url", metavar="URL", help="The same as giving the URL as an argument.")
@click.option("--dry-run", is_flag=True, help="Say what the change would drop, and change nothing.")
@confirm_option
@_input_option
@server_options
@unset_option("allowed-tools, env.NAME, header.Name or input.NAME")
def set_server(
    server_name: str,
    target: Sequence[str],
    url: str | None,
    dry_run: bool,
    confirm: bool,
    values: dict[str, str],
    unset: Sequence[str],
    **options: Any,
) -> None:
    """Change a server.

    Globs, roots and auth parameters replace the stored ones. Headers and variables join the stored ones. A new origin
    drops the stored secrets, unless they are given again.
    """
    from django.db import transaction

    from routerapp.control.edits import locked
    from routerapp.control.representation import server_settings
    from routerapp.control.servers.changes import check_server

    def changes_to(server: "Server") -> Json:
        stored, (removed, others) = server_settings(server), split_unset(unset, "input.")
        inputs = {"inputs": merged(stored, "inputs", values, removed)} if values or removed else {}
        return require_some(set_changes(stored, target, url, others, options) | inputs)

    server = find_server(server_name)
    if dry_run:
        warn(check_server(operator(), server, changes_to(server), flag_for))
        note("This dry run changed nothing.")
        return
    confirm = confirm or agrees_to_losses(lambda: check_server(operator(), server, changes_to(server), flag_for))
    # The changes build on what is stored, so nobody else may change that in between.
    with transaction.atomic():
        server = locked(server)
        _save(server, changes_to(server), may_drop_secrets=confirm)
    note(f"Saved {server.name}.")


@command("list")
@json_option
def list_servers(as_json: bool) -> None:
    """List the servers, as they were last seen."""
    from routerapp.control.representation import server_json, servers_of

    servers = [server_json(server) for server in servers_of(current_tenant())]
    rows = [{**server, "tools": _tool_count(server), "target": target_of(server)} for server in servers]
    columns = ["name", "transport", "status", "auth", "tools", "target"]
    if_empty = f"No servers yet. Add one with {hint('add')} or {hint('import')}."
    print_list(servers if as_json else rows, columns, as_json, if_empty)


@command()
@click.argument("name")
@click.option("--reveal", is_flag=True, help="Show the secrets, with variables expanded.")
@json_option
def get(name: str, reveal: bool, as_json: bool) -> None:
    """Show a server's settings."""
    from routerapp.control.representation import revealed_json, server_json
    from routerapp.control.servers.accounts import connected_json

    server = find_server(name)
    record = revealed_json(server) if reveal else server_json(server)
    accounts = [
        {"name": str(each), "status": each.status, "tool_count": each.tool_count, "status_reason": each.reason}
        for each in server.accounts.worst_first()
    ]
    if server.is_personal:
        accounts = [{"name": each["user"], **each} for each in connected_json(server)]
    if accounts:
        record["accounts"] = accounts if as_json else ", ".join("{name} ({status})".format(**each) for each in accounts)
    print_record(record, as_json)


@command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a server, its secrets and its sandbox's homes."""
    from routerapp.control.rules.changes import rules_in
    from routerapp.control.rules.warnings import removal_warnings
    from routerapp.control.servers.changes import remove_server

    server = find_server(name)
    warnings = removal_warnings(server, rules_in(server.tenant))
    remove_server(operator(), server)
    warn(warnings)
    note(f"Removed {name}.")


@command()
@click.argument("name")
def enable(name: str) -> None:
    """Offer a server's tools again."""
    _save(find_server(name), {"enabled": True})
    note(f"Enabled {name}.")


@command()
@click.argument("name")
def disable(name: str) -> None:
    """Stop offering a server's tools, and keep its settings."""
    _save(find_server(name), {"enabled": False})
    note(f"Disabled {name}.")


def _save(server: "Server", changes: Json, may_drop_secrets: bool = True) -> None:
    from routerapp.control.servers.changes import refuse_dropping_secrets, save_server

    with note_grants(server):
        warnings = save_server(operator(), server, changes, flag_for)
        refuse_dropping_secrets(operator(), warnings, unless=may_drop_secrets)
        warn(warnings)
    warn_of_unused(server.transport, changes)


def _tool_count(server: Json) -> int | None:
    return server["tool_count"] if server["tool_count"] or server["status"] == "ok" else None
