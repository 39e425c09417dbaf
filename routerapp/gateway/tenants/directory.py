"""The tenants that this worker has loaded, and what each principal sees of them.

Their revisions in the database are the truth, polled twice a second.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakValueDictionary

from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.namespace import Namespace
from routerapp.catalog.options import ViewName, ViewOptions
from routerapp.catalog.tools import Catalog, KeyScope, ServerEntry
from routerapp.catalog.views import View, build_view
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.store.apps import find_app, is_access_token
from routerapp.store.snapshots import (
    AccessToken,
    AccountChanges,
    AccountState,
    Person,
    Principal,
    TenantSnapshot,
    key_exists,
    load_accounts,
    load_tenant_at,
    load_tokens,
    oauth_is_on,
    revisions_of,
)
from routerapp.store.specs import account_link
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.upstream.spec import Account

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
_TRUST_SECONDS = 2
_LOOK_UP_SECONDS = 12

_NEVER_USED = AccountState()
_NOT_CONNECTED = AccountState(ServerStatus.NEEDS_ACCOUNT)


class _Compiled:
    """A view and a namespace, with their search index. Principals with equal entries, options and scope share one."""

    def __init__(self, entries: tuple[ServerEntry, ...], options: ViewOptions, scope: KeyScope) -> None:
        self.entries, self._options, self._scope = entries, options, scope

    @cached_property
    def view(self) -> View:
        return build_view(Catalog(self.entries, self._scope), self._options)

    @cached_property
    def router(self) -> View:
        return build_view(self.view.catalog, replace(self._options, view=ViewName.ROUTER))

    @cached_property
    def namespace(self) -> Namespace:
        return Namespace(self.entries)


@dataclass(frozen=True, slots=True)
class LiveCatalog:
    """The servers that one principal may use, each as it was listed for that principal's account."""

    principal: Principal
    # The servers that have no listing for their present settings.
    unlisted: frozenset[str]
    # The personal servers at which its person has no account that works.
    unconnected: frozenset[str]
    _compiled: _Compiled

    @property
    def entries(self) -> tuple[ServerEntry, ...]:
        return self._compiled.entries

    @property
    def view(self) -> View:
        return self._compiled.view

    @property
    def router(self) -> View:
        return self._compiled.router

    @property
    def namespace(self) -> Namespace:
        return self._compiled.namespace


