"""`toolcrib import` and `toolcrib export`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from routerapp.cli.base import command, current_tenant, operator
from routerapp.cli.output import json_option, note, print_json, print_table, warn
from routerapp.cli.server_files import read_file
from routerapp.cli.servers.accounts import confirm_disconnecting
from routerapp.core.text import counted

if TYPE_CHECKING:
    from routerapp.control.importing import ImportReport


def _values(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all(pair.find("=") > 0 for pair in pairs):
        raise click.BadParameter("Write NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


@command("import")
@click.argument("file", type=click.Path(allow_dash=True, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--prune", is_flag=True, help="Remove the servers, and reset the settings, that the file does not name.")
@click.option(
    "--set",
    "values",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_values,
    help="Fill a placeholder, such as ${input:NAME} or ${workspaceFolder}. Repeatable.",
)
@json_option
def import_file(file: Path, dry_run: bool, prune: bool, values: dict[str, str], as_json: bool) -> None:
    """Add the servers of a client's config file.

    Reads the files of Claude Desktop, Claude Code, VS Code, Cursor, Windsurf, Gemini CLI, Cline, opencode, Codex,
    Zed, mcp-compress-router and MCPico, and what `export` writes. FILE may be - for stdin. Nothing is started, and a
    file with an error changes nothing.
    """
    from routerapp.control.importing import import_config

    tenant, parsed = current_tenant(), read_file(file, values)
    if not dry_run:
        confirm_disconnecting(lambda: import_config(operator(), tenant, parsed, dry_run=True, prune=prune).warnings)
    report = import_config(operator(), tenant, parsed, dry_run=dry_run, prune=prune)
    if parsed.listen:
        report.warnings.append(f"The listen block was left out. `toolcrib -c {file}` serves it.")
    warn(report.warnings)
    if as_json:
        print_json(asdict(report))
    else:
        print_table(_rows(report))
    count = len(report.added) + len(report.changed) + len(report.unchanged)
    servers = counted(count, "server")
    note(f"Read {servers}. This dry run changed nothing." if dry_run else f"Imported {servers} into {tenant.slug}.")


@command()
@click.option("--json", is_flag=True, expose_value=False, help="Print JSON, as it always does.")
def export() -> None:
    """Print the tenant as an mcpServers file, without secrets.

    Each secret becomes ${input:NAME}. Importing the file keeps the stored secrets, or takes them from --set.
    """
    from routerapp.control.importing import export_config

    print_json(export_config(current_tenant()))


def _rows(report: "ImportReport") -> list[tuple[str, str]]:
    return [
        *(("added", name) for name in report.added),
        *(("changed", f"{name} ({', '.join(settings)})") for name, settings in report.changed.items()),
        *(("unchanged", name) for name in report.unchanged),
        *(("removed", name) for name in report.removed),
        *([("changed", f"the tenant ({', '.join(report.tenant)})")] if report.tenant else []),
    ]
