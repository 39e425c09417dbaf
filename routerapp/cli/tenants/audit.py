"""Commands that read what happened: calls and configuration changes."""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import chosen_slug, command, current_tenant, operator
from routerapp.cli.options import Moment
from routerapp.cli.output import cell, json_option, note, print_json, print_list
from routerapp.core.statuses import ANY_ERROR, CallStatus
from routerapp.core.text import counted
from routerapp.core.wire import compact, storable

if TYPE_CHECKING:
    from django.db.models import Q, QuerySet

    from routerapp.control.records.reading import Reader
    from tenants.models import AuditRow

_POLL_SECONDS = 0.5
_IDS_PER_QUERY = 500
_HEADING = ("TIME", "TENANT", "KEY", "STATUS", "MS", "CALL", "ERROR")
_LINE = "{:<24}  {:<{tenant}}  {:<{key}}  {:<14}  {:>8}  {:<{call}}  {}\n"
_WIDEST_COLUMN = 64
_DEFAULT_LIMIT = 50
_PROBLEMS_SHOWN = 20
_MOST_ROWS = 2**62  # more would overflow the database's LIMIT
MOMENT_HELP = "A date or time in UTC, or a span such as 15m, 12h or 30d."

_limit_option = click.option(
    "-n",
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    default=_DEFAULT_LIMIT,
    show_default=True,
    callback=lambda _, __, limit: min(limit, _MOST_ROWS),
    help="0 means all.",
)
all_tenants_option = click.option("--all-tenants", is_flag=True, help="Of every tenant, removed ones too.")


@command()
@_limit_option
@click.option("--since", type=Moment(), help=MOMENT_HELP)
@click.option("--until", type=Moment(), help="Likewise.")
@click.option(
    "--status",
    type=click.Choice([*map(str, CallStatus), ANY_ERROR]),
    metavar="S",
    multiple=True,
    help=f"{', '.join(CallStatus)}, or {ANY_ERROR} for any error. Repeatable.",
)
@click.option("--key", metavar="NAME", help="Only this key's calls.")
@click.option("--key-id", metavar="ID", help="Likewise, by the key's ID.")
@click.option("--user", metavar="USER", help="Only this user's calls.")
@click.option("--server", metavar="NAME", help="Only calls to this server.")
@click.option("--tool", metavar="NAME", help="Only calls to this tool.")
@click.option("--rule", metavar="NAME", help="Only calls to which this rule applied, or which it watched.")
@all_tenants_option
@click.option("-f", "--follow", is_flag=True, help="Oldest first, then each call as it ends. --json becomes --jsonl.")
@json_option
@click.option("--jsonl", is_flag=True, help="Print one JSON object a line.")
@click.option("--csv", is_flag=True, help="Print CSV.")
@click.option("--count", is_flag=True, help="Print only how many calls match.")
@click.option("--verify", is_flag=True, help="Check every tenant's calls and changes against the chain.")
@click.option("--head", metavar="HASH", help="With --verify, an earlier head that the chain must still hold.")
def audit(
    limit: int,
    all_tenants: bool,
    follow: bool,
    as_json: bool,
    jsonl: bool,
    csv: bool,
    count: bool,
    verify: bool,
    head: str | None,
    **filters: Any,
) -> None:
    """Show the audit log, newest first."""
    from routerapp.control.records.audit import batches, calls_in, export, filtered
    from routerapp.control.records.reading import Reader
    from tenants.models import AuditRow

    if as_json + jsonl + csv > 1:
        raise click.UsageError("Give only one of --json, --jsonl and --csv.")
    if count and follow:
        raise click.UsageError("Give only one of --count and --follow.")
    if verify:
        if follow or jsonl or csv or count or any(filters.values()):
            raise click.UsageError("--verify checks the whole log, and takes only --head and --json.")
        _verify(head, as_json)
        return
    if head is not None:
        raise click.UsageError("--head goes with --verify.")
    log = AuditRow.objects.filter(log_scope(all_tenants))
    if count:
        click.echo(calls_in(filtered(log, **filters)))
        return
    rows = _followed(log, filters, limit) if follow else batches(filtered(log, **filters), limit)
    reader = Reader(operator())
    if csv or jsonl or (as_json and follow):
        chunks = export(reader, rows, "csv" if csv else "jsonl")
    else:
        chunks = _json_array(reader, rows) if as_json else _lines(reader, rows)
    with suppress(*([KeyboardInterrupt] if follow else [])):
        for chunk in chunks:
            click.echo(chunk, nl=False)
    if not follow:
        _note_if_cut(filtered(log, **filters))


