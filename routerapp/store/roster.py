"""A tenant's roster: its keys, apps, people and accounts. There may be thousands, so a change loads only its own."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.catalog.rules import Who
from routerapp.store.moments import one_moment
from routerapp.store.rules import NO_GROUPS, Groups, groups_in
from routerapp.store.snapshots import AccessToken, AccountState, Principal, TenantSnapshot, principal_of, snapshot_of
from routerapp.upstream.spec import Owner
from tenants.encryption import decrypt
from tenants.models import Account, App, Key, RosterChange, StoredListing, Tenant, TokenPair
from tenants.models.people import callers_of

Kind = RosterChange.Kind

# Past this many changes, it is quicker to load the whole roster.
_MOST_CHANGES = 2000
# A worker that is further behind loads the whole roster.
_KEPT_FOR = timedelta(minutes=10)


class Revisions(NamedTuple):
    settings: UUID | None = None
    roster: UUID | None = None


@dataclass(frozen=True, slots=True)
class Standing:
    """A user's, in one tenant."""

    may_call_until: float = 0
    groups: Groups = NO_GROUPS


NO_STANDING = Standing()
NEVER_USED = AccountState()


@dataclass(frozen=True)
class Roster:
    """All of it, or the parts that have changed. A part that is gone has an empty value."""

    revision: UUID | None
    is_whole: bool
    keys: Mapping[int, Principal | None]
    # By the app's primary key, and then by the token's digest.
    tokens: Mapping[int, Mapping[str, AccessToken]]
    people: Mapping[int, Standing]
    # By the server's id and the principal's.
    accounts: Mapping[tuple[int, str], AccountState]


class Changes(NamedTuple):
    # None if the settings are as they were.
    snapshot: TenantSnapshot | None
    roster: Roster


def revisions_of(slugs: Collection[str]) -> dict[str, Revisions]:
    latest = Subquery(RosterChange.objects.filter(tenant=OuterRef("pk")).order_by("-pk").values("revision")[:1])
    rows = Tenant.objects.filter(slug__in=slugs).order_by().values_list("slug", "revision", latest)
    return {slug: Revisions(settings, roster) for slug, settings, roster in rows}


def load_changes(slug: str, since: Revisions, app_pks: Collection[int] = ()) -> Changes | None:
    """With these apps' tokens too, since a new token is no change. None if the tenant is gone."""
    # Otherwise a key could arrive without a rule that was saved before it, or a rule without a server's new name.
    with one_moment():
        if (tenant := Tenant.objects.filter(slug=slug).first()) is None:
            return None
        snapshot = None if tenant.revision == since.settings else snapshot_of(tenant)
        return Changes(snapshot, _roster(tenant, since.roster, app_pks))


def standings_in(tenant: Tenant, users: Collection[int] | None = None) -> dict[int, Standing]:
    """By the user's id: of these users, or of all who have any."""
    callers, groups = callers_of(tenant, users), groups_in(tenant, users)
    ids = callers.keys() | groups.keys() if users is None else users
    return {user: Standing(callers.get(user, 0), groups.get(user, NO_GROUPS)) for user in ids}


def who_is(principal: Principal, people: Mapping[int, Standing]) -> Who:
    """Rights follow the person, into each of their keys and apps."""
    groups = people.get(principal.answerable_id, NO_STANDING).groups
    if principal.person is None:
        return Who(key=principal.name, groups=principal.groups, keeper_groups=groups.from_provider)
    every = tuple(sorted({*groups.by_hand, *groups.from_provider}))
    return Who(principal.person.name, principal.name, every, groups.from_provider)


def sweep() -> None:
    """Each tenant keeps the change that was its latest ten minutes ago, and those since."""
    old = RosterChange.objects.filter(time__lt=timezone.now() - _KEPT_FOR)
    passed = old.filter(Exists(old.filter(tenant=OuterRef("tenant"), pk__gt=OuterRef("pk"))))
    if passed.exists():  # so that SQLite's one write lock is taken only when there is something to delete
        passed.delete()


def _roster(tenant: Tenant, since: UUID | None, app_pks: Collection[int]) -> Roster:
    changes = RosterChange.objects.filter(tenant=tenant)
    onwards = changes.filter(pk__gte=Subquery(changes.filter(Q(revision=since)).values("pk"))).order_by("pk")
    # None are found if that change has been swept, or was lost when the database was restored or failed over.
    rows = list(onwards.values_list("revision", "kind", "row_id", "principal_id")[:_MOST_CHANGES])
    ids: defaultdict[str, set[int]] = defaultdict(set)
    account_keys = set()
    for _, kind, row_id, principal_id in rows[1:]:
        if kind == Kind.ACCOUNT:
            account_keys.add((row_id, principal_id))
        else:
            ids[kind].add(row_id)
    if not rows or len(rows) == _MOST_CHANGES or Kind.EVERYTHING in ids:
        return _whole(tenant, changes.order_by("pk").values_list("revision", flat=True).last())
    ids[Kind.APP].update(app_pks)
    return _part(tenant, rows[-1][0], ids, account_keys)


