"""Commands that read what happened: calls, configuration changes and usage."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import chosen_slug, command, current_tenant
from routerapp.cli.options import Moment
from routerapp.cli.output import cell, json_option, note, print_json, print_list
from routerapp.core.statuses import ANY_ERROR, CallStatus
from routerapp.core.wire import compact, storable

if TYPE_CHECKING:
    from django.db.models import Q, QuerySet

    from tenants.models import AuditRow

_POLL_SECONDS = 0.5
_IDS_PER_QUERY = 500
_HEADING = ("TIME", "TENANT", "KEY", "STATUS", "MS", "CALL", "ERROR")
_LINE = "{:<24}  {:<{tenant}}  {:<{key}}  {:<14}  {:>8}  {:<{call}}  {}\n"
_WIDEST_COLUMN = 64
_DEFAULT_LIMIT = 50
_MOST_ROWS = 2**62  # more would overflow the database's LIMIT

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
_all_tenants_option = click.option("--all-tenants", is_flag=True, help="Of every tenant, removed ones too.")


@command()
@_limit_option
@click.option("--since", type=Moment(), help="A date or time in UTC, or a span such as 15m, 12h or 30d.")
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
@_all_tenants_option
@click.option("-f", "--follow", is_flag=True, help="Oldest first, then each call as it ends. --json becomes --jsonl.")
@json_option
@click.option("--jsonl", is_flag=True, help="Print one JSON object a line.")
@click.option("--csv", is_flag=True, help="Print CSV.")
@click.option("--count", is_flag=True, help="Print only how many calls match.")
def audit(
    limit: int, all_tenants: bool, follow: bool, as_json: bool, jsonl: bool, csv: bool, count: bool, **filters: Any
) -> None:
    """Show the audit log, newest first."""
    from routerapp.control.records.audit import batches, export, filtered
    from tenants.models import AuditRow

    if as_json + jsonl + csv > 1:
        raise click.UsageError("Give only one of --json, --jsonl and --csv.")
    if count and follow:
        raise click.UsageError("Give only one of --count and --follow.")
    log = AuditRow.objects.filter(_scope(all_tenants))
    if count:
        click.echo(filtered(log, **filters).count())
        return
    rows = _followed(log, filters, limit) if follow else batches(filtered(log, **filters), limit)
    if csv or jsonl or (as_json and follow):
        chunks = export(rows, "csv" if csv else "jsonl")
    else:
        chunks = _json_array(rows) if as_json else _lines(rows)
    with suppress(*([KeyboardInterrupt] if follow else [])):
        for chunk in chunks:
            click.echo(chunk, nl=False)
    if not follow:
        _note_if_cut(filtered(log, **filters))


@command()
@_limit_option
@_all_tenants_option
@json_option
def history(limit: int, all_tenants: bool, as_json: bool) -> None:
    """Show who changed what, newest first. Users and tokens show with --all-tenants."""
    from routerapp.control.representation import change_json
    from tenants.models import Change

    changes = Change.objects.filter(_scope(all_tenants))
    entries = [change_json(change) for change in changes[: limit or None]]
    print_list(entries, ["time", "tenant", "actor", "via", "action", "kind", "name", "details"], as_json, "No changes.")
    _note_if_cut(changes)


@command()
@click.option("--since", type=Moment(), default="7d", help="For the totals.  [default: 7d]")
@json_option
def usage(since: datetime, as_json: bool) -> None:
    """Show how many calls were made, and to which tools."""
    from routerapp.control.records.usage import usage_of

    used = usage_of(current_tenant(), since)
    if as_json:
        return print_json(used)
    click.echo(
        "Since {:%Y-%m-%d %H:00} UTC: {calls} calls, {errors} errors, {lookups} look-ups".format(
            since, **used["totals"]
        )
    )
    columns = ["server", "tool", "key", "calls", "errors", "refused", "last_called_at", "user"]
    tools = [tool | {"server": f"{tool['server']} (removed)"} if tool["removed"] else tool for tool in used["tools"]]
    return print_list(tools, columns, False, "No tool has been called.")


def _note_if_cut(rows: "QuerySet[Any]") -> None:
    """Someone who gave no limit would take an export for the whole log."""
    source = click.get_current_context().get_parameter_source("limit")
    if source is click.core.ParameterSource.DEFAULT and rows[_DEFAULT_LIMIT:].exists():
        note(f"These are the newest {_DEFAULT_LIMIT}. --limit 0 prints all.")


def _scope(all_tenants: bool) -> "Q":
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


def _json_array(rows: Iterable[list["AuditRow"]]) -> Iterator[str]:
    from routerapp.control.representation import audit_json

    separator = "\n"
    yield "["
    for batch in rows:
        yield separator + ",\n".join(storable(compact(audit_json(row))) for row in batch)
        separator = ",\n"
    yield "]\n" if separator == "\n" else "\n]\n"


def _lines(rows: Iterable[list["AuditRow"]]) -> Iterator[str]:
    """Rows are streamed, so the first batch decides how wide the columns are."""
    widths: dict[str, int] = {}
    for batch in filter(None, rows):
        table = [_cells(row) for row in batch]
        if not widths:
            longest = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*table, strict=True)]
            widths = {"tenant": max(longest[1], 12), "key": max(longest[2], 14), "call": max(longest[5], 28)}
            yield _LINE.format(*_HEADING, **widths)
        yield from (_LINE.format(*cells, **widths) for cells in table)
    if not widths:
        note("No calls match.")


def _cells(row: "AuditRow") -> list[str]:
    from routerapp.control.moments import timestamp

    called = f"{row.server}/{row.tool}" if row.server or row.tool else row.method
    milliseconds = None if row.duration_ms is None else round(row.duration_ms)
    return list(
        map(cell, (timestamp(row.time), row.tenant_slug, row.caller, row.status, milliseconds, called, row.error))
    )
