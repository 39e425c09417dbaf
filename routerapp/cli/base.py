"""What every command shares: the tenant and verbose options, starting Django, and failing without a traceback.

A command imports Django and the rest of the project inside its function, so that `--help` loads neither.
"""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli import bootstrap
from routerapp.cli.file_tenant import chosen_file, file_option, open_file
from routerapp.cli.options import TYPED_WORDS, flag_for
from routerapp.cli.output import printable
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import storable

if TYPE_CHECKING:
    from routerapp.control.actor import Actor
    from tenants.models import Server, Tenant

_TENANT = "toolcrib.tenant"
FILE_AND_TENANT = "Give -t or -c, not both: a file has a tenant of its own."


class Command(click.Command):
    """Runs with Django started and the database up to date. An error about a setting names its flag."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[TYPED_WORDS] = tuple(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        start()
        from django.core.exceptions import ValidationError

        began = datetime.now(UTC)
        try:
            return super().invoke(ctx)
        except ValidationError as error:
            problems = error.update_error_dict({})
            raise ValidationError({flag_for(name): errors for name, errors in problems.items()}) from None
        finally:
            _seal_changes(began)


def _seal_changes(since: datetime) -> None:
    """No gateway may be running to do it. What cannot be sealed now waits for the next process."""
    from django.db import Error

    from routerapp.store.chain.sealing import seal_if_changed

    with suppress(ToolcribError, Error):
        seal_if_changed(since)


class Group(click.Group):
    """Gives each of its commands `-t`, `-c` and `-v`, so that they work on either side of the command's name."""

    command_class = Command

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        if not cmd.context_settings.get("ignore_unknown_options"):
            taken = {flag for param in cmd.params for flag in param.opts}
            cmd.params += [option for option in shared_options(hidden=True) if taken.isdisjoint(option.opts)]
        # Left to itself, click cuts the first sentence to fit one line.
        cmd.short_help = cmd.get_short_help_str(limit=200)
        super().add_command(cmd, name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        with explained_failures():
            return super().invoke(ctx)


@contextmanager
def explained_failures() -> Iterator[None]:
    """An expected failure becomes a message and status 1."""
    try:
        yield
    except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise
    except Exception as error:
        if (message := _explanation(error)) is None:
            raise
        raise click.ClickException("\n".join(map(printable, message.splitlines()))) from None


def start() -> None:
    """Starts Django. With `-c`, the file's tenant becomes the chosen one."""
    if (file := chosen_file()) is None:
        bootstrap.start_django()
    elif chosen_slug() is None:
        click.get_current_context().meta[_TENANT] = open_file(file)[0].slug
    else:
        raise click.UsageError(FILE_AND_TENANT)


def command(name: str | None = None, **settings: Any) -> Callable[[Callable[..., Any]], Command]:
    return click.command(name, cls=Command, **settings)


def shared_options(hidden: bool = False) -> list[click.Parameter]:
    return [
        click.Option(
            ["-t", "--tenant"],
            metavar="SLUG",
            help="The tenant to act on.  [default: default]",
            callback=_choose_tenant,
            expose_value=False,
            hidden=hidden,
        ),
        file_option(hidden),
        click.Option(
            ["-v", "--verbose"], is_flag=True, help="Log more.", callback=_log_more, expose_value=False, hidden=hidden
        ),
    ]


def chosen_slug() -> str | None:
    """What `-t` said, if it was given."""
    slug: str | None = click.get_current_context().meta.get(_TENANT)
    return slug


def hint(words: str) -> str:
    """A command to suggest. It repeats `-t` or `-c`, or it would act on another tenant."""
    if file := chosen_file():
        return f"`toolcrib {words} -c {shlex.quote(str(file))}`"
    return f"`toolcrib {words} -t {slug}`" if (slug := chosen_slug()) else f"`toolcrib {words}`"


def current_tenant() -> "Tenant":
    from routerapp.store.installation import DEFAULT_TENANT

    slug = chosen_slug()
    return find_tenant(DEFAULT_TENANT if slug is None else slug)


def find_tenant(slug: str) -> "Tenant":
    from tenants.models import Tenant

    if tenant := Tenant.objects.filter(slug=storable(slug)).first():
        return tenant
    raise click.ClickException(f"There is no tenant {slug!r}. See `toolcrib tenant list` and `toolcrib tenant add`.")


def find_server(name: str) -> "Server":
    tenant = current_tenant()
    if server := tenant.servers.filter(name=storable(name)).first():
        return server
    known = ", ".join(tenant.servers.values_list("name", flat=True)) or "none"
    homes = tenant.servers.model.objects.filter(name=storable(name)).values_list("tenant__slug", "tenant__name")
    hints = "".join(f" For the one in a file, add `-c {path}`." for slug, path in homes if slug.startswith("file-"))
    raise click.ClickException(f"The tenant {tenant.slug} has no server {name!r}. Its servers: {known}.{hints}")


def operator() -> "Actor":
    from routerapp.control.actor import Actor

    return Actor.cli()


def _choose_tenant(ctx: click.Context, _: click.Parameter, slug: str | None) -> None:
    if slug is not None:
        ctx.meta[_TENANT] = slug


def _log_more(_: click.Context, __: click.Parameter, verbose: bool) -> None:
    if verbose:
        os.environ["TOOLCRIB_LOG_LEVEL"] = "debug"


def _explanation(error: Exception) -> str | None:
    from django.core.exceptions import NON_FIELD_ERRORS, ImproperlyConfigured, PermissionDenied, ValidationError
    from django.db import DatabaseError

    if isinstance(error, ValidationError):
        problems = ValidationError(error.update_error_dict({})).message_dict
        return "\n".join(
            message if field == NON_FIELD_ERRORS else f"{field}: {message}"
            for field, messages in problems.items()
            for message in messages
        )
    if isinstance(error, DatabaseError):
        return f"The database cannot be used: {error}"
    return str(error) if isinstance(error, ToolcribError | PermissionDenied | ImproperlyConfigured | OSError) else None
