"""Everything that a call needs to know about its tenant, frozen, so that the call reads no row."""

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import OuterRef, Q, QuerySet, Subquery, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.catalog.options import GroupBy, Level, SchemaStyle, ViewName, ViewOptions
from routerapp.catalog.pins import Accepted
from routerapp.catalog.tools import KeyScope, ServerEntry
from routerapp.core.wire import storable
from routerapp.store.pins import accepted_of, screened_listing
from routerapp.store.specs import listings_of, settings_for, spec_of, state_of
from routerapp.upstream.spec import Owner, ServerSpec
from tenants.models import Account, App, Key, Server, ServerState, StoredListing, Tenant, TokenPair
from tenants.models.base import CALLING_ROLES
from tenants.revisions import accounts_revision


@dataclass(frozen=True)
class Person:
    HOLDER_PREFIX: ClassVar[str] = "user:"

    id: int
    name: str

    @property
    def holder(self) -> str:
        """Names the person's accounts, which all their keys and apps share."""
        return f"{self.HOLDER_PREFIX}{self.id}"


@dataclass(frozen=True)
class Principal:
    """Who calls: a key, an app, or a caller on this machine such as `toolcrib stdio` or the admin's Try page."""

    # Owns sessions, streams, approvals, stored results and rate counters. Stored data holds it, so it never changes.
    id: str
    name: str
    # Sessions and streams end when this changes. A key's is its digest, so rotating the key ends them. An app's
    # names its grant, which a refresh keeps.
    generation: str = field(default="", repr=False)
    # The row of the key or app, and the id by which the API and the audit log know it.
    key_pk: int | None = None
    app_pk: int | None = None
    key_id: str | None = None
    person: Person | None = None
    view: ViewName | None = None
    scope: KeyScope = field(default_factory=KeyScope)
    # The names of the only servers that it may use. None stands for all.
    servers: frozenset[str] | None = None
    rate_limit: str = ""
    expires_at: float | None = None
    # For a person at a terminal or an admin page, who has no `read_result`.
    whole_results: bool = False

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()

    @property
    def is_local(self) -> bool:
        return self.id.startswith("local:")

    @property
    def kind(self) -> str:
        """What a refusal calls it."""
        return "app" if self.app_pk else "key"


@dataclass(frozen=True, slots=True)
class AccessToken:
    principal: Principal
    expires_at: float


@dataclass(frozen=True, slots=True)
class AccountState:
    """What was last learned from a server through an account other than the tenant's."""

    status: ServerStatus = ServerStatus.UNKNOWN
    reason: str = ""
    listing: Listing = field(default_factory=Listing)
    digest: str = ""
    listed_revision: str = ""
    # Set once a person has connected it at a personal server.
    owner: Owner | None = None

    def entry(self, shared: ServerEntry, accepted: Accepted | None) -> ServerEntry:
        """The tenant's entry, with its rules and pins applied to this account's listing."""
        listing, withheld = accepted.screen(self.listing) if accepted else (self.listing, frozenset[str]())
        if listing.instructions != self.listing.instructions:
            # The accepted instructions may have been listed for another account.
            listing = replace(listing, instructions="")
        return replace(shared, listing=listing, withheld=withheld, status=self.status, reason=self.reason)


@dataclass(frozen=True)
class AccountChanges:
    revision: int
    # By the server's id and the holder.
    states: Mapping[tuple[int, str], AccountState]


@dataclass(frozen=True)
class TenantSnapshot:
    id: int
    slug: str
    revision: UUID
    options: ViewOptions
    log_arguments: bool
    # Every field of the tenant's row, by name. Guards read theirs here.
    settings: Mapping[str, Any]
    # By the digest of the secret.
    keys: Mapping[str, Principal]
    # Apps' tokens, likewise. One that is issued later is found when it is first sent.
    tokens: Mapping[str, AccessToken]
    # The ids of the users who may call tools, each with the time until which they may.
    callers: Mapping[int, float]
    # Enabled servers only, so that nothing on the call path can reach a disabled one.
    entries: tuple[ServerEntry, ...]
    specs: Mapping[str, ServerSpec]
    # Disabled ones too, for the audit rows of calls that name them.
    server_ids: Mapping[str, int]
    # What is accepted of each pinned server.
    accepted: Mapping[str, Accepted]
    accounts: AccountChanges


