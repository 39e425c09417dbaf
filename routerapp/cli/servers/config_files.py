"""`toolcrib import` and `toolcrib export`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import Command, command, current_tenant, explained_failures, operator
from routerapp.cli.options import named_values
from routerapp.cli.output import cell, json_option, note, print_json, print_table, warn
from routerapp.cli.server_files import read_file
from routerapp.cli.servers.accounts import confirm_disconnecting
from routerapp.core.text import counted
from routerapp.core.wire import Json

if TYPE_CHECKING:
    from routerapp.control.importing import ImportReport


class NotCheckedError(click.ClickException):
    exit_code = 2


class Import(Command):
    """With `--check`, status 1 means a difference, so a failure gets 2, as it does in diff."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with explained_failures():
                return super().invoke(ctx)
        except click.ClickException as error:
            if ctx.params["check"]:
                raise NotCheckedError(error.format_message()) from None
            raise


@click.command("import", cls=Import)
@click.argument("file", type=click.Path(allow_dash=True, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option(
    "--check", is_flag=True, help="Show each difference, and change nothing. Exits 1 if there is one, and 2 on failure."
)
@click.option(
    "--prune", is_flag=True, help="Remove the servers and entries, and reset the settings, that the file does not name."
)
@click.option(
    "--set",
    "values",
    metavar="NAME=VALUE",
    multiple=True,
    callback=named_values,
    help="Fill a placeholder, such as ${input:NAME} or ${workspaceFolder}. Repeatable.",
)
@json_option
def import_file(file: Path, dry_run: bool, check: bool, prune: bool, values: dict[str, str], as_json: bool) -> None:
    """Add the servers of a client's config file.

    Reads the files of Claude Desktop, Claude Code, VS Code, Cursor, Windsurf, Gemini CLI, Cline, opencode, Codex,
    Zed, mcp-compress-router and MCPico, and what `export` writes. FILE may be - for stdin. Nothing is started, and a
    file with an error changes nothing.
    """
    from routerapp.control.importing import import_config

    tenant, parsed = current_tenant(), read_file(file, values)
    dry_run |= check
    if not dry_run:
        confirm_disconnecting(lambda: import_config(operator(), tenant, parsed, dry_run=True, prune=prune).warnings)
    report = import_config(operator(), tenant, parsed, dry_run=dry_run, prune=prune)
    if parsed.listen:
        report.warnings.append(f"The listen block was left out. `toolcrib -c {file}` serves it.")
    warn(report.warnings)
    if as_json:
        print_json(asdict(report))
    else:
        print_table(_differences(report) if check else _rows(report))
    if check:
        note(f"{tenant.slug} {'matches' if report.is_empty else 'differs from'} the file. Nothing was changed.")
        click.get_current_context().exit(0 if report.is_empty else 1)
    count = len(report.added) + len(report.changed) + len(report.unchanged)
    servers = counted(count, "server")
    if parsed.library:
        note(f"The file's library has {counted(len(parsed.library), 'server')}.")
    note(f"Read {servers}. This dry run changed nothing." if dry_run else f"Imported {servers} into {tenant.slug}.")


@command()
@click.option("--json", is_flag=True, expose_value=False, help="Print JSON, as it always does.")
def export() -> None:
    """Print the tenant and the library as an mcpServers file, without secrets.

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
        *(("added", f"the library's {name}") for name in report.library.added),
        *(("changed", f"the library's {name} ({', '.join(each)})") for name, each in report.library.changed.items()),
        *(("removed", f"the library's {name}") for name in report.library.removed),
        *([("changed", f"the tenant ({', '.join(report.tenant)})")] if report.tenant else []),
    ]


def _differences(report: "ImportReport") -> Iterator[tuple[str, str, str]]:
    for kind, each in (("library entry", report.library), ("server", report)):
        yield from (("add", f"{kind} {name}", " ") for name in each.added)
        for name, details in each.changed.items():
            yield from _changes(f"{kind} {name}", details)
        yield from (("remove", f"{kind} {name}", " ") for name in each.removed)
    yield from _changes("tenant", report.tenant)


def _changes(subject: str, details: Json) -> Iterator[tuple[str, str, str]]:
    for setting, change in details.items():
        yield "change", subject, f"{setting}: {cell(change['old'])} -> {cell(change['new'])}"
