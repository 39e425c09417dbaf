"""`toolcrib connect`."""

import os
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import click

from routerapp.cli.base import command, current_tenant, hint
from routerapp.cli.file_tenant import chosen_file
from routerapp.cli.output import json_option, note, print_json
from routerapp.control.snippets import CLIENTS, CONNECTORS, KEY_PLACEHOLDER, Local, Remote, clients_for, snippet


@command()
@click.argument("client", type=click.Choice(list(CLIENTS | CONNECTORS)), metavar="CLIENT")
@click.option("--key", envvar="TOOLCRIB_KEY", metavar="KEY", help="The key to put in the snippet; also TOOLCRIB_KEY.")
@click.option(
    "--stdio", is_flag=True, help="Have the client start `toolcrib stdio`, which needs no key and no `serve`."
)
@json_option
def connect(client: str, key: str | None, stdio: bool, as_json: bool) -> None:
    """Print what to paste into an MCP client.

    CLIENT is claude-code, claude-desktop, codex, cursor, vscode, opencode or gemini. If the tenant has OAuth on and
    no key is given, the snippet holds only the URL, and CLIENT may also be claude-ai or chatgpt.
    """
    tenant = current_tenant()
    file = chosen_file()
    target: Remote | Local
    if stdio or file is not None:
        home = (
            {"TOOLCRIB_HOME": str(Path(path).expanduser().absolute())} if (path := os.getenv("TOOLCRIB_HOME")) else {}
        )
        arguments = ("--config", str(file)) if file else ("stdio", "--tenant", tenant.slug)
        target = Local((_program(), *arguments), home)
    else:
        target = Remote.of(tenant.endpoint_url, key, tenant.oauth, _program())
    if client not in clients_for(target):
        advice = (
            "Give it no key, file or --stdio." if tenant.oauth else f"Run `toolcrib tenant set {tenant.slug} --oauth`."
        )
        raise click.ClickException(f"{CONNECTORS[client].title} can only log in with OAuth. {advice}")
    found = snippet(client, "default" if file else tenant.slug, target)
    if as_json:
        return print_json(asdict(found))
    note(found.where)
    if isinstance(target, Remote) and target.key == KEY_PLACEHOLDER:
        note(f"Replace {KEY_PLACEHOLDER} with a key from {hint('key add NAME')}.")
    click.echo(found.text)
    if found.note:
        note(found.note)
    return None


def _program() -> str:
    # A desktop client does not have the shell's PATH.
    return shutil.which("toolcrib", path=Path(sys.executable).parent) or shutil.which("toolcrib") or "toolcrib"