class LiveTenant:
    """A tenant as this worker serves it: its latest snapshot, its accounts, and the catalogs made from them."""

    def __init__(self, snapshot: TenantSnapshot) -> None:
        self.snapshot = snapshot
        self.removed = False
        self._local_ids: set[str] = set()
        self._entries: dict[str, ServerEntry] = {}
        self._catalogs: dict[str, LiveCatalog] = {}
        # These two hold what is in use, so that whatever is equal is compiled once.
        self._own_entries: WeakValueDictionary[object, ServerEntry] = WeakValueDictionary()
        self._compiled: WeakValueDictionary[object, _Compiled] = WeakValueDictionary()
        # Keeps each principal's last one in use, so that it outlasts an edit that changes none of it.
        self._last_compiled: dict[str, _Compiled] = {}
        self.update(snapshot)

    def update(self, snapshot: TenantSnapshot) -> None:
        if snapshot.options != self.snapshot.options:
            self._compiled.clear()
        entries = {new.name: old if (old := self._entries.get(new.name)) == new else new for new in snapshot.entries}
        unchanged = {
            name
            for name, entry in entries.items()
            if entry is self._entries.get(name) and snapshot.accepted.get(name) == self.snapshot.accepted.get(name)
        }
        self._own_entries = WeakValueDictionary(
            {key: own for key, own in self._own_entries.items() if own.name in unchanged}
        )
        self.snapshot, self._entries = snapshot, entries
        self._principals = {principal.id: principal for principal in snapshot.keys.values()}
        self._tokens: dict[str, AccessToken] = {}
        # The token of each grant that lasts longest, by its principal's generation.
        self._grants: dict[str, AccessToken] = {}
        self.add_tokens(snapshot.tokens)
        self.shared_accounts = {name: Account(spec) for name, spec in snapshot.specs.items()}
        self._states: dict[tuple[int, str], AccountState] = {}
        self._personal: dict[tuple[int, str], Account] = {}
        self._catalogs.clear()
        self._last_compiled = {id_: last for id_, last in self._last_compiled.items() if self._is_known(id_)}
        self.update_accounts(snapshot.accounts)

    def update_accounts(self, changes: AccountChanges) -> None:
        self.accounts_revision = changes.revision
        self._states |= changes.states
        for key in changes.states:
            self._personal.pop(key, None)
        holders = {holder for _, holder in changes.states}
        for id_, catalog in list(self._catalogs.items()):
            if id_ in holders or (catalog.principal.person and catalog.principal.person.holder in holders):
                del self._catalogs[id_]

    def add_tokens(self, tokens: Mapping[str, AccessToken]) -> None:
        """Every token of some apps, read at this snapshot's revision."""
        now = time.time()
        self._tokens = {digest: token for digest, token in self._tokens.items() if token.expires_at > now} | {**tokens}
        for token in sorted(tokens.values(), key=lambda each: each.expires_at):
            self._grants[token.principal.generation] = token
            self._principals[token.principal.id] = token.principal

    @property
    def holders(self) -> set[str]:
        """The principals and people who may have connections of their own."""
        people = (f"{Person.HOLDER_PREFIX}{user_id}" for user_id in self.snapshot.callers)
        return self._local_ids.union(self._principals, people)

    def knows(self, digest: str) -> bool:
        return digest in self.snapshot.keys or digest in self._tokens

    def principal_for(self, digest: str) -> Principal | None:
        """Of a key, or of an app's access token."""
        if token := self._tokens.get(digest):
            return self.current(token.principal) if token.expires_at > time.time() else None
        principal = self.snapshot.keys.get(digest)
        return principal and self.current(principal)

    def awaits_refresh(self, principal: Principal) -> bool:
        """Whether every token that this worker knows of an app's grant has expired."""
        latest = self._grants.get(principal.generation)
        return latest is not None and latest.expires_at <= time.time()

    def local_principal(self, name: str, view: ViewName | None = None) -> Principal:
        """For a caller whose rights were checked elsewhere: a command, or a signed-in admin."""
        principal = Principal(f"local:{name}", name, view=view)
        self._local_ids.add(principal.id)
        return principal

    def current(self, principal: Principal) -> Principal | None:
        """The principal with its present settings, or None once it is revoked, rotated or expired, or has left.

        An app outlasts its access token, so that a call which began in time is not cancelled.
        """
        grant = self._grants.get(principal.generation)
        now = grant.principal if grant else self._principals.get(principal.id)
        now = now or (principal if principal.is_local else None)
        if self.removed or now is None or now.generation != principal.generation:
            return None
        if now.person and self.snapshot.callers.get(now.person.id, 0) <= time.time():
            return None
        return now if now.expires_at is None or now.expires_at > time.time() else None

    def catalog_for(self, principal: Principal) -> LiveCatalog:
        principal = self._principals.get(principal.id, principal)
        catalog = self._catalogs.get(principal.id)
        if catalog is None or catalog.principal is not principal:
            catalog = self._catalogs[principal.id] = self._build_catalog(principal)
        return catalog

    def account(self, principal: Principal, server: str) -> Account | None:
        """As whom the principal calls the server. None if it is disabled, removed or not among the principal's."""
        allowed = self._principals.get(principal.id, principal).servers
        shared = self.shared_accounts.get(server)
        if shared is None or (allowed is not None and server not in allowed):
            return None
        if shared.spec.is_personal:
            return self._personal_account(shared, principal.person.holder) if principal.person else shared
        if shared.spec.isolation == "tenant":
            return shared
        person = principal.person if shared.spec.isolation == "person" else None
        return Account(shared.spec, person.holder if person else principal.id)

    def is_current(self, account: Account) -> bool:
        """False once a person has connected this account again, or disconnected it."""
        owner = self._state(account).owner
        return account.spec.owner is None or (owner is not None and owner.generation == account.spec.generation)

    def account_link(self, principal: Principal, server: str) -> str:
        """Empty for a principal that is not a person, and so can have no account."""
        return account_link(self.snapshot.slug, server) if principal.person else ""

    def accounts_behind(self, principal: Principal, servers: Iterable[str]) -> list[Account]:
        """The accounts whose listings decide what the principal sees of these servers."""
        own = [account for server in servers if (account := self.account(principal, server))]
        # Until an admin accepts more, what is accepted of a pinned server is what it listed for the tenant.
        pinned = (each.spec.name for each in own if each.holder and self._entries[each.spec.name].pinned)
        return [each for each in own + [self.shared_accounts[name] for name in pinned] if not each.spec.lacks_account]

    def is_listed(self, account: Account) -> bool:
        """Whether it has a listing for the server's present settings."""
        if account.holder:
            return self._state(account).listed_revision == account.spec.revision
        return account.spec.detected_era is not None

    def status(self, account: Account) -> ServerStatus:
        return (self._state(account) if account.holder else self._entries[account.spec.name]).status

    def resource(self, principal: Principal, exposed_uri: str) -> tuple[Account, str]:
        route = self.catalog_for(principal).namespace.resource(exposed_uri)
        if route and (account := self.account(principal, route[0])):
            return account, route[1]
        raise RpcError(INVALID_PARAMS, "Resource not found", {"uri": exposed_uri})

    def prompt(self, principal: Principal, exposed_name: str) -> tuple[Account, str]:
        route = self.catalog_for(principal).namespace.prompt(exposed_name)
        if route and (account := self.account(principal, route[0])):
            return account, route[1]
        raise RpcError(INVALID_PARAMS, f"Unknown prompt: {exposed_name[:100]!r}")

    def _is_known(self, principal_id: str) -> bool:
        return principal_id in self._principals or principal_id in self._local_ids

    def _state(self, account: Account) -> AccountState:
        return self._states.get((account.spec.id, account.holder), _NEVER_USED)

    def _personal_account(self, shared: Account, holder: str) -> Account:
        """Until the person connects it, its spec has no owner, and nothing can be sent with it."""
        key = shared.spec.id, holder
        if (account := self._personal.get(key)) is None:
            owner = self._states.get(key, _NEVER_USED).owner
            account = self._personal[key] = Account(shared.spec.owned_by(owner) if owner else shared.spec, holder)
        return account

    def _build_catalog(self, principal: Principal) -> LiveCatalog:
        entries = tuple(self._entry(account) for name in self._entries if (account := self.account(principal, name)))
        unconnected = (each.name for each in entries if each.account_link and each.status == ServerStatus.NEEDS_ACCOUNT)
        options = replace(self.snapshot.options, view=principal.view or self.snapshot.options.view)
        # Equal entries are one object, so their ids stand for them.
        choice = (tuple(map(id, entries)), options.view, principal.scope)
        compiled = self._compiled.setdefault(choice, _Compiled(entries, options, principal.scope))
        self._last_compiled[principal.id] = compiled
        unlisted = (
            each.spec.name for each in self.accounts_behind(principal, self._entries) if not self.is_listed(each)
        )
        return LiveCatalog(principal, frozenset(unlisted), frozenset(unconnected), compiled)

    def _entry(self, account: Account) -> ServerEntry:
        name = account.spec.name
        shared = self._entries[name]
        is_personal = account.spec.is_personal
        if not (account.holder or is_personal):
            return shared
        state = _NOT_CONNECTED if account.spec.lacks_account else self._state(account)
        link = account_link(self.snapshot.slug, name) if is_personal and account.holder else ""
        choice = (name, state.digest, state.status, state.reason, is_personal, link)
        if (entry := self._own_entries.get(choice)) is None:
            own = replace(state.entry(shared, self.snapshot.accepted.get(name)), account_link=link)
            if is_personal and not state.digest:  # the sample stands in until the account has a listing
                own = replace(own, listing=shared.listing, withheld=shared.withheld)
            entry = self._own_entries[choice] = shared if own == shared else own
        return entry


