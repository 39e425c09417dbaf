"""The options of `add` and `set`, for a server or a library entry, and what they change."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from routerapp.cli.base import Command
from routerapp.cli.options import changes_from, flag_for, stacked
from routerapp.cli.output import note, warn
from routerapp.cli.setting_options import absolute, pairs, setting_options
from routerapp.core.masking import MASK
from routerapp.core.wire import Json

if TYPE_CHECKING:
    from tenants.models.server_settings import AbstractServer

TARGET = "URL | -- COMMAND [ARG]..."

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_BARE_ADDRESS = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+)(:\d+(/.*)?|/.*)")


def _headers(_: click.Context, __: click.Parameter, lines: tuple[str, ...]) -> dict[str, str] | None:
    if not all(":" in line for line in lines):
        raise click.BadParameter("Write a header as 'Name: value'.")
    return {name.strip(): value.strip() for name, value in (line.split(":", 1) for line in lines)} or None


def _document(_: click.Context, __: click.Parameter, source: str | None) -> str | None:
    if source is None or _URL.match(source) or source.startswith("${"):
        return source
    if "${" not in source and not os.access(absolute(source), os.F_OK):
        raise click.BadParameter(f"There is no file {source}. A URL starts with https:// or http://.")
    return absolute(source)


_value_options = stacked(
    click.option(
        "--openapi",
        metavar="FILE|URL",
        callback=_document,
        help="Serve a REST API from its OpenAPI document. The server's URL is then its base URL, and is optional.",
    ),
    click.option("-e", "--env", metavar="K=V", multiple=True, callback=pairs, help="A variable. Repeatable."),
    click.option(
        "-H", "--header", "headers", metavar="'Name: value'", multiple=True, callback=_headers, help="Repeatable."
    ),
)
server_options = stacked(_value_options, setting_options("server", without=("openapi",)))
entry_options = stacked(_value_options, setting_options("server", without=("openapi", "enabled", "prefix")))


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
    becomes_api = options["openapi"] and stored["transport"] != "openapi"
    if url is None and not target and not becomes_api:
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


def warn_of_unused(transport: str, changes: Json) -> None:
    from routerapp.control.importing.merging import unused_by

    unused = [name for name in unused_by(transport) if changes.get(name)]
    warn(f"A server on {transport} makes no use of {flag_for(name)}." for name in unused)


def agrees_to_no_sandbox(name: str, settings: Json) -> bool:
    """At a terminal, asks about a command that cannot be sandboxed. Elsewhere, saving it is refused."""
    from routerapp.control.servers.confining import command_problem, host_problem

    if not sys.stdin.isatty():
        return False
    problem = command_problem(settings["command"], settings.get("args") or ()) or host_problem()
    question = f"{problem}\nRun {name} unconfined? It could then read every tenant's secrets."
    return bool(problem) and click.confirm(question, abort=True, err=True)


@contextmanager
def note_grants(server: "AbstractServer") -> Iterator[None]:
    """Says what a sandboxed command may reach, if saving it changes that."""
    from routerapp.control.servers.confining import describe_grants

    def described() -> str:
        return describe_grants(server) if server.pk and server.transport == "stdio" and server.sandbox else ""

    before = described()
    yield
    if (after := described()) and after != before:
        note(after)


def target_of(settings: Json) -> str:
    if settings["transport"] == "stdio":
        return shlex.join([settings["command"], *settings["args"]])
    return str(settings["url"] or settings["openapi"])


def target_changes(target: Sequence[str], options: Json, stored_transport: str = "", is_url: bool = False) -> Json:
    """The settings that a URL, or a command and its arguments, stand for. An OpenAPI document needs neither."""
    if options["openapi"]:
        if len(target) > 1 or options["transport"] not in (None, "openapi"):
            raise click.UsageError("--openapi takes only a base URL, and no command or other transport.")
        return {"transport": "openapi", "url": next(iter(target), None), "command": None, "args": None, "cwd": None}
    first, *rest = target
    transport = options["transport"]
    if is_url or _URL.match(first) or transport in ("http", "sse", "openapi"):
        if rest:
            raise click.UsageError("A URL takes no arguments. Put an option's value in quotes if it has spaces.")
        if transport == "stdio":
            raise click.UsageError("--transport stdio needs a command, not a URL.")
        kept = stored_transport if stored_transport in ("sse", "openapi") else "http"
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