def load_tenant(tenant_id: int) -> TenantSnapshot:
    return _snapshot(Tenant.objects.get(pk=tenant_id))


def load_tenant_at(slug: str) -> TenantSnapshot | None:
    tenant = Tenant.objects.filter(slug=slug).first()
    return _snapshot(tenant) if tenant else None


def unread_listings(slug: str) -> dict[str, str]:
    """As JSON text, by their digests: the tenant's that are not in memory. The caller parses them in another thread."""
    states = ServerState.objects.filter(server__tenant__slug=slug, server__enabled=True).exclude(digest="")
    unread = [digest for digest in states.values_list("digest", flat=True) if Listing.in_memory(digest) is None]
    return dict(states.filter(digest__in=unread).values_list("digest", Cast("listing", TextField()))) if unread else {}


def slug_of(tenant_id: int) -> str:
    return Tenant.objects.values_list("slug", flat=True).get(pk=tenant_id)


def revisions_of(slugs: Collection[str]) -> dict[str, tuple[UUID, int]]:
    """Each tenant's revision, and the highest of its accounts."""
    highest = Subquery(Account.objects.filter(tenant=OuterRef("pk")).order_by("-revision").values("revision")[:1])
    rows = Tenant.objects.filter(slug__in=slugs).order_by().values_list("slug", "revision", highest)
    return {slug: (revision, accounts or 0) for slug, revision, accounts in rows}


def load_accounts(tenant_id: int, after: int = 0) -> AccountChanges:
    """Those that have changed since the revision `after`."""
    # Read first, so that a change made while the rest loads is picked up by the next poll.
    revision = accounts_revision(tenant_id)
    accounts = list(Account.objects.filter(tenant=tenant_id, revision__gt=after).defer("stderr_tail"))
    stored = StoredListing.objects.filter(pk__in={account.listing_id for account in accounts})
    held = {pk: (Listing.in_memory(digest), digest) for pk, digest in stored.values_list("pk", "digest")}
    listings: dict[int | None, tuple[Listing, str]] = {
        pk: (each, digest) for pk, (each, digest) in held.items() if each
    }
    for row in stored.exclude(pk__in=list(listings)):
        listings[row.pk] = Listing(**row.content).interned(row.digest), row.digest
    listings[None] = Listing(), ""
    if any(account.listing_id not in listings for account in accounts):  # one was replaced between the two reads
        return load_accounts(tenant_id, after)
    states = {
        (account.server_id, account.holder): AccountState(
            ServerStatus(account.status),
            account.reason,
            *listings[account.listing_id],
            account.listed_revision.hex if account.listed_revision else "",
            Owner(account.pk, account.generation.hex, account.values) if account.connected_at else None,
        )
        for account in accounts
    }
    return AccountChanges(revision, states)


def key_exists(slug: str, digest: str) -> bool:
    return slug in Key.objects.filter(digest=digest, revoked_at=None).values_list("tenant__slug", flat=True)


def oauth_is_on(slug: str) -> bool:
    return Tenant.objects.filter(slug=storable(slug), oauth=True).exists()


def load_tokens(slug: str, app_pks: Collection[int]) -> tuple[UUID | None, dict[str, AccessToken]]:
    """These apps' tokens. They may be added to a snapshot that has the same revision."""
    if (tenant := Tenant.objects.filter(slug=slug).first()) is None:
        return None, {}
    tokens = _tokens(tenant, tenant.apps.filter(pk__in=app_pks))
    # Read last, so that it shows an edit made meanwhile.
    return Tenant.objects.filter(pk=tenant.pk).values_list("revision", flat=True).first(), tokens


def _snapshot(tenant: Tenant) -> TenantSnapshot:
    # The revision was read first, so an edit made while the rest loads is picked up by the next poll.
    enabled = tenant.servers.filter(enabled=True)
    servers = enabled.select_related("state", "pins", "library_entry").defer("state__listing")
    servers = servers.prefetch_related("headers", "env")
    names = {server.pk: server.name for server in servers}
    _kept_in_memory = listings_of(servers)
    callers = _callers(tenant)
    keys = {key.digest: _key(key) for key in tenant.keys.filter(revoked_at=None).select_related("user")}
    tokens = _tokens(tenant, tenant.apps.all())
    # A rename rewrites keys' rules too. Rules from one side of it with names from the other would hide nothing.
    if any(names.get(pk, name) != name for pk, name in tenant.servers.values_list("pk", "name")):
        return _snapshot(tenant)
    return TenantSnapshot(
        id=tenant.pk,
        slug=tenant.slug,
        revision=tenant.revision,
        options=_options(tenant),
        log_arguments=tenant.log_arguments,
        settings={each.attname: getattr(tenant, each.attname) for each in Tenant._meta.concrete_fields},
        keys=keys,
        tokens=tokens,
        callers=callers,
        entries=tuple(entry_of(server) for server in servers),
        specs={server.name: spec_of(server) for server in servers},
        server_ids=dict(tenant.servers.values_list("name", "pk")),
        accepted={server.name: accepted for server in servers if (accepted := accepted_of(server))},
        accounts=load_accounts(tenant.pk),
    )


