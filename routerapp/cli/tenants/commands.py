"""`toolcrib tenant`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from routerapp.cli.base import Group, find_tenant, operator
from routerapp.cli.options import changes_from, require_some, split_unset, unset_option
from routerapp.cli.output import json_option, note, print_list, print_record
from routerapp.cli.setting_options import setting_options


@click.group(cls=Group)
def tenant() -> None:
    """Manage tenants: teams with their own endpoint."""


@tenant.command()
@click.argument("slug")
@setting_options("tenant")
def add(slug: str, **options: Any) -> None:
    """Add a tenant."""
    from routerapp.control.tenants import save_tenant
    from tenants.models import Tenant

    added = save_tenant(operator(), Tenant(), {"slug": slug, **changes_from(options)})
    note(f"Added {slug}. Its endpoint is {added.endpoint_url}")


@tenant.command("set")
@click.argument("current_slug", metavar="SLUG")
@click.option("--slug", help="A new slug, which changes the endpoint's URL.")
@setting_options("tenant")
@unset_option("rate-limit or group.NAME")
def set_tenant(current_slug: str, unset: Sequence[str], **options: Any) -> None:
    """Change a tenant. Groups join the stored ones."""
    from routerapp.control.tenants import save_tenant

    stored = find_tenant(current_slug)
    removed, others = split_unset(unset, "group.")
    changes = changes_from(options, others)
    if unknown := [name for name in removed if name not in stored.groups]:
        raise click.ClickException(f"{stored.slug} has no group {unknown[0]!r}.")
    if removed or changes.get("groups"):
        kept = {name: tools for name, tools in stored.groups.items() if name not in removed}
        changes["groups"] = kept | (changes.get("groups") or {})
    save_tenant(operator(), stored, require_some(changes))
    note(f"Saved {stored.slug}.")


@tenant.command("list")
@click.option("--removed", is_flag=True, help="List removed ones. `audit` and `history` take a handle as -t.")
@json_option
def list_tenants(removed: bool, as_json: bool) -> None:
    """List the tenants."""
    from routerapp.control.records.history import removed_tenants
    from routerapp.control.representation import removed_tenant_json, tenant_json
    from tenants.models import Tenant

    if removed:
        entries = [removed_tenant_json(each) for each in removed_tenants()]
        print_list(entries, ["handle", "removed_at", "removed_by"], as_json, "No tenant has been removed.")
        return
    entries = [tenant_json(each) for each in Tenant.objects.all()]
    print_list(
        entries, ["slug", "view", "endpoint", "name"], as_json, "No tenants. Add one with `toolcrib tenant add`."
    )


@tenant.command()
@click.argument("slug")
@json_option
def get(slug: str, as_json: bool) -> None:
    """Show a tenant's settings."""
    from routerapp.control.representation import tenant_json

    print_record(tenant_json(find_tenant(slug)), as_json)


@tenant.command()
@click.argument("slug")
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even at a terminal.")
def remove(slug: str, yes: bool) -> None:
    """Remove a tenant with its servers and keys. Its audit rows stay."""
    from routerapp.control.tenants import remove_tenant

    stored = find_tenant(slug)
    if not yes and sys.stdin.isatty():
        click.confirm(f"Remove {slug} with all of its servers and keys?", abort=True, err=True)
    remove_tenant(operator(), stored)
    note(f"Removed {slug}.")
