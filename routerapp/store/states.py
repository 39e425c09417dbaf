"""Stores what was learned from a server through an account, and tells the other gateways if it has changed."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Value
from django.utils import timezone

from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.catalog.pins import Redefinition
from routerapp.core.masking.settings import mask_text
from routerapp.core.wire import Json, encode, storable
from routerapp.store.health import record_health
from routerapp.store.pins import differences, record_relisting, update_pins
from routerapp.store.snapshots import Person
from routerapp.store.specs import state_of
from routerapp.upstream.errors import SignInNeededError, StillStartingError, UpstreamError
from routerapp.upstream.spec import Era, ServerSpec, Transport
from tenants.models import Account, App, Key, Server, ServerState, Tenant
from tenants.revisions import hold_tenant, touch_account, touch_accounts, touch_tenant

_STATUS_OF = {SignInNeededError: ServerStatus.NEEDS_SIGN_IN, StillStartingError: ServerStatus.STARTING}


class _NewListing:
    """The slow part of storing a listing. It is done before the transaction, for which every call on SQLite waits."""

    def __init__(self, listing: Listing, server_id: int, principal_id: str) -> None:
        self.listing, self.digest = listing, listing.digest()
        self.text = Value(encode(vars(listing)).decode())
        rows = Account.objects.filter(principal_id=principal_id) if principal_id else ServerState.objects.all()
        digest = (
            rows.filter(server=server_id)
            .values_list("listing__digest" if principal_id else "digest", flat=True)
            .first()
        )
        old = Listing.in_memory(digest) if digest and digest != self.digest else None
        self._known = {digest: (old, differences(old, listing))} if old else {}

    def since(self, digest: str, read: Callable[[], Json | None]) -> tuple[Listing, list[Redefinition]]:
        """The stored listing with this digest, and the changes to it. A first listing is no change."""
        if digest in self._known:
            return self._known[digest]
        if (stored := read()) is None:
            return self.listing, []
        return (old := Listing(**stored)), differences(old, self.listing)


def record_listing(spec: ServerSpec, listing: Listing, era: Era, transport: Transport, principal_id: str = "") -> None:
    """With no `principal_id`, it is the tenant's account, which at a personal server keeps only a sample."""
    if spec.is_personal and not principal_id:
        listing = listing.as_sample()
    seen = {"status": ServerStatus.OK.value, "reason": "", "tool_count": len(listing.tools)}
    detected = {} if principal_id else {"era": era, "transport": transport}
    new = _NewListing(listing, spec.id, principal_id)
    _record(spec, principal_id, "", new, listed_revision=UUID(spec.revision), **seen, **detected)


def record_failure(spec: ServerSpec, error: UpstreamError, principal_id: str = "") -> None:
    status = next((status for kind, status in _STATUS_OF.items() if isinstance(error, kind)), ServerStatus.UNAVAILABLE)
    if spec.is_personal and status == ServerStatus.NEEDS_SIGN_IN:
        status = ServerStatus.NEEDS_ACCOUNT
    reason, stderr_tail = (mask_text(storable(text)) for text in (str(error), error.stderr_tail))
    _record(spec, principal_id, stderr_tail, None, status=status.value, reason=reason)


@transaction.atomic
def outdate_accounts(spec: ServerSpec) -> None:
    """Have the server listed again for each of its other accounts, when that account is next used."""
    hold_tenant(servers=spec.id)
    accounts = Account.objects.filter(server=spec.id)
    if tenant_id := accounts.values_list("tenant", flat=True).first():
        accounts.update(listed_revision=None)
        touch_accounts(tenant_id, spec.id)


def drop_accounts(**lookup: object) -> None:
    """With their credentials, and the listings that no other account has. The caller holds the tenant's row."""
    accounts = Account.objects.filter(**lookup)
    servers = list(Server.objects.filter(pk__in=accounts.values("server")))
    accounts.delete()
    for server in servers:
        listings_changed(server)


@transaction.atomic
def _record(
    spec: ServerSpec, principal_id: str, stderr_tail: str, new: _NewListing | None, **seen_by_clients: Any
) -> None:
    hold_tenant(servers=spec.id)
    # A report about settings that have since been edited says nothing about the server as it is now.
    current = Server.objects.select_for_update().filter(pk=spec.id, revision=spec.revision)
    if (server := current.only("tenant", "name", "pin_tools", "isolation", "personal").first()) is None:
        return
    if not principal_id:
        _record_for_tenant(server, stderr_tail, new, seen_by_clients)
    elif (account := _account_of(server, principal_id)) and spec.generation in ("", account.generation.hex):
        _record_for_account(server, account, stderr_tail, new, seen_by_clients)
    else:
        return
    record_health(server, principal_id, seen_by_clients["status"])


def _record_for_tenant(server: Server, stderr_tail: str, new: _NewListing | None, seen: dict[str, Any]) -> None:
    state, _ = ServerState.objects.defer("listing").get_or_create(server=server)
    if new and new.digest != state.digest:
        old, changes = new.since(state.digest, lambda: state.listing)
        ServerState.objects.filter(pk=state.pk).update(listing=new.text)
        update_pins(server, old, new.listing)
        record_relisting(server, changes)
        seen = seen | {"digest": new.digest}
    if _update(state, stderr_tail, seen):
        touch_tenant(server.tenant_id)


def _record_for_account(
    server: Server, account: Account, stderr_tail: str, new: _NewListing | None, seen: dict[str, Any]
) -> None:
    if new:
        listings = server.listings.defer("content")
        stored, is_new = listings.get_or_create(server=server, digest=new.digest, defaults={"content": new.text})
        seen = seen | {"listing_id": stored.pk}
        # A change that reaches many accounts is recorded once.
        if is_new and (last := listings.filter(pk=account.listing_id or 0).first()):
            record_relisting(server, new.since(last.digest, lambda: last.content)[1])
    news = _update(account, stderr_tail, seen)
    if "listing_id" in news:
        listings_changed(server)
    if news:
        touch_account(account)


def listings_changed(server: Server) -> None:
    server.listings.filter(accounts=None).delete()
    if server.pin_tools and (shared := state_of(server).listing):
        update_pins(server, Listing(**shared), Listing(**shared))


def _account_of(server: Server, principal_id: str) -> Account | None:
    """None if the principal has been revoked or has left since."""
    live = {"tenant": server.tenant_id, "revoked_at": None}
    owner: dict[str, User | Key | App | None] = {}
    if principal_id.startswith(Person.PRINCIPAL_PREFIX):
        user = User.objects.filter(pk=principal_id.removeprefix(Person.PRINCIPAL_PREFIX)).first()
        owner["user"] = user if user and Tenant.objects.usable_by(user).filter(pk=server.tenant_id).exists() else None
    # As a principal, a key has its primary key and an app its public id.
    elif principal_id.isdecimal():
        owner["key"] = Key.objects.filter(pk=principal_id, **live).first()
    elif principal_id.startswith("app_"):
        owner["app"] = App.objects.filter(public_id=principal_id, **live).first()
    if None in owner.values():
        return None
    new = {"tenant_id": server.tenant_id, **owner}
    return server.accounts.get_or_create(principal_id=principal_id, defaults=new)[0]


def _update(row: ServerState | Account, stderr_tail: str, seen: dict[str, Any]) -> dict[str, Any]:
    """Returns what has changed. `row` keeps its old values."""
    news = {name: value for name, value in seen.items() if getattr(row, name) != value}
    type(row).objects.filter(pk=row.pk).update(checked_at=timezone.now(), stderr_tail=stderr_tail, **news)
    return news
