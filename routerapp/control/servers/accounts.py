"""Connects, tests and disconnects a person's own account. These reach the network: call them outside a transaction."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import QuerySet

from routerapp.catalog.listing import ServerStatus
from routerapp.control.actor import Actor
from routerapp.control.servers.disconnecting import Revocation, record_account
from routerapp.control.servers.inspection import Inspection, OnWait, inspect_as, try_values
from routerapp.control.servers.sign_in import run_step
from routerapp.core.errors import ToolcribError
from routerapp.core.masking import MASK
from routerapp.core.masking.settings import mask_text, mask_url
from routerapp.core.personal import checked_values
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json, storable
from routerapp.store.accounts import disconnect_account, save_account, spec_for
from routerapp.store.credentials import lacks_scope
from routerapp.store.specs import account_link
from routerapp.upstream.spec import ServerSpec
from tenants.fields import check_keys
from tenants.homes import remove_account_home
from tenants.models import Account, Server
from tenants.models.accounts import AccountQuerySet
from tenants.revisions import hold_tenant

if TYPE_CHECKING:
    from mcp.client.oauth import AuthorizationRequest


def save_values(
    actor: Actor, server: Server, user: User, values: Mapping[str, str], on_wait: OnWait | None = None
) -> Inspection | None:
    """Replaces what the person pasted, and tests it unless the server is disabled. `MASK` keeps a stored value."""
    _require_owner(actor, user)
    if not server.personal_names:
        link = account_link(server.tenant.slug, server.name)
        reason = f"Each person signs in to it at {link}" if server.personal else "It has no ${personal:NAME}."
        raise ToolcribError(f"{server.name} takes no values. {reason}")
    account = server.accounts.filter(user=user).exclude(pasted="").first()
    stored = account.values if account else {}
    values = {name: stored.get(name, "") if value == MASK else value for name, value in values.items()}
    try:
        values = checked_values(server.personal_names, values)
    except ToolcribError as error:
        raise ValidationError({"values": str(error)}) from None
    is_rejected = account and account.connected_at and account.status == ServerStatus.NEEDS_ACCOUNT
    if not is_rejected and any(stored.get(name, value) != value for name, value in values.items()):
        _require_working(server, user, values)
    return _connect(actor, server, user, values, on_wait)


def stored_names(server: Server, user: User) -> set[str]:
    """Of the values that the person has pasted, which an edit that disconnects them keeps."""
    return {name for account in server.accounts.filter(user=user) for name in account.values}


def begin_sign_in(actor: Actor, server: Server, user: User, redirect_uri: str, browser: str) -> "AuthorizationRequest":
    """`browser` is a secret that only the one who begins will be able to give to `finish_sign_in`."""
    check_keys()
    return run_step(_signing_in(actor, server, user), lambda account: account.begin(redirect_uri, browser))


def finish_sign_in(actor: Actor, server: Server, user: User, callback_url: str, browser: str) -> None:
    """The sign-in that was begun is kept in the person's own account, so nobody else's can finish it."""
    run_step(_signing_in(actor, server, user), lambda account: account.finish(callback_url, browser))
    _connect(actor, server, user)


def inspect_account(actor: Actor, server: Server, user: User) -> Inspection:
    _require_owner(actor, user)
    if not server.enabled and not actor.manages(server.tenant):
        raise ToolcribError(f"{server.name} is disabled.")
    return inspect_as(user, [server])[0]


def disconnect(actor: Actor, server: Server, user: User) -> bool:
    """The person may, and the tenant's admins. The home goes too, since it may hold a copy of the credential.

    True if the provider revoked the tokens too.
    """
    if actor.user != user:
        actor.require_admin(server.tenant)
    with transaction.atomic():
        hold_tenant(pk=server.tenant_id)
        # With the server as it is stored now, which is where the tokens belong.
        held = Account.objects.exclude(connected_at=None, pasted="").defer("pasted")
        if (account := held.filter(server=server, user=user).first()) is None:
            raise ToolcribError(f"{user} is not connected to {server.name}.")
        revocation = Revocation(Account.objects.filter(pk=account.pk))
        disconnect_account(account)
        remove_account_home(account)
        record_account(actor, account, "disconnect")
    return revocation.run()


def find_server(user: User, slug: str, name: str) -> Server | None:
    """A personal server whose tools the user may call."""
    server = _usable(user).filter(tenant__slug=storable(slug), name=storable(name)).first()
    return server if server and server.is_personal else None


def seal_of(server: Server) -> str:
    """Stands for the destination that a page named, so that a credential goes only where its owner was told."""
    return server.revision.hex


def connected_json(server: Server, named: str = "", most: int | None = None) -> list[Json]:
    """For admins. It has no status reason, since a server's error may quote a credential in a form that we miss."""
    rows = _connected().filter(server=server, user__username__icontains=storable(named)).worst_first()
    return [_json(server, str(each.user), each) for each in rows[:most]]