class Directory:
    def __init__(self, reader: StoreThread, on_change: Callable[[LiveTenant], None]) -> None:
        self._reader = reader
        self._on_change = on_change
        self._tenants: dict[str, LiveTenant] = {}
        # Unknown keys are looked up one at a time, so that a flood of them cannot queue ahead of the poll.
        self._looking_up = asyncio.Lock()
        self._polled_at = time.monotonic()

    def loaded(self, slug: str) -> LiveTenant | None:
        return self._tenants.get(slug)

    async def authenticate(self, slug: str, secret: str) -> tuple[LiveTenant, Principal] | None:
        digest = hashlib.sha256(secret.encode("utf-8", "surrogatepass")).hexdigest()  # as a key's row stores it
        if not self._knows(slug, digest):
            await self._look_up(slug, digest, is_access_token(secret))
        tenant = self._tenants.get(slug)
        return (tenant, principal) if tenant and (principal := tenant.principal_for(digest)) else None

    async def has_oauth(self, slug: str) -> bool:
        """For a caller that has not been let in, so it loads no tenant."""
        if tenant := self._tenants.get(slug):
            return bool(tenant.snapshot.settings["oauth"])
        if self.is_stale:
            raise DatabaseAwayError("The database is unavailable.")
        async with self._turn_to_look_up():
            return await self._reader.run(oauth_is_on, slug)

    async def load_apps(self, slug: str, app_pks: Collection[int]) -> None:
        """Learn these apps' new tokens. Nothing else is loaded, unless the tenant has changed too."""
        revision, tokens = await self._reader.run(load_tokens, slug, app_pks)
        if (tenant := self._tenants.get(slug)) and tenant.snapshot.revision == revision:
            tenant.add_tokens(tokens)
        else:
            await self.reload(slug)

    @property
    def is_stale(self) -> bool:
        """Whether polls have been failing or late, so that a key may have been revoked without our knowing."""
        return time.monotonic() - self._polled_at > _TRUST_SECONDS

    async def poll(self) -> None:
        began = time.monotonic()
        await self.catch_up(*self._tenants)
        self._polled_at = max(self._polled_at, began)

    async def catch_up(self, *slugs: str) -> None:
        """Load what has changed in these tenants: all of a tenant after an edit, or else only some accounts."""
        revisions = await self._reader.run(revisions_of, slugs) if slugs else {}
        for slug in slugs:
            if (tenant := self._tenants.get(slug)) is None:
                continue
            revision, accounts_revision = revisions.get(slug, (None, 0))
            if tenant.snapshot.revision != revision:
                await self._reload_or_remove(slug)
            elif tenant.accounts_revision != accounts_revision:
                tenant.update_accounts(
                    await self._reader.run(load_accounts, tenant.snapshot.id, tenant.accounts_revision)
                )
                self._on_change(tenant)

    async def reload(self, slug: str) -> LiveTenant | None:
        # One thread does all the reading, so snapshots arrive here in the order in which they were taken.
        snapshot = await self._reader.run(load_tenant_at, slug)
        tenant = self._tenants.get(slug)
        if tenant and snapshot and tenant.snapshot.id == snapshot.id:
            tenant.update(snapshot)
            self._on_change(tenant)
            return tenant
        self._remove(slug)
        if snapshot:
            self._tenants[slug] = LiveTenant(snapshot)
        return self._tenants.get(slug)

    async def _look_up(self, slug: str, digest: str, of_app: bool) -> None:
        async with self._turn_to_look_up():
            if self._knows(slug, digest):
                return
            if of_app and (app_pk := await self._reader.run(find_app, slug, digest)):
                await self.load_apps(slug, [app_pk])
            elif not of_app and await self._reader.run(key_exists, slug, digest):
                await self.reload(slug)

    @asynccontextmanager
    async def _turn_to_look_up(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_LOOK_UP_SECONDS), self._looking_up:
                yield
        except TimeoutError:
            raise DatabaseAwayError("The database did not answer in time.") from None

    def _knows(self, slug: str, digest: str) -> bool:
        return slug in self._tenants and self._tenants[slug].knows(digest)

    async def _reload_or_remove(self, slug: str) -> None:
        try:
            await self.reload(slug)
        except DatabaseAwayError:
            raise
        except ToolcribError as error:
            # The edit that cannot be read may have revoked a key.
            logger.error("Tenant %s cannot be loaded: %s", slug, error)
            self._remove(slug)

    def _remove(self, slug: str) -> None:
        if tenant := self._tenants.pop(slug, None):
            tenant.removed = True
            self._on_change(tenant)
