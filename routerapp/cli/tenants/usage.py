"""`toolcrib usage`."""

from datetime import datetime

import click

from routerapp.cli.base import chosen_slug, command, current_tenant
from routerapp.cli.options import Moment
from routerapp.cli.output import json_option, print_json, print_list, print_table
from routerapp.cli.tenants.audit import MOMENT_HELP, all_tenants_option, log_scope
from routerapp.core.wire import Json

_NO_CALLS = "No tool was called in this period."


@command()
@click.option("--since", type=Moment(), help=f"{MOMENT_HELP}  [default: 7 days before --until]")
@click.option("--until", type=Moment(), help="Likewise.  [default: now]")
@click.option("--by", type=click.Choice(["tenant", "user", "key", "server", "tool", "error"]), help="A row for each.")
@all_tenants_option
@json_option
@click.option("--csv", is_flag=True, help="Print CSV.")
def usage(
    since: datetime | None, until: datetime | None, by: str | None, all_tenants: bool, as_json: bool, csv: bool
) -> None:
    """Show how many calls were made, and to which tools."""
    from routerapp.control.records.report import report
    from routerapp.control.records.usage import default_start, usage_of
    from routerapp.store.installation import DEFAULT_TENANT
    from tenants.models import Tenant

    if as_json and csv:
        raise click.UsageError("Give only one of --json and --csv.")
    since = since or default_start(until)
    hourly = {} if by or all_tenants or csv else usage_of(current_tenant(), since, until)
    if hourly and not as_json:
        _print_hourly(hourly, since, until)
        return
    scope = log_scope(all_tenants)
    used = report(scope, by or ("tenant" if all_tenants else "tool"), since, until)
    chosen = Tenant.objects.filter(slug=chosen_slug() or DEFAULT_TENANT)
    unused = used.unused(Tenant.objects.all() if all_tenants else chosen)
    if csv:
        click.echo(used.csv(unused), nl=False)
    elif as_json:
        print_json({"totals": used.totals, "rows": used.rows(), "unused": unused} | hourly)
    else:
        print_list(used.rows(), used.columns, False, _NO_CALLS)
        if unused:
            click.echo("\nNever used in this period:")
            print_table([tool["tenant"], tool["server"], tool["tool"]] for tool in unused)


def _print_hourly(used: Json, since: datetime, until: datetime | None) -> None:
    period = f"From {since:%Y-%m-%d %H:00} to {until:%Y-%m-%d %H:%M}" if until else f"Since {since:%Y-%m-%d %H:00}"
    click.echo("{} UTC: {calls} calls, {errors} errors, {lookups} look-ups".format(period, **used["totals"]))
    columns = ["server", "tool", "key", "calls", "errors", "refused", "last_called_at", "user"]
    tools = [tool | {"server": f"{tool['server']} (removed)"} if tool["removed"] else tool for tool in used["tools"]]
    print_list(tools, columns, False, _NO_CALLS)
