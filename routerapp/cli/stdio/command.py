"""`toolcrib stdio`."""

import os

import click

from routerapp.catalog.options import ViewName
from routerapp.cli.base import chosen_slug, current_tenant, start
from routerapp.cli.file_tenant import chosen_file


@click.command()
@click.option("--view", type=click.Choice([view.value for view in ViewName]), help="Overrides the tenant's view.")
@click.option("--url", help="Bridge to this remote endpoint instead, with the key in TOOLCRIB_KEY.")
def stdio(view: str | None, url: str | None) -> None:
    """Serve a tenant over standard input and output, for a client that starts a command."""
    if url is None:
        start()
        from routerapp.cli.hosting.on_stdio import serve_stdio

        serve_stdio(current_tenant().slug, ViewName(view) if view else None)
        return
    if view or chosen_slug() or chosen_file():
        raise click.UsageError("With --url, the URL picks the tenant and the key picks the view.")
    if not (key := os.environ.get("TOOLCRIB_KEY", "").strip()):
        raise click.UsageError("Put the tenant's key in the environment variable TOOLCRIB_KEY.")
    from routerapp.cli.stdio.bridge import run_bridge

    run_bridge(url, key)