def own_json(server: Server, user: User) -> Json:
    account = _connected().filter(server=server, user=user).first()
    return _json(server, user.username, account) | {
        "connected": account is not None,
        "enabled": server.enabled,
        "lacks_scope": account is not None and lacks_scope(account),
        "status_reason": account.reason if account else "",
        "url": account_link(server.tenant.slug, server.name),
        "destination": _destination(server),
        "sign_in": server.personal,
        "value_names": list(server.personal_names),
    }


def all_own_json(user: User) -> list[Json]:
    """A disabled server is left out, unless the person has an account there to disconnect."""
    servers = [server for server in _usable(user) if server.is_personal]
    entries = [(server, own_json(server, user)) for server in servers]
    return [entry for server, entry in entries if server.enabled or entry["connected"]]


def _require_owner(actor: Actor, user: User) -> None:
    """Whoever chooses an account's credential decides as whom its person acts."""
    if actor.user != user and not (actor.user is None and actor.via == "cli"):
        raise PermissionDenied(f"Only {user} may connect or test their account.")


def _require_working(server: Server, user: User, values: Mapping[str, str]) -> None:
    """A provider shows a token once, so the stored one may be the only copy."""
    problem = try_values(server, user, values) if server.enabled else f"{server.name} is disabled."
    if problem:
        refusal = f"The new value could not be used, so the stored one stays. {storable(mask_text(str(problem)))}"
        raise ValidationError({"values": refusal})


def _signing_in(actor: Actor, server: Server, user: User) -> ServerSpec:
    _require_owner(actor, user)
    if not server.personal:
        raise ToolcribError(f"People do not sign in to {server.name}.")
    if server.host_access and "${" in server.address and not actor.is_operator:
        raise ToolcribError(
            f"The URL of {server.name} holds a variable, whose value a sign-in would show you. "
            "Ask an operator to write the URL out."
        )
    return spec_for(server, user)


def _connect(
    actor: Actor, server: Server, user: User, values: Mapping[str, str] | None = None, on_wait: OnWait | None = None
) -> Inspection | None:
    with transaction.atomic():
        record_account(actor, save_account(server, user, values), "connect")
    return inspect_as(user, [server], on_wait)[0] if server.enabled else None


def _usable(user: User) -> QuerySet[Server]:
    return Server.objects.usable_by(user).select_related("tenant").prefetch_related("headers", "env")


def _connected() -> AccountQuerySet:
    return Account.objects.connected().defer("pasted")


def _json(server: Server, username: str, account: Account | None) -> Json:
    return {
        "tenant": server.tenant.slug,
        "server": server.name,
        "user": username,
        "status": account.status if account else ServerStatus.NEEDS_ACCOUNT.value,
        "tool_count": account.tool_count if account else 0,
        "checked_at": timestamp(account.checked_at) if account else None,
    }


def _destination(server: Server) -> str:
    """A member may not read a server's settings, and its path or arguments could hold a secret."""
    if server.transport == Server.Transport.STDIO:
        return f"the program {PurePath(server.command).name} on the gateway's machine"
    scheme, separator, rest = server.address.partition("://")
    host = re.split(r"[/?#]", rest)[0].rpartition("@")[2]
    return scheme + separator + host if separator else mask_url(server.address)