@command()
@_limit_option
@all_tenants_option
@json_option
def history(limit: int, all_tenants: bool, as_json: bool) -> None:
    """Show who changed what, newest first. Users and tokens show with --all-tenants."""
    from routerapp.store.logs import change_json
    from tenants.models import Change

    changes = Change.objects.filter(log_scope(all_tenants))
    entries = [change_json(change) for change in changes[: limit or None]]
    print_list(
        entries,
        ["time", "tenant", "actor", "via", "action", "kind", "name", "owner", "details"],
        as_json,
        "No changes.",
    )
    _note_if_cut(changes)


def _verify(head: str | None, as_json: bool) -> None:
    from routerapp.control.records.verifying import verify

    if head is not None and not re.fullmatch("[0-9a-f]{64}", head := head.strip().lower()):
        raise click.UsageError("--head takes the 64 hexadecimal digits that --verify printed, or the sink was sent.")
    verdict = verify(operator(), head)
    if verdict.head_expired:
        note("That head is older than the rows that are kept, so it could not be checked. Give a later one.")
    if verdict.resumed:
        note(f"The chain was resumed at {verdict.resumed}. Only a --head from before then vouches for older rows.")
    if as_json:
        print_json(asdict(verdict))
    elif verdict.problems:
        click.echo("\n".join(verdict.problems[:_PROBLEMS_SHOWN]))
        if len(verdict.problems) > _PROBLEMS_SHOWN:
            note(f"These are the first of {len(verdict.problems)}. --json prints all.")
    elif verdict.head:
        rows = f"{counted(verdict.calls, 'call')} and {counted(verdict.changes, 'change')}"
        click.echo(f"{rows} match the chain begun at {verdict.began}.")
        click.echo(f"Head: {verdict.head}")
    else:
        click.echo("There is nothing to verify yet.")
    if verdict.problems:
        sys.exit(1)


def _note_if_cut(rows: "QuerySet[Any]") -> None:
    """Someone who gave no limit would take an export for the whole log."""
    source = click.get_current_context().get_parameter_source("limit")
    if source is click.core.ParameterSource.DEFAULT and rows[_DEFAULT_LIMIT:].exists():
        note(f"These are the newest {_DEFAULT_LIMIT}. --limit 0 prints all.")


def log_scope(all_tenants: bool) -> "Q":
    from django.db.models import Q

    from routerapp.control.records.history import find_removed_tenants
    from tenants.models import Tenant

    if all_tenants:
        return Q()
    slug = storable(chosen_slug() or "")
    if not Tenant.objects.filter(slug=slug).exists() and (removed := find_removed_tenants(slug)):
        return Q(tenant__in=removed)
    return Q(tenant=current_tenant())


def _followed(log: "QuerySet[AuditRow]", filters: dict[str, Any], limit: int) -> Iterator[list["AuditRow"]]:
    from routerapp.control.records.audit import Follower, filtered

    follower = Follower(log)
    yield list(filtered(follower.earlier(), **filters)[: limit or None])[::-1]
    while True:
        time.sleep(_POLL_SECONDS)
        ended = follower.poll()
        for start in range(0, len(ended), _IDS_PER_QUERY):
            yield list(filtered(log, **filters).filter(id__in=ended[start : start + _IDS_PER_QUERY]).order_by("id"))


def _json_array(reader: "Reader", rows: Iterable[list["AuditRow"]]) -> Iterator[str]:
    separator = "\n"
    yield "["
    for batch in rows:
        yield separator + ",\n".join(storable(compact(reader.read(row))) for row in batch)
        separator = ",\n"
    yield "]\n" if separator == "\n" else "\n]\n"


def _lines(reader: "Reader", rows: Iterable[list["AuditRow"]]) -> Iterator[str]:
    """Rows are streamed, so the first batch decides how wide the columns are."""
    widths: dict[str, int] = {}
    for batch in filter(None, rows):
        table = [_cells(reader, row) for row in batch]
        if not widths:
            longest = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*table, strict=True)]
            widths = {"tenant": max(longest[1], 12), "key": max(longest[2], 14), "call": max(longest[5], 28)}
            yield _LINE.format(*_HEADING, **widths)
        yield from (_LINE.format(*cells, **widths) for cells in table)
    if not widths:
        note("No calls match.")


def _cells(reader: "Reader", row: "AuditRow") -> list[str]:
    entry = reader.read(row)
    called = f"{row.server}/{row.tool}" if row.server or row.tool else row.method
    milliseconds = None if row.duration_ms is None else round(row.duration_ms)
    return list(
        map(cell, (entry["time"], row.tenant_slug, row.caller, row.status, milliseconds, called, entry["error"]))
    )
