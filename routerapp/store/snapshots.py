"""A tenant's settings and principals as frozen values, so that a call reads no row."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar
from uuid import UUID

from django.conf import settings
from django.db.models import TextField
from django.db.models.functions import Cast

from routerapp.catalog.decision import Scope
from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.catalog.options import GroupBy, Level, SchemaStyle, ViewName, ViewOptions
from routerapp.catalog.overrides import overrides_from
from routerapp.catalog.pins import Accepted
from routerapp.catalog.rules import Rule
from routerapp.catalog.tools import ServerEntry
from routerapp.core.wire import storable
from routerapp.store.pins import accepted_of, screened_listing
from routerapp.store.rules import rules_of
from routerapp.store.specs import listings_of, settings_for, spec_of, state_of
from routerapp.upstream.spec import Owner, ServerSpec
from tenants.models import App, Key, Server, ServerState, Tenant


@dataclass(frozen=True)
class Person:
    PRINCIPAL_PREFIX: ClassVar[str] = "user:"

    id: int
    name: str

    @property
    def principal_id(self) -> str:
        """Names the person's accounts, which all their keys and apps share."""
        return f"{self.PRINCIPAL_PREFIX}{self.id}"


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
    # A service key's own groups, and the id of the user who was shown its secret.
    groups: tuple[str, ...] = ()
    keeper_id: int | None = None
    view: ViewName | None = None
    scope: Scope = field(default_factory=Scope)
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
    def caller_id(self) -> str:
        """A person is one caller, whichever of their keys and apps they use."""
        return self.person.principal_id if self.person else self.id

    @property
    def answerable_id(self) -> int:
        """The user whose groups count: its person, or a service key's keeper. 0 if it has neither."""
        return self.person.id if self.person else self.keeper_id or 0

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
class TenantSnapshot:
    id: int
    slug: str
    revision: UUID
    options: ViewOptions
    # Every field of the tenant's row, by name. Guards read theirs here.
    settings: Mapping[str, Any]
    # Enabled servers only, so that nothing on the call path can reach a disabled one.
    entries: tuple[ServerEntry, ...]
    specs: Mapping[str, ServerSpec]
    # Disabled ones too, for the audit rows of calls that name them.
    server_ids: Mapping[str, int]
    # What is accepted of each pinned server.
    accepted: Mapping[str, Accepted]
    rules: tuple[Rule, ...] = ()


def load_tenant(tenant_id: int) -> TenantSnapshot:
    return snapshot_of(Tenant.objects.get(pk=tenant_id))


def unread_listings(slug: str) -> dict[str, str]:
    """As JSON text, by their digests: the tenant's that are not in memory. The caller parses them in another thread."""
    states = ServerState.objects.filter(server__tenant__slug=slug, server__enabled=True).exclude(digest="")
    unread = [digest for digest in states.values_list("digest", flat=True) if Listing.in_memory(digest) is None]
    return dict(states.filter(digest__in=unread).values_list("digest", Cast("listing", TextField()))) if unread else {}


def key_exists(slug: str, digest: str) -> bool:
    return slug in Key.objects.filter(digest=digest, revoked_at=None).values_list("tenant__slug", flat=True)


def oauth_is_on(slug: str) -> bool:
    return Tenant.objects.filter(slug=storable(slug), oauth=True).exists()


def snapshot_of(tenant: Tenant) -> TenantSnapshot:
    enabled = tenant.servers.filter(enabled=True)
    servers = enabled.select_related("state", "pins", "library_entry").defer("state__listing")
    servers = servers.prefetch_related("headers", "env")
    _kept_in_memory = listings_of(servers)
    return TenantSnapshot(
        id=tenant.pk,
        slug=tenant.slug,
        revision=tenant.revision,
        options=_options(tenant),
        settings={each.attname: getattr(tenant, each.attname) for each in Tenant._meta.concrete_fields},
        entries=tuple(entry_of(server) for server in servers),
        specs={server.name: spec_of(server) for server in servers},
        server_ids=dict(tenant.servers.values_list("name", "pk")),
        accepted={server.name: accepted for server in servers if (accepted := accepted_of(server))},
        rules=rules_of(tenant),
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


def principal_of(row: Key | App) -> Principal:
    return _key(row) if isinstance(row, Key) else _app(row)


def _key(key: Key) -> Principal:
    return Principal(
        id=str(key.pk),
        name=key.name,
        generation=key.digest,
        key_pk=key.pk,
        key_id=key.public_id,
        person=Person(key.user.pk, key.user.username) if key.user else None,
        groups=tuple(key.groups),
        keeper_id=key.secret_seen_by_id,
        expires_at=key.expires_at.timestamp() if key.expires_at else None,
        **_narrowing(key),
    )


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
        "scope": Scope(
            read_only=row.read_only,
            filter=ToolFilter.of(row.allowed_tools, row.disabled_tools),
            servers=None if row.servers is None else frozenset(row.servers),
        ),
        "rate_limit": row.rate_limit,
    }


def entry_of(server: Server) -> ServerEntry:
    state = state_of(server)
    listing, withheld = screened_listing(server)
    own = settings_for(ServerEntry, server, prefix=server.name if server.prefix is None else server.prefix)
    level = server.compression_level
    published = server.library_entry
    own["overrides"] = overrides_from(server.overrides, published.overrides if published else {})
    if published:
        level = level or published.compression_level
        own["description"] = server.description or published.description
        own["library_name"], own["library_read_only_tools"] = published.name, tuple(published.read_only_tools)
        for name in ("direct_tools", "approval_tools"):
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
