"""`toolcrib app`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from routerapp.cli.base import Group, current_tenant, hint, operator
from routerapp.cli.options import changes_from, require_some, unset_option
from routerapp.cli.output import json_option, note, print_list, print_record
from routerapp.cli.setting_options import setting_options

if TYPE_CHECKING:
    from tenants.models import App


@click.group(cls=Group)
def app() -> None:
    """Manage the clients that people have let in with OAuth."""


@app.command("list")
@click.option("--user", metavar="USER", help="Only this person's.")
@json_option
def list_apps(user: str | None, as_json: bool) -> None:
    """List the apps."""
    from routerapp.control.representation import app_json

    apps = current_tenant().apps.select_related("user")
    entries = [app_json(each) for each in apps if user in (None, each.user.username)]
    columns = ["id", "user", "client", "status", "read_only", "last_used_at"]
    print_list(entries, columns, as_json, "No apps. One appears when a person logs in from a client.")


@app.command()
@click.argument("app_id", metavar="ID")
@json_option
def get(app_id: str, as_json: bool) -> None:
    """Show an app's settings."""
    from routerapp.control.representation import app_json

    print_record(app_json(_find(app_id)), as_json)


@app.command("set")
@click.argument("app_id", metavar="ID")
@setting_options("app")
@unset_option("servers")
def set_app(app_id: str, unset: Sequence[str], **options: Any) -> None:
    """Narrow an app, as for a key."""
    from routerapp.control.access.apps import save_app

    saved = save_app(operator(), _find(app_id), require_some(changes_from(options, unset)))
    note(f"Saved {saved.label}.")


@app.command()
@click.argument("app_id", metavar="ID")
def revoke(app_id: str) -> None:
    """Revoke an app's tokens. Its person can let it in again."""
    from routerapp.control.access.apps import revoke_app

    stored = _find(app_id)
    revoke_app(operator(), stored)
    note(f"Revoked {stored.label}.")


def _find(app_id: str) -> "App":
    from routerapp.control.access.apps import find_app

    tenant = current_tenant()
    if found := find_app(tenant.apps.all(), app_id):
        return found
    raise click.ClickException(f"The tenant {tenant.slug} has no app with that ID. See {hint('app list')}.")
