"""`toolcrib serve`."""

import os
import socket
from importlib.util import find_spec

import click

from routerapp.cli.bootstrap import start_django
from routerapp.cli.hosting.sockets import is_on_every_address, listen, url_of
from routerapp.cli.output import warn


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65_535), default=8000, show_default=True, help="0 picks a free one.")
@click.option("--demo", is_flag=True, help="Add the tenant demo, with a small server and a key.")
@click.option("--server", type=click.Choice(["daphne", "uvicorn"]), help="[default: daphne; uvicorn with --workers]")
@click.option("--workers", type=click.IntRange(1), default=1, help="More than one needs TOOLCRIB_REDIS_URL.")
def serve(host: str, port: int, demo: bool, server: str | None, workers: int) -> None:
    """Serve the MCP endpoints, the admin and the REST API.

    The first run creates the user admin and prints its password, once.
    """
    if workers > 1 and server == "daphne":
        raise click.UsageError("daphne runs one worker. Use --server uvicorn.")
    listener = listen(host, port)
    os.environ["TOOLCRIB_LISTEN_URL"] = url_of(listener)
    start_django()
    _check_settings(listener, workers)

    from channels.routing import get_default_application

    from routerapp.cli.hosting.welcome import welcome

    greeting = welcome(url_of(listener), demo)
    if server == "uvicorn" or workers > 1:
        from routerapp.cli.hosting.on_uvicorn import run_uvicorn

        click.echo(greeting)
        run_uvicorn(listener, workers)
    else:
        from routerapp.cli.hosting.on_daphne import run_daphne

        run_daphne(get_default_application(), listener, ready=lambda: click.echo(greeting))


def _check_settings(listener: socket.socket, workers: int) -> None:
    from django.conf import settings

    from tenants.fields import check_keys

    check_keys()
    if workers > 1 and not settings.TOOLCRIB_REDIS_URL:
        raise click.ClickException(
            "More than one worker needs TOOLCRIB_REDIS_URL, so that limits, cancellations and answers reach them all."
        )
    if settings.TOOLCRIB_REDIS_URL and find_spec("channels_redis") is None:
        raise click.ClickException("TOOLCRIB_REDIS_URL is set, but toolcrib was installed without its `redis` extra.")
    if is_on_every_address(listener) and url_of(listener) == settings.TOOLCRIB_PUBLIC_URL:
        warn(["Other machines are refused until TOOLCRIB_PUBLIC_URL names the address that they use."])
