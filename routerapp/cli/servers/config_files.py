"""`toolcrib import` and `toolcrib export`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from routerapp.cli.base import Command, chosen_slug, command, current_tenant, explained_failures, operator
from routerapp.cli.options import values_option
from routerapp.cli.output import cell, json_option, note, print_json, print_table, warn
from routerapp.cli.server_files import reading
from routerapp.cli.servers.losses import agrees_to_losses, confirm_option
from routerapp.cli.servers.options import agrees_to_no_sandbox
from routerapp.core.text import counted
from routerapp.core.wire import Json, storable

if TYPE_CHECKING:
    from routerapp.control.importing import ImportReport, ParsedConfig
    from routerapp.control.importing.installation import InstallationReport, ParsedInstallation

R = TypeVar("R", "ImportReport", "InstallationReport")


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
    "--prune", is_flag=True, help="Remove the servers and rules, and reset the settings, that the file does not name."
)
@click.option("--library", is_flag=True, help="Also change, or prune, the library's entries, which all tenants share.")
@click.option("--no-sandbox", is_flag=True, help="Run unconfined the commands whose entries do not say.")
@confirm_option
@values_option("--set", "values", "Fill a placeholder, such as ${input:NAME} or ${workspaceFolder}.")
@json_option
def import_file(
    file: Path,
    dry_run: bool,
    check: bool,
    prune: bool,
    library: bool,
    no_sandbox: bool,
    confirm: bool,
    values: dict[str, str],
    as_json: bool,
) -> None:
    """Add the servers of a client's config file.

    Reads the files of Claude Desktop, Claude Code, VS Code, Cursor, Windsurf, Gemini CLI, Cline, opencode, Codex,
    Zed, Continue, Goose, mcp-compress-router and MCPico, a registry's server.json, and what `export` writes. FILE may
    be - for stdin. Nothing is started, and a file with an error changes nothing.
    """
    from routerapp.control.importing import import_config
    from routerapp.control.importing.installation import ParsedInstallation

    parsed = _read(file, values)
    dry_run |= check
    if isinstance(parsed, ParsedInstallation):
        for slug, config in parsed.tenants.items():
            _choose_sandboxes(slug, config, no_sandbox, dry_run)
        _import_installation(parsed, dry_run=dry_run, check=check, prune=prune, confirm=confirm, as_json=as_json)
        return
    tenant = current_tenant()
    _choose_sandboxes(tenant.slug, parsed, no_sandbox, dry_run)
    run = partial(import_config, operator(), tenant, parsed, prune=prune, library=library)
    report = run(dry_run=True) if dry_run else _applied(run, confirm, lambda report: report.warnings)
    if report.library.skipped:
        report.warnings.append("To change the library's entries too, add --library.")
    if parsed.listen:
        report.warnings.append(f"The listen block was left out. `toolcrib -c {file}` serves it.")
    warn(report.warnings)
    _print_report(report, _differences(report) if check else _rows(report), tenant.slug, check, as_json)
    count = len(report.added) + len(report.changed) + len(report.unchanged)
    servers = counted(count, "server")
    if parsed.library:
        note(f"The file's library has {counted(len(parsed.library), 'server')}.")
    note(f"Read {servers}. This dry run changed nothing." if dry_run else f"Imported {servers} into {tenant.slug}.")


@command()
@click.option("--json", is_flag=True, expose_value=False, help="Print JSON, as it always does.")
@click.option("--all-tenants", is_flag=True, help="Print one file for the whole installation.")
def export(all_tenants: bool) -> None:
    """Print the tenant and the library as an mcpServers file, without secrets.

    Each secret becomes ${input:NAME}. Importing the file keeps the stored secrets, or takes them from --set.
    """
    from routerapp.control.importing import export_config
    from routerapp.control.importing.installation import export_installation

    if all_tenants and chosen_slug():
        raise click.UsageError("Give --all-tenants or one tenant, not both.")
    print_json(export_installation() if all_tenants else export_config(current_tenant()))


def _read(file: Path, values: dict[str, str]) -> "ParsedConfig | ParsedInstallation":
    from routerapp.control.importing.document import load_document
    from routerapp.control.importing.installation import read_installation
    from routerapp.control.importing.reading import is_for_all_tenants, read_document

    with reading(file) as (content, path):
        document = load_document(content)
        read = read_installation if is_for_all_tenants(document) else read_document
        return read(document, values, path)


def _choose_sandboxes(slug: str, parsed: "ParsedConfig", no_sandbox: bool, dry_run: bool) -> None:
    from tenants.models import Server

    stored = set(Server.objects.filter(tenant__slug=storable(slug), transport="stdio").values_list("name", flat=True))
    for server in parsed.servers:
        if server.is_command and "sandbox" not in server.settings:
            is_open = not (dry_run or server.as_written or server.name in stored)
            if no_sandbox or (is_open and agrees_to_no_sandbox(server.name, server.settings)):
                server.usual["sandbox"] = False


def _import_installation(
    parsed: "ParsedInstallation", *, dry_run: bool, check: bool, prune: bool, confirm: bool, as_json: bool
) -> None:
    from routerapp.control.importing.installation import import_installation

    if chosen_slug():
        raise click.ClickException("This file is for all tenants, so it cannot be imported into one.")
    run = partial(import_installation, operator(), parsed, prune=prune)
    report = run(dry_run=True) if dry_run else _applied(run, confirm, lambda report: report.all_warnings)
    warn(report.warnings)
    warn(f"{slug}: {warning}" for slug, each in report.tenants.items() for warning in each.warnings)
    warn(
        f"The file leaves out the tenant {each}. Only `toolcrib tenant remove` removes it." for each in report.unlisted
    )
    parts = {"(all)": report.shared, **report.tenants}
    addition = ("add", "tenant", " ") if check else ("added", "the tenant")
    rows: list[tuple[str, ...]] = [(slug, *addition) for slug in report.added]
    rows += [(slug, *row) for slug, each in parts.items() for row in (_differences if check else _rows)(each)]
    _print_report(report, rows, "The installation", check, as_json)
    tenants = counted(len(report.tenants), "tenant")
    note(f"Read {tenants}. This dry run changed nothing." if dry_run else f"Imported {tenants}.")


def _applied(run: Callable[..., R], confirm: bool, warnings_of: Callable[[R], list[str]]) -> R:
    from django.db import transaction

    from routerapp.control.servers.changes import refuse_dropping_secrets

    confirm = confirm or agrees_to_losses(lambda: warnings_of(run(dry_run=True)))
    with transaction.atomic():
        report = run(dry_run=False)
        refuse_dropping_secrets(operator(), warnings_of(report), unless=confirm)
    return report


def _print_report(report: R, rows: Iterable[Sequence[str]], subject: str, check: bool, as_json: bool) -> None:
    """With `check` it also ends the command, whose status says whether the file differs."""
    if as_json:
        print_json(asdict(report))
    else:
        print_table(rows)
    if check:
        note(f"{subject} {'matches' if report.is_empty else 'differs from'} the file. Nothing was changed.")
        click.get_current_context().exit(0 if report.is_empty else 1)


def _rows(report: "ImportReport") -> list[tuple[str, str]]:
    return [
        *(("added", name) for name in report.added),
        *(("changed", f"{name} ({', '.join(settings)})") for name, settings in report.changed.items()),
        *(("unchanged", name) for name in report.unchanged),
        *(("removed", name) for name in report.removed),
        *(("added", f"the library's {name}") for name in report.library.added),
        *(("changed", f"the library's {name} ({', '.join(each)})") for name, each in report.library.changed.items()),
        *(("removed", f"the library's {name}") for name in report.library.removed),
        *(("added", f"the rule {name}") for name in report.rules.added),
        *(("changed", f"the rule {name} ({', '.join(each)})") for name, each in report.rules.changed.items()),
        *(("removed", f"the rule {name}") for name in report.rules.removed),
        *(("changed", f"the groups of the {caller}") for caller in report.groups),
        *([("changed", f"the tenant ({', '.join(report.tenant)})")] if report.tenant else []),
    ]


def _differences(report: "ImportReport") -> Iterator[tuple[str, str, str]]:
    for kind, each in (("library entry", report.library), ("server", report), ("rule", report.rules)):
        yield from (("add", f"{kind} {name}", " ") for name in each.added)
        for name, details in each.changed.items():
            yield from _changes(f"{kind} {name}", details)
        yield from (("remove", f"{kind} {name}", " ") for name in each.removed)
    yield from _changes("groups", report.groups)
    yield from _changes("tenant", report.tenant)


def _changes(subject: str, details: Json) -> Iterator[tuple[str, str, str]]:
    for setting, change in details.items():
        yield "change", subject, f"{setting}: {cell(change['old'])} -> {cell(change['new'])}"
