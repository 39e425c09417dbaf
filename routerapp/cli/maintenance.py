"""Commands for the whole installation: `toolcrib backup`, `toolcrib doctor` and `toolcrib manage`."""

import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import click

from routerapp.cli.base import chosen_slug, command, current_tenant, operator
from routerapp.cli.output import json_option, note, print_json, print_table, progress, warn


@command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Save the SQLite database, its keys and the sandboxes' homes in FILE, a new .tar.gz.

    The gateway may be running. To restore, unpack FILE into an empty folder and make that TOOLCRIB_HOME. On
    PostgreSQL, use pg_dump.
    """
    from routerapp.control.maintenance.backup import back_up

    if chosen_slug() is not None:
        raise click.UsageError("A backup holds every tenant. For one tenant's servers, use `toolcrib export`.")
    if str(file) == "-":
        raise click.UsageError("A backup cannot go to stdout. Name a file.")
    warn(back_up(operator(), file.expanduser()))
    note(f"Saved {file}. Whoever can read it can read every stored secret.")


@command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the installation and every enabled server.

    It covers every tenant unless -t names one. The exit status is 1 if a check fails.
    """
    from routerapp.control.maintenance.doctor import check_installation, check_tenants
    from tenants.models import Tenant

    tenants = list(Tenant.objects.all()) if chosen_slug() is None else [current_tenant()]
    with progress("Checking the installation and connecting to each server..."):
        findings = [*check_installation(), *check_tenants(operator(), tenants, on_wait=note)]
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        rows = []
        for finding in findings:
            rows.append([f"[{finding.status}]", finding.subject, finding.detail])
            rows += [[" ", " ", f"To mend: {finding.remedy}"]] if finding.remedy else []
        print_table(rows)
    if any(finding.status == "failed" for finding in findings):
        sys.exit(1)


@command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="DJANGO-COMMAND...")
def manage(arguments: tuple[str, ...]) -> None:
    """Run a Django management command, such as changepassword."""
    from django.core.management import execute_from_command_line

    from routerapp.control.access.users import recording_saves

    saves_user = arguments[:1] in [("changepassword",), ("createsuperuser",)]
    with recording_saves(operator()) if saves_user else nullcontext():
        execute_from_command_line(["toolcrib manage", *arguments])
