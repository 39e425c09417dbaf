"""`toolcrib token`."""

from typing import Any

import click

from routerapp.cli.base import Group, operator
from routerapp.cli.options import changes_from
from routerapp.cli.output import json_option, note, print_json, print_list, warn
from routerapp.cli.setting_options import setting_options
from routerapp.cli.tenants.users import find_user
from routerapp.core.wire import storable


@click.group(cls=Group)
def token() -> None:
    """Manage the tokens that open the REST API."""


@token.command()
@click.argument("user")
@click.option("--name", help="What the token is for.")
@click.option("--only", type=click.Choice(["scim", "metrics"]), help="Open only /scim/v2/ or only /metrics.")
@setting_options("key", "expires_at")
@json_option
def add(user: str, as_json: bool, **options: Any) -> None:
    """Add a token that acts as USER, and print it. It cannot be shown again."""
    from routerapp.control.access.tokens import add_token, token_warnings
    from routerapp.control.representation import token_json

    added, secret = add_token(operator(), find_user(user), changes_from(options))
    warn(token_warnings(added))
    if as_json:
        print_json({**token_json(added), "token": secret})
    else:
        click.echo(secret)


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    from routerapp.control.representation import token_json
    from tenants.models import Token

    entries = [token_json(each) for each in Token.objects.select_related("user")]
    print_list(
        entries, ["id", "user", "name", "only", "status", "expires_at", "last_used_at"], as_json, "No tokens yet."
    )


@token.command()
@click.argument("public_id", metavar="ID")
def revoke(public_id: str) -> None:
    """Revoke a token for good."""
    from routerapp.control.access.tokens import revoke_token
    from tenants.models import Token

    stored = Token.objects.filter(public_id=storable(public_id)).first()
    if stored is None:
        raise click.ClickException("No token has that ID. See `toolcrib token list`.")
    revoke_token(operator(), stored)
    note(f"Revoked {stored.public_id}.")
