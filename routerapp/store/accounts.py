"""People's accounts at personal servers. A change makes gateways load that account, and end its connection alone."""

import json
from collections.abc import Mapping
from uuid import uuid4

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from routerapp.catalog.listing import ServerStatus
from routerapp.core.errors import ToolcribError
from routerapp.core.personal import checked_values
from routerapp.store.snapshots import Person
from routerapp.store.specs import spec_of
from routerapp.store.states import listings_changed
from routerapp.upstream.spec import Owner, ServerSpec
from tenants.models import Account, Server, Tenant
from tenants.revisions import hold_tenant, touch_account, touch_accounts


def principal_id_of(user: User) -> str:
    return Person(user.pk, user.username).principal_id


def spec_for(server: Server, user: User, values: Mapping[str, str] | None = None) -> ServerSpec:
    """The server as this person reaches it, to sign in or test with. `values` are tried in place of the stored ones.

    Its tokens are kept in the person's account, which is made, unconnected, if there is none.
    """
    account = _account(server, user)
    values = account.values if values is None else checked_values(server.personal_names, values)
    return spec_of(server).owned_by(Owner(account.pk, account.generation.hex, values))


@transaction.atomic
def save_account(server: Server, user: User, values: Mapping[str, str] | None = None) -> Account:
    """After a sign-in, or with all the values that the person pasted. With no `values`, the stored ones stay."""
    _hold(server.pk)
    # What was typed for one address must not be stored for another.
    if not Server.objects.filter(pk=server.pk, revision=server.revision).exists():
        raise ToolcribError(f"The settings of {server.name} have just changed. Try again.")
    account = _account(server, user)
    if values is not None:
        account.pasted = json.dumps(checked_values(server.personal_names, values))
    account.connected_at = timezone.now()
    _start_afresh(account, ServerStatus.UNKNOWN)
    return account


@transaction.atomic
def disconnect_account(account: Account) -> None:
    """Forgets its values, tokens and listing. The row stays, and so does its home."""
    _hold(account.server_id)
    account.credentials.all().delete()
    account.pasted, account.connected_at = "", None
    _start_afresh(account, ServerStatus.NEEDS_ACCOUNT)


def reset_accounts(server: Server) -> None:
    """Ends their connections and sign-ins, and forgets what they learned. Pasted values and homes stay.

    Nothing is sent for a person until they have connected again. The caller holds the tenant's row.
    """
    status = ServerStatus.NEEDS_ACCOUNT if server.is_personal else ServerStatus.UNKNOWN
    server.credentials.exclude(account=None).delete()
    server.accounts.update(connected_at=None, **_fresh_state(status))
    listings_changed(server)
    touch_accounts(server.tenant_id, server.pk)


def _hold(server_id: int) -> None:
    hold_tenant(servers=server_id)
    list(Server.objects.select_for_update().filter(pk=server_id).values_list("pk"))


def _account(server: Server, user: User) -> Account:
    if not server.is_personal:
        raise ToolcribError(f"{server.name} is not personal, so nobody has an account of their own there.")
    if not Tenant.objects.usable_by(user).filter(pk=server.tenant_id).exists():
        raise ToolcribError(f"{user} may not call this tenant's tools, and so cannot have an account.")
    new = {"tenant_id": server.tenant_id, "user": user, "status": ServerStatus.NEEDS_ACCOUNT.value}
    return server.accounts.get_or_create(principal_id=principal_id_of(user), defaults=new)[0]


def _fresh_state(status: ServerStatus) -> dict[str, object]:
    """New credentials may be those of another identity, so nothing that the old ones learned is kept."""
    return {
        "generation": uuid4(),
        "status": status.value,
        "reason": "",
        "stderr_tail": "",
        "listing": None,
        "listed_revision": None,
        "checked_at": None,
        "tool_count": 0,
    }


def _start_afresh(account: Account, status: ServerStatus) -> None:
    for name, value in _fresh_state(status).items():
        setattr(account, name, value)
    account.save()
    listings_changed(Server.objects.get(pk=account.server_id))
    touch_account(account)
