"""`-c FILE`: a command acts on the tenant that mirrors a config file."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from routerapp.cli import bootstrap
from routerapp.cli.output import warn
from routerapp.cli.server_files import adopt_router_settings, env_files_of, file_at, reading, with_router_timeout

if TYPE_CHECKING:
    from routerapp.control.importing import ParsedConfig
    from tenants.models import Tenant

_FILE = "toolcrib.file"
# The others would change a tenant that the next start puts back as the file has it, or they act on no tenant.
_COMMANDS = (
    *("stdio", "list", "get", "tools", "search", "call", "login", "logout"),
    *("export", "audit", "history", "usage", "approvals", "connect", "doctor"),
)


def file_option(hidden: bool) -> click.Option:
    return click.Option(
        ["-c", "--config"],
        metavar="FILE",
        type=Path,
        help="Serve this mcp.json(c) or mcpico.json. With a command, act on the file's servers.",
        callback=_choose_file,
        expose_value=False,
        hidden=hidden,
    )


def chosen_file() -> Path | None:
    file: Path | None = click.get_current_context().meta.get(_FILE)
    return file


def check_command_takes_file(name: str | None) -> None:
    if chosen_file() and name and name not in _COMMANDS:
        raise click.UsageError(
            f"-c does not go with {name}. toolcrib never writes to a config file: edit it yourself, or copy its "
            "servers into a tenant with `toolcrib import FILE`. If -c belongs to a server's command, put `--` before "
            "the command."
        )


def open_file(file: Path) -> tuple["Tenant", "ParsedConfig"]:
    """Starts Django, and brings the file's tenant up to date."""
    adopt_router_settings(file)
    bootstrap.start_django()

    from django.conf import settings

    from routerapp.control.actor import Actor
    from routerapp.control.importing import read_config
    from routerapp.control.mirroring import mirror_file

    settings.TOOLCRIB_ENV_FILES = [*env_files_of(file), settings.TOOLCRIB_HOME / ".env"]
    settings.TOOLCRIB_PRIVATE_PATHS = [*settings.TOOLCRIB_PRIVATE_PATHS, file]
    with reading(file) as (content, path):
        parsed = with_router_timeout(read_config(content, path=path, in_place=True))
    tenant, report = mirror_file(Actor.cli(), file, parsed)
    warn(report.warnings)
    return tenant, parsed


def _choose_file(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    ctx.meta[_FILE] = file_at(path)
    check_command_takes_file(ctx.find_root().invoked_subcommand)
