"""The options of `add` and `set`, and what they change."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import click

from routerapp.catalog.options import Level
from routerapp.cli.options import choice, globs_option, stacked
from routerapp.cli.output import note, warn
from routerapp.core.wire import Json

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_BARE_ADDRESS = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+)(:\d+(/.*)?|/.*)")


def _headers(_: click.Context, __: click.Parameter, lines: tuple[str, ...]) -> dict[str, str] | None:
    if not all(":" in line for line in lines):
        raise click.BadParameter("Write a header as 'Name: value'.")
    return {name.strip(): value.strip() for name, value in (line.split(":", 1) for line in lines)} or None


def _pairs(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str] | None:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("Write it as NAME=value.")
    return dict(pair.split("=", 1) for pair in pairs) or None


def _folder(_: click.Context, __: click.Parameter, path: str | None) -> str | None:
    return _absolute(path) if path and not path.startswith("${") else path


def _folders(ctx: click.Context, param: click.Parameter, paths: tuple[str, ...]) -> list[str] | None:
    return [folder for path in paths if (folder := _folder(ctx, param, path))] if paths else None


def _words(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()


def _pem(_: click.Context, __: click.Parameter, path: str | None) -> str | None:
    if not path or path.startswith("${"):
        return path
    try:
        return Path(_absolute(path)).read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        # The path is left out, in case it is the key itself.
        raise click.BadParameter(f"Cannot read the file: {error.strerror}.") from None


server_options = stacked(
    click.option("--description", help="Tells the model what the server is for."),
    click.option("--transport", type=click.Choice(["stdio", "http", "sse"]), help="Follows from the URL or command."),
    click.option("-e", "--env", metavar="K=V", multiple=True, callback=_pairs, help="A variable. Repeatable."),
    click.option("--cwd", metavar="DIR", callback=_folder, help="The folder that the command runs in."),
    click.option(
        "-H", "--header", "headers", metavar="'Name: value'", multiple=True, callback=_headers, help="Repeatable."
    ),
    click.option("--enabled/--disabled", default=None, help="A disabled server is never started for a client."),
    click.option(
        "--host-access/--no-host-access",
        default=None,
        help="May run a command, expand ${VAR} and reach private addresses. `add` grants it.",
    ),
    globs_option("--allowed-tools", "Expose only these tools; '' exposes none."),
    globs_option("--disabled-tools", "Hide these tools, even if they are allowed."),
    globs_option("--direct-tools", "Expose these as themselves, beside the router's two."),
    globs_option("--approval-tools", "Hold calls to these until an admin approves."),
    globs_option("--read-only-tools", "Let read-only keys call these."),
    click.option("--pin-tools/--no-pin-tools", default=None, help="Withhold new and changed tools until accepted."),
    click.option("--validate/--no-validate", default=None, help="Check arguments before forwarding.  [default: on]"),
    click.option("--compression-level", type=choice(Level), help="Without one, the catalog budget decides."),
    click.option("--prefix", help="For flat names, prompts and resources; '' for none.  [default: the name]"),
    click.option("--protocol", type=click.Choice(["auto", "handshake", "stateless"]), help="[default: auto]"),
    click.option(
        "--isolation", type=click.Choice(["tenant", "key"]), help="Who shares a connection.  [default: tenant]"
    ),
    click.option("--connect-timeout", type=float, metavar="SECONDS", help="[default: 30]"),
    click.option("--call-timeout", type=float, metavar="SECONDS", help="[default: 300]"),
    click.option(
        "--root",
        "roots",
        metavar="DIR",
        multiple=True,
        callback=_folders,
        help="A folder that the server is given when it asks for roots. Repeatable.",
    ),
    click.option(
        "--client-features",
        metavar="LIST",
        callback=_words,
        help="Which of elicitation,sampling,roots the server is told of; '' for none.",
    ),
    click.option("--ca-cert", metavar="FILE", callback=_pem, help="The authority of the server's certificate, as PEM."),
    click.option("--client-cert", metavar="FILE", callback=_pem, help="For mutual TLS, as PEM."),
    click.option("--client-key", metavar="FILE", callback=_pem, help="Its private key, as PEM. Stored encrypted."),
    click.option(
        "--oauth-grant",
        type=click.Choice(["authorization_code", "client_credentials"]),
        help="A client ID alone implies authorization_code.",
    ),
    click.option("--client-id", help="Of a client that is already registered."),
    click.option("--client-secret", help="Stored encrypted. '${VAR}' keeps it out of the shell's history."),
    click.option("--scope", help="OAuth scopes, separated by spaces."),
    click.option("--token-url", metavar="URL", help="The token endpoint, if it is not to be discovered."),
    click.option("--issuer", metavar="URL", help="The authorization server, if it is not to be discovered."),
    click.option(
        "--client-auth",
        type=click.Choice(["client_secret_basic", "client_secret_post"]),
        help="How the client secret is sent.",
    ),
    click.option("--send-resource/--no-send-resource", default=None, help="Entra refuses the resource parameter."),
    click.option("--resource", metavar="URI", help="What tokens are requested for, if it is not the server's URL."),
    click.option(
        "--auth-param",
        "auth_params",
        metavar="K=V",
        multiple=True,
        callback=_pairs,
        help="An extra parameter for the provider's sign-in page. Repeatable.",
    ),
    click.option(
        "--lenient-issuer/--no-lenient-issuer",
        default=None,
        help="Accept a provider that does not name the expected issuer.",
    ),
    click.option("--redirect-uri", metavar="URL", help="For `login`, if the client is registered with one."),
    click.option(
        "-p", "--port", "--callback-port", "callback_port", type=click.IntRange(1, 65_535), help="For `login`."
    ),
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
        changes["command"] = _absolute(first)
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


def _absolute(path: str) -> str:
    # Links stay as they are: a virtual environment's python is one.
    return str(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111  (pathlib's raises for an unknown user)
