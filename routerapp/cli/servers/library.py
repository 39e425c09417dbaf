"""`toolcrib library`: the entries that any tenant's admin may add."""

from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import Group, operator
from routerapp.cli.options import (
    changes_from,
    flag_for,
    require_some,
    split_unset,
    stacked,
    unset_option,
    values_option,
)
from routerapp.cli.output import json_option, note, print_list, print_record, warn
from routerapp.cli.servers.losses import agrees_to_go_ahead, confirm_option
from routerapp.cli.servers.options import (
    TARGET,
    TakesCommand,
    entry_options,
    note_grants,
    set_changes,
    target_changes,
    target_of,
    warn_of_unused,
)
from routerapp.core.wire import Json, storable

if TYPE_CHECKING:
    from tenants.models import LibraryEntry

_input_options = stacked(
    click.option(
        "--input", "plain", metavar="NAME[=HELP]", multiple=True, help="An input whose value may be shown. Repeatable."
    ),
    click.option(
        "--secret-input",
        "secret",
        metavar="NAME[=HELP]",
        multiple=True,
        help="An input whose value is never shown, as every input is unless it is described. Repeatable.",
    ),
    values_option("--default", "defaults", "Make an input optional."),
)


@click.group(cls=Group)
def library() -> None:
    """Publish vetted servers, which tenants' admins may then add."""


@library.command(cls=TakesCommand)
@click.argument("name", metavar="ENTRY")
@click.argument("target", nargs=-1, metavar=TARGET)
@_input_options
@entry_options
def add(name: str, target: Sequence[str], **options: Any) -> None:
    """Publish an entry. A command is sandboxed, unless you pass --no-sandbox.

    Write ${input:NAME} where a tenant's value belongs: in a header, a variable, the URL's path or query, or an argument
    of a sandboxed command.

    \b
    toolcrib library add wiki --header 'Authorization: Bearer ${input:TOKEN}' https://wiki.example.com/mcp
    """
    from routerapp.control.library import save_entry
    from tenants.models import LibraryEntry

    if not target and not options["openapi"]:
        raise click.UsageError("Missing argument. Give one of these: a URL, `--` and a command, or --openapi.")
    if LibraryEntry.objects.filter(name=storable(name)).exists():
        raise click.ClickException(f"The entry {name} already exists. Change it with `toolcrib library set {name}`.")
    entry, inputs = LibraryEntry(), _input_changes({}, options)
    changes = {"name": name, "host_access": True, **target_changes(target, options), **changes_from(options), **inputs}
    with note_grants(entry):
        warn(save_entry(operator(), entry, changes, flag_for).warnings)
    warn_of_unused(entry.transport, changes)
    asked = "".join(f" --set {each}=VALUE" for each in entry.inputs if each not in entry.filled({}))
    note(f"Added {name} to the library. `toolcrib add NAME --from {name}{asked}` makes a server from it.")


@library.command("set", cls=TakesCommand)
@click.argument("entry_name", metavar="ENTRY")
@click.argument("target", nargs=-1, metavar=f"[{TARGET}]")
@click.option("--name", metavar="NAME", help="Rename the entry.")
@click.option("--url", metavar="URL", help="The same as giving the URL as an argument.")
@click.option("--dry-run", is_flag=True, help="Show which servers the change would reach, and change nothing.")
@confirm_option
@_input_options
@entry_options
@unset_option("allowed-tools, env.NAME, header.Name or default.NAME")
def set_entry(
    entry_name: str,
    target: Sequence[str],
    url: str | None,
    dry_run: bool,
    confirm: bool,
    unset: Sequence[str],
    **options: Any,
) -> None:
    """Change an entry, and with it every server made from it.

    It first names those servers, and at a terminal asks before it goes on.
    """
    from django.db import transaction

    from routerapp.control.edits import locked
    from routerapp.control.library import check_entry, entry_settings, save_entry
    from routerapp.control.servers.changes import refuse_dropping_secrets

    def changes_to(entry: "LibraryEntry") -> Json:
        given, (required, others) = dict(options), split_unset(unset, "default.")
        given["defaults"] = given["defaults"] | dict.fromkeys(required)
        inputs = _input_changes(entry.inputs, given)
        return require_some(set_changes(entry_settings(entry), target, url, others, given) | inputs)

    entry = find_entry(entry_name)
    preview = check_entry(operator(), entry, changes_to(entry), flag_for)
    note(f"This change reaches {', '.join(preview.servers) or 'no server'}.")
    warn(preview.warnings)
    if dry_run:
        return note("This dry run changed nothing.")
    if preview.servers or preview.warnings:
        confirm = confirm or agrees_to_go_ahead()
    with transaction.atomic():
        entry = locked(entry)
        changes = changes_to(entry)
        with note_grants(entry):
            warnings = save_entry(operator(), entry, changes, flag_for).warnings
            refuse_dropping_secrets(operator(), warnings, unless=confirm)
    warn(each for each in warnings if each not in preview.warnings)
    warn_of_unused(entry.transport, changes)
    return note(f"Saved {entry.name}.")


@library.command("list")
@json_option
def list_entries(as_json: bool) -> None:
    """List the entries."""
    from routerapp.control.library import describe_entry, entries_for

    entries = [describe_entry(operator(), entry) for entry in entries_for(operator())]
    rows = [
        {**each, "inputs": ",".join(each["inputs"]), "servers": len(each["servers"]), "target": target_of(each)}
        for each in entries
    ]
    empty = "The library is empty. `toolcrib library starter | toolcrib import -` adds some well-known servers."
    print_list(entries if as_json else rows, ["name", "transport", "inputs", "servers", "target"], as_json, empty)


@library.command()
@click.argument("name", metavar="ENTRY")
@json_option
def get(name: str, as_json: bool) -> None:
    """Show an entry, its inputs and the servers made from it."""
    from routerapp.control.library import describe_entry

    print_record(describe_entry(operator(), find_entry(name)), as_json)


@library.command()
@click.argument("name", metavar="ENTRY")
def remove(name: str) -> None:
    """Remove an entry that no server is made from."""
    from routerapp.control.library import remove_entry

    remove_entry(operator(), find_entry(name))
    note(f"Removed {name} from the library.")


@library.command(cls=click.Command)
def starter() -> None:
    """Print a file of well-known servers, for `toolcrib import`."""
    click.echo(files("routerapp").joinpath("starter-library.jsonc").read_text(encoding="utf-8"), nl=False)


def find_entry(name: str) -> "LibraryEntry":
    from tenants.models import LibraryEntry

    if entry := LibraryEntry.objects.filter(name=storable(name)).first():
        return entry
    raise click.ClickException(f"The library has no entry {name!r}. See `toolcrib library list`.")


def _input_changes(stored: Json, options: Json) -> Json:
    """Takes the options that describe inputs out of `options`."""
    edits: dict[str, Json] = {}
    for name, default in options.pop("defaults").items():
        edits[name] = {"default": default, **({"secret": False} if default and name not in stored else {})}
    for option in ("plain", "secret"):
        for name, has_help, help in (text.partition("=") for text in options.pop(option)):
            edits.setdefault(name, {}).update({"secret": option == "secret"}, **({"help": help} if has_help else {}))
    return {"inputs": stored | {name: stored.get(name, {}) | each for name, each in edits.items()}} if edits else {}
