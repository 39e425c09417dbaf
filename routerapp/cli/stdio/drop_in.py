"""`toolcrib -c FILE` with no command: serves the file as mcp-compress-router or MCPico would."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from routerapp.cli.base import FILE_AND_TENANT, chosen_slug
from routerapp.cli.file_tenant import chosen_file, open_file
from routerapp.cli.hosting.sockets import listen, url_of
from routerapp.cli.output import note, warn
from routerapp.cli.server_files import usual_file

if TYPE_CHECKING:
    from routerapp.control.importing.document import Listen


def serve_file(ctx: click.Context) -> None:
    # A person who types the bare name wants help. A client that starts it wants the file that it has always had.
    file = chosen_file() or (None if sys.stdin.isatty() or chosen_slug() else usual_file())
    if file is None:
        raise click.exceptions.NoArgsIsHelpError(ctx)
    if chosen_slug():
        raise click.UsageError(FILE_AND_TENANT)
    _serve(file)


def _serve(file: Path) -> None:
    gc.disable()  # until the host has imported its modules, none of which is garbage
    tenant, parsed = open_file(file)

    from routerapp.control.mirroring import forget_outdated_states

    forget_outdated_states(tenant)
    if parsed.listen:
        _serve_http(file, tenant.slug, parsed.listen)
        return
    from routerapp.cli.hosting.on_stdio import serve_stdio

    note(f"Serving {file} on stdio.")
    _resume_collecting()
    serve_stdio(tenant.slug, start_servers=True)


def _serve_http(file: Path, slug: str, block: "Listen") -> None:
    token = None if block.token is None else _expanded(block.token)
    listener = listen(block.host, block.port)
    is_local = listener.getsockname()[0] in ("127.0.0.1", "::1")
    if token is None and not is_local:
        warn([f"Anyone who can reach {block.host} can call these tools. Add listen.auth to the file."])
    greeting = f"Serving {file}, listening on {url_of(listener)}"

    from routerapp.cli.hosting.on_daphne import run_daphne
    from routerapp.endpoint.cors import allowing_origins
    from routerapp.endpoint.one_tenant import OneTenant

    _resume_collecting()
    run_daphne(allowing_origins(OneTenant(slug, token, is_local)), listener, ready=lambda: note(greeting))


def _expanded(token: str) -> str:
    from routerapp.store.specs import this_host
    from routerapp.upstream.errors import UpstreamError
    from routerapp.upstream.spec import ServerSpec
    from routerapp.upstream.variables import expand

    as_url = ServerSpec(0, "", "", "", "http", url=token, host_access=True)
    try:
        token = expand(as_url, this_host()).url.strip()
    except UpstreamError as error:
        raise click.ClickException(f"listen.auth.token: {error}") from None
    if not (token and token.isascii() and token.isprintable()):
        raise click.ClickException("listen.auth.token is empty, or has characters that a header cannot carry.")
    return token


def _resume_collecting() -> None:
    gc.freeze()
    gc.enable()
