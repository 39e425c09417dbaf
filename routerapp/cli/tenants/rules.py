"""`toolcrib rule` and `toolcrib group`."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import Group, chosen_slug, current_tenant, hint, operator
from routerapp.cli.options import Moment, changes_from, require_some, stacked, unset_option
from routerapp.cli.output import json_option, note, print_json, print_list, print_record, print_table, warn
from routerapp.cli.servers.tools import arguments_from, list_new_servers
from routerapp.cli.setting_options import setting_options
from routerapp.cli.tenants.keys import key_named
from routerapp.cli.tenants.users import find_user
from routerapp.control.moments import REPLAYED_SPAN, parse_moment
from routerapp.core.text import counted
from routerapp.core.wire import Json

if TYPE_CHECKING:
    from routerapp.control.rules.replay import Example, Replay
    from tenants.models import Rule

_PROGRESS_SECONDS = 2
_MOST_SHOWN = 10

_all_tenants_option = click.option("--all-tenants", is_flag=True, help="The rule is for all tenants.")
_saving_options = stacked(
    setting_options("rule"),
    _all_tenants_option,
    click.option("--dry-run", is_flag=True, help="Save nothing, and count the logged calls that it would apply to."),
    click.option("--since", type=Moment(), help=f"Where a dry run starts.  [default: {REPLAYED_SPAN}]"),
    json_option,
)


@click.group(cls=Group)
def rule() -> None:
    """Say who may do what, and with which arguments."""


@rule.command()
@click.argument("name")
@_saving_options
def add(name: str, all_tenants: bool, dry_run: bool, since: datetime | None, as_json: bool, **options: Any) -> None:
    """Add a rule. It covers everyone and every tool unless it is narrowed."""
    from tenants.models import Rule

    if options["effect"] is None:
        raise click.UsageError("Give --effect.")
    new = Rule(tenant=None if all_tenants else current_tenant())
    _save(new, {"name": name, **changes_from(options)}, dry_run, since, as_json)


@rule.command("set")
@click.argument("rule_name", metavar="NAME")
@click.option("--name", help="Rename the rule.")
@_saving_options
@unset_option("when")
def set_rule(
    rule_name: str,
    all_tenants: bool,
    dry_run: bool,
    since: datetime | None,
    as_json: bool,
    unset: Sequence[str],
    **options: Any,
) -> None:
    """Change a rule. With --dry-run alone, replay it as it is."""
    changes = changes_from(options, unset)
    if not dry_run:
        require_some(changes)
    _save(_to_change(rule_name, all_tenants), changes, dry_run, since, as_json)


@rule.command("list")
@click.option("--all-tenants", is_flag=True, help="Only the rules for all tenants.")
@json_option
def list_rules(all_tenants: bool, as_json: bool) -> None:
    """List the tenant's rules, and those for all tenants."""
    from routerapp.control.representation import rule_json
    from routerapp.control.rules.changes import rules_in

    rules = rules_in(None if all_tenants else current_tenant())
    entries = [rule_json(each) if as_json else _summary(each) for each in rules]
    if_empty = f"No rules yet. Add one with {hint('rule add NAME --effect EFFECT')}."
    print_list(entries, ["name", "effect", "whom", "what", "when"], as_json, if_empty)


@rule.command()
@click.argument("name")
@_all_tenants_option
@json_option
def get(name: str, all_tenants: bool, as_json: bool) -> None:
    """Show a rule's settings."""
    from routerapp.control.representation import rule_json

    print_record(rule_json(_find(name, all_tenants)), as_json)


@rule.command()
@click.argument("name")
@_all_tenants_option
def remove(name: str, all_tenants: bool) -> None:
    """Remove a rule."""
    from routerapp.control.rules.changes import remove_rule

    remove_rule(operator(), _to_change(name, all_tenants))
    note(f"Removed {name}.")


@rule.command()
@click.argument("server")
@click.argument("tool")
@click.argument("arguments", default="{}", metavar="[JSON]")
@click.option("--user", metavar="USER", help="As this person, with the labels of all their keys and apps.")
@click.option("--key", metavar="KEY", help="As this key, or as the app with this ID.")
@click.option("--client", metavar="NAME", default="", help="The client's name, for a condition that reads it.")
@json_option
def check(
    server: str, tool: str, arguments: str, user: str | None, key: str | None, client: str, as_json: bool
) -> None:
    """Explain what would happen to a call, without making it.

    JSON is the arguments, or - to read them from stdin.
    """
    from routerapp.control.access.apps import find_app
    from routerapp.control.rules.checking import Rights

    if user is None and key is None:
        raise click.UsageError("Give --user or --key.")
    tenant, parsed = current_tenant(), arguments_from(arguments)
    caller = find_user(user or "") if key is None else find_app(tenant.apps.all(), key) or key_named(key, user)
    list_new_servers(server)
    verdict = Rights(tenant, caller).check(server, tool, parsed, client).as_json()
    if verdict["invalid"]:
        warn([f"The call would be refused before any condition saw it. {verdict['invalid']}"])
    shown = {name: verdict[name] for name in ("effect", "reason", "rules", "watched", "groups", "labels")}
    print_record(verdict if as_json else shown, as_json)


