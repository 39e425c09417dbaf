"""Commands that add, change, show and remove a tenant's servers."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import Command, command, current_tenant, find_server, hint, operator
from routerapp.cli.options import changes_from, flag_for, require_some, unset_option
from routerapp.cli.output import json_option, note, print_json, print_list, print_record, warn
from routerapp.cli.servers.accounts import confirm_disconnecting
from routerapp.cli.servers.options import server_options, target_changes
from routerapp.cli.servers.sign_in import offer_sign_in
from routerapp.core.masking import MASK
from routerapp.core.wire import Json, storable

if TYPE_CHECKING:
    from tenants.models import Server

_TARGET = "URL | -- COMMAND [ARG]..."


class TakesCommand(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = "If it belongs to the server's command, put `--` before the command."
            raise click.UsageError(f"{error.format_message()} {hint}", ctx) from None


@click.command(cls=TakesCommand)
@click.argument("name")
@click.argument("target", nargs=-1, required=True, metavar=_TARGET)
@server_options
def add(name: str, target: tuple[str, ...], **options: Any) -> None:
    """Add a server, by its URL or its command.

    \b
    toolcrib add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
    toolcrib add wiki --header 'Authorization: Bearer ${WIKI_TOKEN}' https://wiki.example.com/mcp
    """
    from tenants.models import Server

    server = Server(tenant=current_tenant())
    if server.tenant.servers.filter(name=storable(name)).exists():
        raise click.ClickException(f"The server {name} already exists. Change it with {hint(f'set {name}')}.")
    _save(server, {"name": name, "host_access": True, **target_changes(target, options), **changes_from(options)})
    note(f"Added {name} ({server.transport}) to {server.tenant.slug}. {hint(f'tools {name}')} tries it.")
    offer_sign_in(server)


@click.command("set", cls=TakesCommand)
@click.argument("server_name", metavar="NAME")
@click.argument("target", nargs=-1, metavar=f"[{_TARGET}]")
@click.option("--name", metavar="NAME", help="Rename the server.")
@click.option("--url", metavar="URL", help="The same as giving the URL as an argument.")
@server_options
@unset_option("allowed-tools, env.NAME or header.Name")
def set_server(server_name: str, target: Sequence[str], url: str | None, unset: Sequence[str], **options: Any) -> None:
    """Change a server.

    Globs, roots and auth parameters replace the stored ones. Headers and variables join the stored ones. A new origin
    drops the stored secrets, unless they are given again.
    """
    from django.db import transaction

    from routerapp.control.edits import locked
    from routerapp.control.servers.changes import check_server

    def changes_to(server: "Server") -> Json:
        one_value = [setting for setting in unset if setting.startswith(("env.", "header.", "headers."))]
        changes = changes_from(options, [setting for setting in unset if setting not in one_value])
        for field, label in (("headers", "header"), ("env", "env")):
            removed = [setting.partition(".")[2] for setting in one_value if setting.startswith(label)]
            if removed or changes.get(field):
                changes[field] = _merged(server, field, changes.get(field) or {}, removed)
        if url is not None or target:
            given = {**options, "cwd": options["cwd"] or server.cwd or None}
            changes = (
                target_changes(
                    target if url is None else [url, *target], given, server.transport, is_url=url is not None
                )
                | changes
            )
        return require_some(changes)

    server = find_server(server_name)
    confirm_disconnecting(lambda: check_server(operator(), server, changes_to(server)))
    # The changes build on what is stored, so nobody else may change that in between.
    with transaction.atomic():
        server = locked(server)
        _save(server, changes_to(server))
    note(f"Saved {server.name}.")


@command("list")
@json_option
def list_servers(as_json: bool) -> None:
    """List the servers, as they were last seen."""
    from routerapp.control.representation import server_json, servers_of

    servers = [server_json(server) for server in servers_of(current_tenant())]
    if as_json:
        return print_json(servers)
    rows = [{**server, "tools": _tool_count(server), "target": _target(server)} for server in servers]
    columns = ["name", "transport", "status", "auth", "tools", "target"]
    return print_list(rows, columns, False, f"No servers yet. Add one with {hint('add')} or {hint('import')}.")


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
    """Remove a server and its secrets."""
    from routerapp.control.servers.changes import remove_server

    remove_server(operator(), find_server(name))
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


def _save(server: "Server", changes: Json) -> None:
    from routerapp.control.servers.changes import save_server
    from tenants.setting import settings_of

    warn(save_server(operator(), server, changes, flag_for))
    unused = ["headers" if server.transport == "stdio" else "env"]
    unused += [name for name, each in settings_of(type(server)).items() if not each.is_used_by(server.transport)]
    warn(f"A server on {server.transport} makes no use of {flag_for(name)}." for name in unused if changes.get(name))


def _merged(server: "Server", field: str, given: dict[str, str], removed: list[str]) -> dict[str, str]:
    identity = str.lower if field == "headers" else str
    stored = {identity(name): name for name in getattr(server, field).values_list("name", flat=True)}
    if unknown := [name for name in removed if identity(name) not in stored]:
        raise click.ClickException(f"{server.name} has no {unknown[0]!r} in its {field}.")
    gone = {identity(name) for name in (*removed, *given)}
    return {name: MASK for known, name in stored.items() if known not in gone} | given


def _tool_count(server: Json) -> int | None:
    return server["tool_count"] if server["tool_count"] or server["status"] == "ok" else None


def _target(server: Json) -> str:
    return shlex.join([server["command"], *server["args"]]) if server["transport"] == "stdio" else str(server["url"])