def _whole(tenant: Tenant, revision: UUID | None) -> Roster:
    return Roster(
        revision=revision,
        is_whole=True,
        keys=_keys(tenant.keys.all()),
        tokens=_tokens(tenant, tenant.apps.all()),
        people=standings_in(tenant),
        accounts=_accounts(Account.objects.filter(tenant=tenant)),
    )


def _part(
    tenant: Tenant, revision: UUID, ids: defaultdict[str, set[int]], account_keys: set[tuple[int, str]]
) -> Roster:
    key_pks, app_pks, users, servers = (ids[kind] for kind in (Kind.KEY, Kind.APP, Kind.PERSON, Kind.SERVER))
    if users:  # their keys and apps hold their name
        key_pks.update(_of_tenant(tenant, Key.objects.filter(user__in=users, revoked_at=None)))
        app_pks.update(_of_tenant(tenant, App.objects.filter(user__in=users, revoked_at=None)))
    keys = _keys(Key.objects.filter(pk__in=key_pks)) if key_pks else {}
    tokens = _tokens(tenant, App.objects.filter(pk__in=app_pks)) if app_pks else {}
    # The groups of a service key's keeper count, even if the keeper is no member.
    users.update(key.keeper_id for key in keys.values() if key.keeper_id and not key.person)

    accounts = dict.fromkeys(account_keys, NEVER_USED)
    if account_keys:
        server_ids, principal_ids = map(set, zip(*account_keys, strict=True))
        accounts |= _accounts(Account.objects.filter(server__in=server_ids, principal_id__in=principal_ids))
    if servers:
        accounts |= _accounts(Account.objects.filter(server__in=servers))
    return Roster(
        revision=revision,
        is_whole=False,
        keys={pk: keys.get(pk) for pk in key_pks},
        tokens={pk: tokens.get(pk, {}) for pk in app_pks},
        people=standings_in(tenant, users) if users else {},
        accounts=accounts,
    )


def _of_tenant(tenant: Tenant, rows: QuerySet[Key] | QuerySet[App]) -> Iterable[int]:
    """Not in the query, where SQLite would choose the tenant's index and read all its rows."""
    return (pk for pk, tenant_id in rows.values_list("pk", "tenant") if tenant_id == tenant.pk)


def _keys(keys: QuerySet[Key]) -> dict[int, Principal]:
    live = keys.filter(revoked_at=None).select_related("user")
    return {key.pk: principal_of(key) for key in live.iterator()}


def _tokens(tenant: Tenant, apps: QuerySet[App]) -> dict[int, dict[str, AccessToken]]:
    if not tenant.oauth:
        return {}
    live = apps.filter(revoked_at=None)
    principals = {app.pk: principal_of(app) for app in live.select_related("user") if app.tenant_id == tenant.pk}
    # A grant's last token is kept after it expires, so that the app keeps its calls and connections until it refreshes.
    pairs = TokenPair.objects.filter(Q(expires_at__gt=timezone.now()) | Q(refreshed_at=None), grant__app__in=live)
    tokens: defaultdict[int, dict[str, AccessToken]] = defaultdict(dict)
    for digest, expires_at, grant, app_pk in pairs.values_list("access_digest", "expires_at", "grant", "grant__app"):
        if (principal := principals.get(app_pk)) and not principal.expired:
            of_grant = replace(principal, generation=f"grant:{grant}")
            tokens[app_pk][digest] = AccessToken(of_grant, expires_at.timestamp())
    return tokens


def _accounts(accounts: QuerySet[Account]) -> dict[tuple[int, str], AccountState]:
    # What was pasted is decrypted only for an account that is connected.
    marked = accounts.annotate(is_connected=Q(connected_at__isnull=False), ciphertext=Cast("pasted", TextField()))
    columns = ("pk", "server", "principal_id", "status", "reason", "listing", "listed_revision", "generation")
    rows = list(marked.order_by().values_list(*columns, "is_connected", "ciphertext", named=True))
    listings = _listings({row.listing for row in rows if row.listing})
    return {
        (row.server, row.principal_id): AccountState(
            ServerStatus(row.status),
            row.reason,
            *listings[row.listing],
            row.listed_revision.hex if row.listed_revision else "",
            Owner(row.pk, row.generation.hex, pasted_values(row.ciphertext)) if row.is_connected else None,
        )
        for row in rows
    }


def pasted_values(ciphertext: str) -> dict[str, str]:
    return json.loads(decrypt(ciphertext)) if ciphertext else {}


def _listings(pks: Collection[int]) -> dict[int | None, tuple[Listing, str]]:
    """Each with its digest. One that is in memory is not read again."""
    listings: dict[int | None, tuple[Listing, str]] = {None: (Listing(), "")}
    for pk, digest in StoredListing.objects.filter(pk__in=pks).values_list("pk", "digest"):
        if listing := Listing.in_memory(digest):
            listings[pk] = listing, digest
    for row in StoredListing.objects.filter(pk__in=[pk for pk in pks if pk not in listings]):
        listings[row.pk] = Listing(**row.content).interned(row.digest), row.digest
    return listings
