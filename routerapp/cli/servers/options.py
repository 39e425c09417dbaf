"""The options of `add` and `set`, for a server or a library entry, and what they change."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

import click

from routerapp.cli.base import Command
from routerapp.cli.options import changes_from, flag_for, stacked
from routerapp.cli.output import note, warn
from routerapp.cli.setting_options import absolute, pairs, setting_options
from routerapp.core.masking import MASK
from routerapp.core.wire import Json

TARGET = "URL | -- COMMAND [ARG]..."

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_BARE_ADDRESS = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+)(:\d+(/.*)?|/.*)")


def _headers(_: click.Context, __: click.Parameter, lines: tuple[str, ...]) -> dict[str, str] | None:
    if not all(":" in line for line in lines):
        raise click.BadParameter("Write a header as 'Name: value'.")
    return {name.strip(): value.strip() for name, value in (line.split(":", 1) for line in lines)} or None


_value_options = stacked(
    click.option("-e", "--env", metavar="K=V", multiple=True, callback=pairs, help="A variable. Repeatable."),
    click.option(
        "-H", "--header", "headers", metavar="'Name: value'", multiple=True, callback=_headers, help="Repeatable."
    ),
)
server_options = stacked(_value_options, setting_options("server"))
entry_options = stacked(_value_options, setting_options("server", without=("enabled", "prefix")))


class TakesCommand(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = "If it belongs to the server's command, put `--` before the command."
            raise click.UsageError(f"{error.format_message()} {hint}", ctx) from None


def set_changes(stored: Json, target: Sequence[str], url: str | None, unset: Sequence[str], options: Json) -> Json:
    """`stored` has the settings as they are shown. Headers and variables join the stored ones."""
    one_value = [setting for setting in unset if setting.startswith(("env.", "header.", "headers."))]
    changes = changes_from(options, [setting for setting in unset if setting not in one_value])
    for field, label in (("headers", "header"), ("env", "env")):
        removed = [setting.partition(".")[2] for setting in one_value if setting.startswith(label)]
        if removed or changes.get(field):
            changes[field] = merged(stored, field, changes.get(field) or {}, removed)
    if url is None and not target:
        return changes
    given = {**options, "cwd": options["cwd"] or stored["cwd"] or None}
    words = target if url is None else [url, *target]
    return target_changes(words, given, stored["transport"], is_url=url is not None) | changes


def merged(stored: Json, field: str, given: dict[str, str], removed: list[str]) -> dict[str, str]:
    identity = str.lower if field == "headers" else str
    names = {identity(name): name for name in stored[field]}
    if unknown := [name for name in removed if identity(name) not in names]:
        raise click.ClickException(f"{stored['name']} has no {unknown[0]!r} in its {field}.")
    gone = {identity(name) for name in (*removed, *given)}
    return {name: MASK for known, name in names.items() if known not in gone} | given


def split_unset(unset: Sequence[str], prefix: str) -> tuple[list[str], list[str]]:
    """The names that follow the prefix, and the other settings."""
    names = [setting.removeprefix(prefix) for setting in unset if setting.startswith(prefix)]
    return names, [setting for setting in unset if not setting.startswith(prefix)]


def warn_of_unused(transport: str, changes: Json) -> None:
    from routerapp.control.importing.merging import unused_by

    unused = [name for name in unused_by(transport) if changes.get(name)]
    warn(f"A server on {transport} makes no use of {flag_for(name)}." for name in unused)


def target_of(settings: Json) -> str:
    is_command = settings["transport"] == "stdio"
    return shlex.join([settings["command"], *settings["args"]]) if is_command else str(settings["url"])


def target_changes(target: Sequence[str], options: Json, stored_transport: str = "", is_url: bool = False) -> Json:
    """The settings that a URL, or a command and its arguments, stand for."""
    first, *rest = target
    transport = options["transport"]
    if is_url or _URL.match(first) or transport in ("http", "sse"):
        if rest:
            raise click.UsageError("A URL takes no arguments. Put an option's value in quotes if it has spaces.")
        if transport == "stdio":
            raise click.UsageError("--transport stdio needs a command, not a URL.")
        kept = "sse" if stored_transport == "sse" else "http"
        return {"transport": transport or kept, "url": first, "command": None, "args": None, "cwd": None}
    _check_command(first)
    changes: Json = {"transport": "stdio", "url": None, "command": first, "args": rest}
    if options["cwd"] is None and "/" in first and not first.startswith("${"):
        changes["command"] = absolute(first)
    if options["cwd"] is None and any(map(_is_relative_path, rest)):
        # The gateway may be started from any folder.
        changes["cwd"] = str(Path.cwd())
        note(f"An argument is a relative path, so the command will run in {Path.cwd()}. --cwd changes that.")
    return changes


def _check_command(command: str) -> None:
    if "${" in command or shutil.which(command):
        return
    if " " in command and shutil.which(command.split(" ")[0]):
        raise click.UsageError("Give the command and its arguments as separate words, after `--` and without quotes.")
    if _BARE_ADDRESS.fullmatch(command):
        raise click.UsageError("Start a URL with https:// or http://, and a relative command with ./")
    if "/" not in command:
        warn([f"{command} is not on this shell's PATH."])


def _is_relative_path(argument: str) -> bool:
    return not argument.startswith(("/", "-")) and os.access(argument.replace("\0", ""), os.F_OK)
