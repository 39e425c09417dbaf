"""The options of `add` and `set`, and what they change."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import click

from routerapp.cli.options import stacked
from routerapp.cli.output import note, warn
from routerapp.cli.setting_options import absolute, pairs, setting_options
from routerapp.core.wire import Json

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_BARE_ADDRESS = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+)(:\d+(/.*)?|/.*)")


def _headers(_: click.Context, __: click.Parameter, lines: tuple[str, ...]) -> dict[str, str] | None:
    if not all(":" in line for line in lines):
        raise click.BadParameter("Write a header as 'Name: value'.")
    return {name.strip(): value.strip() for name, value in (line.split(":", 1) for line in lines)} or None


server_options = stacked(
    click.option("-e", "--env", metavar="K=V", multiple=True, callback=pairs, help="A variable. Repeatable."),
    click.option(
        "-H", "--header", "headers", metavar="'Name: value'", multiple=True, callback=_headers, help="Repeatable."
    ),
    setting_options("server"),
)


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