def _options(tenant: Tenant) -> ViewOptions:
    return ViewOptions(
        view=ViewName(tenant.view),
        catalog_budget=tenant.catalog_budget,
        schema_style=SchemaStyle(tenant.schema_style),
        group_by=GroupBy(tenant.group_by),
        separator=tenant.separator,
        groups={name: tuple(tools) for name, tools in tenant.groups.items()},
        max_result_tokens=tenant.max_result_tokens,
        code_mode=tenant.code_mode,
        embedding_model=settings.TOOLCRIB_EMBEDDING_MODEL or None,
    )


def _callers(tenant: Tenant) -> dict[int, float]:
    members = tenant.memberships.filter(role__in=CALLING_ROLES, user__is_active=True)
    operators = User.objects.filter(is_superuser=True, is_active=True).values_list("pk", flat=True)
    until = {each.user_id: each.lapses_at.timestamp() if each.lapses_at else math.inf for each in members}
    return until | dict.fromkeys(operators, math.inf)


def _key(key: Key) -> Principal:
    return Principal(
        id=str(key.pk),
        name=key.name,
        generation=key.digest,
        key_pk=key.pk,
        key_id=key.public_id,
        person=Person(key.user.pk, key.user.username) if key.user else None,
        expires_at=key.expires_at.timestamp() if key.expires_at else None,
        **_narrowing(key),
    )


def _tokens(tenant: Tenant, apps: QuerySet[App]) -> dict[str, AccessToken]:
    if not tenant.oauth:
        return {}
    live = apps.filter(revoked_at=None)
    principals = {app.pk: _app(app) for app in live.select_related("user")}
    # A grant's last token is kept after it expires, so that the app keeps its calls and connections until it refreshes.
    pairs = TokenPair.objects.filter(Q(expires_at__gt=timezone.now()) | Q(refreshed_at=None), grant__app__in=live)
    return {
        digest: AccessToken(replace(principal, generation=f"grant:{grant}"), expires_at.timestamp())
        for digest, expires_at, grant, app_pk in pairs.values_list("access_digest", "expires_at", "grant", "grant__app")
        if (principal := principals.get(app_pk)) and not principal.expired
    }


def _app(app: App) -> Principal:
    return Principal(
        id=app.public_id,
        name=app.name,
        app_pk=app.pk,
        key_id=app.public_id,
        person=Person(app.user.pk, app.user.username),
        expires_at=app.expires_at.timestamp(),
        **_narrowing(app),
    )


def _narrowing(row: Key | App) -> dict[str, Any]:
    return {
        "view": ViewName(row.view) if row.view else None,
        "scope": KeyScope(read_only=row.read_only, filter=ToolFilter.of(row.allowed_tools, row.disabled_tools)),
        "servers": None if row.servers is None else frozenset(row.servers),
        "rate_limit": row.rate_limit,
    }


def entry_of(server: Server) -> ServerEntry:
    state = state_of(server)
    listing, withheld = screened_listing(server)
    own = settings_for(ServerEntry, server, prefix=server.name if server.prefix is None else server.prefix)
    level = server.compression_level
    if published := server.library_entry:
        level = level or published.compression_level
        own["description"] = server.description or published.description
        for name in ("direct_tools", "approval_tools", "read_only_tools"):
            own[name] = (*getattr(published, name), *own[name])
    return ServerEntry(
        level=Level(level) if level else None,
        listing=listing.as_sample() if server.is_personal else listing,
        pinned=server.pin_tools,
        withheld=withheld,
        filter=server.tool_filter,
        **own,
        status=ServerStatus(state.status),
        reason=state.reason,
    )
