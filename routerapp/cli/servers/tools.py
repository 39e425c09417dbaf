"""Commands that list, search and call tools."""

import logging
import sys
from typing import TYPE_CHECKING, BinaryIO

import click

from routerapp.cli.base import command, current_tenant, find_server, hint, operator
from routerapp.cli.output import json_option, note, print_json, print_table, print_text, printable, progress, warn
from routerapp.core import wire
from routerapp.core.limits import MAX_BODY_BYTES, MIB
from routerapp.core.text import counted, first_sentence
from routerapp.core.wire import Json

if TYPE_CHECKING:
    from tenants.models import Server


@command()
@click.argument("name")
@json_option
def tools(name: str, as_json: bool) -> None:
    """Connect to a server, even a disabled one, and list its tools."""
    from routerapp.control.servers.inspection import inspect_server, tools_json
    from routerapp.control.servers.pins import waiting_changes
    from routerapp.store.specs import state_of

    server = find_server(name)
    with progress(f"Connecting to {name}..."):
        inspection = inspect_server(operator(), server, on_wait=note)
    if server.is_personal and state_of(server).listing is not None:
        note(f"{name} is personal, so these are the tools from an admin's last test. Each person's may differ.")
    elif error := inspection.error:
        for line in error.stderr_tail.splitlines():
            note(f"{name}: {line}")
        raise error
    listed = tools_json(server)
    if as_json:
        print_json(listed)
    else:
        marks = {True: "[exposed]", False: "[filtered]"}
        print_table([tool["name"], marks[tool["exposed"]], first_sentence(tool["description"])] for tool in listed)
    note(f"{counted(len(listed), 'tool')}, {sum(tool['exposed'] for tool in listed)} exposed.")
    warn(inspection.warnings)
    if waiting := waiting_changes(server):
        note(f"Pinning holds back {counted(len(waiting), 'change')}. See {hint(f'pins diff {name}')}.")
    if not server.enabled:
        note(f"{name} is disabled, so clients see none of them.")


@command()
@click.argument("query", nargs=-1, required=True, metavar="QUERY")
@click.option("--server", metavar="NAME", help="Search only this server.")
@click.option("-n", "--limit", type=click.IntRange(1), default=8, metavar="N", help="[default: 8]")
@json_option
def search(query: tuple[str, ...], server: str | None, limit: int, as_json: bool) -> None:
    """Search the exposed tools as a model would, best match first."""
    from routerapp.catalog.catalog import Catalog
    from routerapp.catalog.search import SearchIndex
    from routerapp.catalog.signatures import match_line
    from routerapp.store.snapshots import load_tenant

    if server and not find_server(server).enabled:
        raise click.ClickException(f"{server} is disabled. {hint(f'tools {server}')} still lists its tools.")
    list_new_servers(server)
    tenant = load_tenant(current_tenant().pk)
    index = SearchIndex(Catalog(tenant.entries).tools(), tenant.options.embedding_model)
    found = index.search(" ".join(query), limit, [server] if server else [])
    if (matches := found.tools) and found.are_weak:
        note("No tool matches well. These are the nearest.")
    if as_json:
        return print_json(
            [{"server": tool.server, "name": tool.shown_name, "description": tool.description} for tool in matches]
        )
    for tool in matches:
        click.echo(printable(match_line(tool)))
    return None if matches else note("No tool matches.")


@command()
@click.argument("server")
@click.argument("tool")
@click.argument("arguments", default="{}", metavar="[JSON]")
@click.option("--json", "as_json", is_flag=True, help="Print the whole result, not just its text.")
def call(server: str, tool: str, arguments: str, as_json: bool) -> None:
    """Call a tool, under the same policy and audit as any call.

    JSON is the arguments, or - to read them from stdin. The exit status is 1 if the result is an error.
    """
    from routerapp.gateway.oneoff import call_tool

    parsed = arguments_from(arguments)
    stored = find_server(server)
    if not stored.enabled:
        raise click.ClickException(f"{server} is disabled. Run {hint(f'enable {server}')} first.")
    _silence_log()
    with progress(f"Calling {server}/{tool}..."):
        result = call_tool(stored.tenant.slug, "cli", f"toolcrib call ({operator().name})", server, tool, parsed)
    failed = result.get("isError") is True
    if as_json:
        print_json(result)
    else:
        print_text(_text_of(result), err=failed)
    if failed:
        _explain_missing(find_server(server), tool)
        sys.exit(1)


def _silence_log() -> None:
    """The result says why a server failed, and the log would say it twice more."""
    log = logging.getLogger("routerapp")
    if not log.isEnabledFor(logging.DEBUG):
        log.setLevel(logging.ERROR)


def _explain_missing(server: "Server", tool: str) -> None:
    """The result is written for a model, which has no CLI and must not learn of a filtered tool."""
    from routerapp.control.servers.inspection import tools_json

    listed = {name: each for each in tools_json(server) for name in (each["name"], each["shown_name"])}
    if tool in listed and not listed[tool]["exposed"]:
        note(f"{tool} is filtered: {listed[tool]['rule']}.")
    elif listed and tool not in listed:
        note(f"{hint(f'tools {server.name}')} lists its tools.")


def list_new_servers(only: str | None) -> None:
    """Only stored tools can be searched, and a server has none until it has been listed at its present address."""
    from routerapp.control.representation import servers_of
    from routerapp.control.servers.inspection import inspect_servers
    from routerapp.store.specs import state_of

    enabled = servers_of(current_tenant()).filter(enabled=True, **{"name": only} if only else {})
    if new := [each for each in enabled if state_of(each).listed_revision != each.revision and not each.is_personal]:
        with progress(f"Listing the tools of {', '.join(server.name for server in new)}..."):
            inspections = inspect_servers(operator(), new, on_wait=note)
        warn(f"{each.server.name} could not be listed. {each.error}" for each in inspections if each.error)


def arguments_from(word: str) -> Json:
    return _parse(_read(sys.stdin.buffer) if word == "-" else word)


def _read(stream: BinaryIO) -> bytes:
    data = stream.read(MAX_BODY_BYTES + 1)
    if len(data) > MAX_BODY_BYTES:
        raise click.ClickException(f"The arguments pass the limit of {MAX_BODY_BYTES // MIB} MiB.")
    return data


def _parse(text: bytes | str) -> Json:
    try:
        arguments = wire.decode(text)
    except ValueError as error:
        raise click.UsageError(f"The arguments are not JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise click.UsageError("""The arguments must be a JSON object, as in '{"path": "notes.md"}'.""")
    return arguments


def _text_of(result: Json) -> str:
    blocks = result.get("content")
    if not blocks or not isinstance(blocks, list):
        return wire.compact(result.get("structuredContent", result))
    texts = (block.get("text") if isinstance(block, dict) else None for block in blocks)
    return "\n".join(
        text if isinstance(text, str) else wire.compact(block) for text, block in zip(texts, blocks, strict=True)
    )