@click.group(cls=Group)
def group() -> None:
    """See the groups that rules can name."""


@group.command("list")
@json_option
def list_groups(as_json: bool) -> None:
    """List the tenant's groups, with their people, service keys and rules."""
    from routerapp.control.representation import group_json
    from routerapp.control.rules.groups import groups_of

    entries = [group_json(each) for each in groups_of(current_tenant())]
    if_empty = f"No groups yet. Give one with {hint('user set NAME --group GROUP')}."
    print_list(entries, ["name", "users", "from_provider", "keys", "rules"], as_json, if_empty)


def _find(name: str, all_tenants: bool) -> "Rule":
    from routerapp.control.rules.changes import find_rule

    if found := find_rule(None if all_tenants else current_tenant(), name):
        return found
    scope = " for all tenants" if all_tenants else ""
    raise click.ClickException(f"There is no rule {name!r}{scope}. See {hint('rule list')}.")


def _to_change(name: str, all_tenants: bool) -> "Rule":
    found = _find(name, all_tenants)
    if found.all_tenants and chosen_slug() and not all_tenants:
        raise click.ClickException(f"{name} is for all tenants. To change it for all of them, add --all-tenants.")
    return found


def _save(stored: "Rule", changes: Json, dry_run: bool, since: datetime | None, as_json: bool) -> None:
    from routerapp.control.representation import rule_json
    from routerapp.control.rules.changes import check_rule, save_rule
    from routerapp.control.rules.replay import replay
    from routerapp.control.rules.warnings import rule_warnings

    if since and not dry_run:
        raise click.UsageError("--since is for --dry-run.")
    result = check_rule(operator(), stored, changes).draft if dry_run else save_rule(operator(), stored, changes)
    warn(warnings := rule_warnings(result))
    if dry_run:
        replayed = replay(operator(), [result], since or parse_moment(REPLAYED_SPAN), progress=_progress())
        return print_json({**replayed.as_json(), "warnings": warnings}) if as_json else _print_replay(replayed, result)
    if as_json:
        return print_json({**rule_json(result), "warnings": warnings})
    saved = f"Saved {result.name} for all tenants." if result.all_tenants else f"Saved {result.name}."
    return note(f"{saved} It only watches." if result.watch else saved)


def _progress() -> Callable[[int, int], None]:
    shown_at = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal shown_at
        line = f"Checked {done:,} of {total:,} calls..."
        if sys.stderr.isatty():
            click.echo(f"{line}\r" if done < total else "\x1b[K", nl=False, err=True)
        elif time.monotonic() - shown_at >= _PROGRESS_SECONDS:
            shown_at = time.monotonic()
            note(line)

    return show


def _print_replay(replayed: "Replay", proposed: "Rule") -> None:
    click.echo(f"{proposed.name} would have applied to {replayed.matched:,} of {counted(replayed.checked, 'call')}.")
    if proposed.rate:
        click.echo(f"It would have refused {replayed.over_rate:,} of those for passing {proposed.rate}.")
    if replayed.unknown:
        click.echo(f"For {replayed.unknown:,} more it cannot be told, since arguments were masked, cut or not logged.")
    _print_counts("CALLER", replayed.by_caller)
    _print_counts("TOOL", replayed.by_tool)
    _print_examples("LATEST MATCHED", replayed.examples)
    _print_examples("LATEST UNKNOWN", replayed.unknown_examples)
    note("This dry run changed nothing.")


def _print_counts(heading: str, counts: Counter[str]) -> None:
    if counts:
        rest = [(f"and {len(counts) - _MOST_SHOWN:,} more", " ")] if len(counts) > _MOST_SHOWN else []
        click.echo()
        print_table([(heading, "CALLS"), *counts.most_common(_MOST_SHOWN), *rest])


def _print_examples(heading: str, examples: "list[Example]") -> None:
    if examples:
        rows = [(each.as_json()["time"], each.id, each.caller, f"{each.server}/{each.tool}") for each in examples]
        click.echo()
        print_table([(heading, "ID", "CALLER", "CALL"), *rows])


def _summary(row: "Rule") -> Json:
    def but(named: str, excepted: list[str]) -> str:
        return f"{named} except {', '.join(excepted)}" if excepted else named

    details = [row.rate, row.label, ",".join(row.kinds), "(watch)" if row.watch else ""]
    tools = ", ".join(row.tools) or ("tools" if row.writes or row.except_tools else "everything")
    what = [tools, "that write" if row.writes else "", f"of {', '.join(row.servers)}" if row.servers else ""]
    whom = but(", ".join(row.groups) or "everyone", row.unless_groups)
    return {
        "name": row.name,
        "effect": " ".join(filter(None, [row.effect, *details])),
        "whom": f"{whom} in all tenants" if row.all_tenants else whom,
        "what": but(" ".join(filter(None, what)), row.except_tools),
        "when": " ".join(filter(None, [row.when, row.unless and f"unless {row.unless}"])),
    }
