"""`toolcrib approvals` and `toolcrib webhook`."""

from typing import TYPE_CHECKING

import click

from routerapp.cli.base import Group, current_tenant, hint, operator
from routerapp.cli.output import json_option, note, print_json, print_list, print_record
from routerapp.core.text import legible_json

if TYPE_CHECKING:
    from tenants.models import Approval

_id_argument = click.argument("approval_id", metavar="ID")


@click.group(cls=Group)
def approvals() -> None:
    """Decide on calls that wait for a person."""


@approvals.command("list")
@click.option(
    "--status",
    type=click.Choice(["pending", "approved", "denied", "used", "expired", "all"]),
    default="pending",
    show_default=True,
)
@json_option
def list_approvals(status: str, as_json: bool) -> None:
    """List the approvals, newest first. With --json they have their arguments."""
    from routerapp.control.approvals import approval_in_full, approval_json, listed, with_status

    rows = with_status(current_tenant().approvals.all(), status)
    if as_json:
        entries = [approval_in_full(operator(), row) for row in rows.select_related("server")]
    else:
        entries = [approval_json(operator(), row) for row in listed(rows)]
    columns = ["id", "status", "key", "server", "tool", "expires_at", "user", "kind"]
    print_list(entries, columns, as_json, "No approvals." if status == "all" else f"No {status} approvals.")


@approvals.command()
@_id_argument
@json_option
def get(approval_id: str, as_json: bool) -> None:
    """Show an approval with its full arguments."""
    from routerapp.control.approvals import approval_in_full

    entry = approval_in_full(operator(), _find(approval_id))
    if as_json:
        return print_json(entry)
    arguments = entry.pop("arguments")
    print_record(entry, as_json=False)
    return note("Its arguments are no longer kept.") if arguments is None else click.echo(legible_json(arguments))


@approvals.command()
@_id_argument
def approve(approval_id: str) -> None:
    """Let the call run once, when its caller repeats it."""
    from routerapp.control.approvals import approve

    approval = _find(approval_id)
    approve(operator(), approval)
    note(f"Approved {approval} for {approval.caller}. It runs when the call is repeated.")


@approvals.command()
@_id_argument
def deny(approval_id: str) -> None:
    """Refuse the call, or take back an approval that has not been used."""
    from routerapp.control.approvals import deny

    approval = _find(approval_id)
    deny(operator(), approval)
    note(f"Denied {approval} for {approval.caller}.")


@click.group(cls=Group)
def webhook() -> None:
    """Announce new approvals and outages at a URL."""


@webhook.command("set")
@click.argument("url")
@json_option
def set_url(url: str, as_json: bool) -> None:
    """Set the URL and print a new signing secret. It cannot be shown again."""
    from routerapp.control.webhooks import set_webhook, webhook_json

    saved = set_webhook(operator(), current_tenant(), url)
    return print_json(webhook_json(saved) | {"secret": saved.secret}) if as_json else click.echo(saved.secret)


@webhook.command("get")
@json_option
def get_webhook(as_json: bool) -> None:
    """Show where it points, and how the last delivery went."""
    from routerapp.control.webhooks import webhook_json, webhook_of

    tenant = current_tenant()
    if (stored := webhook_of(tenant)) is None:
        raise click.ClickException(f"The tenant {tenant.slug} has no webhook. See {hint('webhook set')}.")
    print_record(webhook_json(stored), as_json)


@webhook.command()
def remove() -> None:
    """Stop announcing approvals and outages."""
    from routerapp.control.webhooks import remove_webhook

    tenant = current_tenant()
    remove_webhook(operator(), tenant)
    note(f"The tenant {tenant.slug} has no webhook now.")


def _find(approval_id: str) -> "Approval":
    from routerapp.control.approvals import find_approval

    tenant = current_tenant()
    if found := find_approval(tenant, approval_id):
        return found
    raise click.ClickException(f"The tenant {tenant.slug} has no such approval. See {hint('approvals list')}.")
