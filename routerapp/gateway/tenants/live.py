"""A tenant as this worker serves it, and what each principal sees of it."""

import time
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from routerapp.catalog.decision import Scope, decide
from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.options import ViewName
from routerapp.catalog.tools import ServerEntry
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.core.tasks import off_loop
from routerapp.core.wire import is_small
from routerapp.gateway.tenants.catalogs import Compiled, LiveCatalog
from routerapp.gateway.tenants.principals import Principals
from routerapp.store.roster import NEVER_USED, Revisions, Roster
from routerapp.store.snapshots import AccountState, Person, Principal, TenantSnapshot
from routerapp.store.specs import account_link
from routerapp.upstream.spec import AccountSpec

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
# The ids of the principals for which a change matters, or None for all of them.
Affected = set[str] | None

_TRUST_SECONDS = 2
_LIST_ATTEMPTS = 5
_NOT_CONNECTED = AccountState(ServerStatus.NEEDS_ACCOUNT)


class _CatalogKey(NamedTuple):
    # Equal entries are one object, so their ids stand for them.
    entry_ids: tuple[int, ...]
    view: ViewName
    scope: Scope


class LiveTenant:
    """Its latest snapshot, its roster, and the catalogs made from them."""

    def __init__(self, snapshot: TenantSnapshot, roster: Roster) -> None:
        self.snapshot = snapshot
        self.removed = False
        self._confirmed_at = 0.0
        self._local_ids: set[str] = set()
        self._entries: dict[str, ServerEntry] = {}
        self._catalogs: dict[str, LiveCatalog] = {}
        # These two hold what is in use, so that whatever is equal is compiled once.
        self._own_entries: WeakValueDictionary[object, ServerEntry] = WeakValueDictionary()
        self._compiled: WeakValueDictionary[_CatalogKey, Compiled] = WeakValueDictionary()
        # Keeps each principal's last one in use, so that it outlasts an edit that changes none of it.
        self._last_compiled: dict[str, Compiled] = {}
        self._states: dict[tuple[int, str], AccountState] = {}
        self._personal: dict[tuple[int, str], AccountSpec] = {}
        self.principals = Principals()
        self.update(snapshot, roster)

    @property
    def is_stale(self) -> bool:
        """Whether polls have been failing or late, so that a key may have been revoked without our knowing."""
        return self.was_stale_at(time.monotonic())

    def was_stale_at(self, moment: float) -> bool:
        return moment - self._confirmed_at > _TRUST_SECONDS

    def confirm(self, asked_at: float) -> None:
        """Notes that it has every change which was made before the database was asked."""
        self._confirmed_at = max(self._confirmed_at, asked_at)

    def update(self, snapshot: TenantSnapshot | None, roster: Roster) -> Affected:
        if snapshot:
            self._update_settings(snapshot)
        affected = self._update_roster(roster)
        self.revisions = Revisions(self.snapshot.revision, roster.revision)
        return None if snapshot or roster.is_whole else affected

    def _update_settings(self, snapshot: TenantSnapshot) -> None:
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
        if removed := set(self.snapshot.server_ids.values()) - set(snapshot.server_ids.values()):
            self._states = {key: state for key, state in self._states.items() if key[0] not in removed}
        self.snapshot, self._entries = snapshot, entries
        self.shared_accounts = {name: AccountSpec(spec) for name, spec in snapshot.specs.items()}
        self._personal.clear()
        self._catalogs.clear()

    def _update_roster(self, roster: Roster) -> set[str]:
        if roster.is_whole:
            self.principals, self._states, self._personal, self._catalogs = Principals(), {}, {}, {}
        replaced = self.principals.update(roster)
        for id_ in list(self._last_compiled) if roster.is_whole else replaced:
            self._catalogs.pop(id_, None)
            if not self.has_principal(id_):
                self._last_compiled.pop(id_, None)
        self._states.update(roster.accounts)
        for key in roster.accounts:
            self._personal.pop(key, None)
        if not (roster.accounts or roster.people):
            return replaced
        return replaced | self._drop_catalogs({principal_id for _, principal_id in roster.accounts}, roster.people)

    def _drop_catalogs(self, principal_ids: Container[str], user_ids: Container[int]) -> set[str]:
        dropped = set()
        for id_, catalog in list(self._catalogs.items()):
            principal = catalog.principal
            if id_ in principal_ids or principal.caller_id in principal_ids or principal.answerable_id in user_ids:
                del self._catalogs[id_]
                dropped.add(id_)
        return dropped

    def has_principal(self, principal_id: str) -> bool:
        """Whether it is a principal or a person who may have connections of their own."""
        return principal_id in self._local_ids or self.principals.has(principal_id)

    async def work(self, job: Callable[[*Arguments], T], *arguments: *Arguments, on: object = None) -> T:
        """Runs long work off the loop, in turn with the tenant's other jobs. Work `on` a small value runs at once."""
        if on is not None and is_small(on):
            return job(*arguments)
        return await off_loop(self.snapshot.slug, job, *arguments)

    def local_principal(self, name: str, view: ViewName | None = None, person: Person | None = None) -> Principal:
        """For a caller whose rights were checked elsewhere: a command, or an admin who is logged in."""
        principal = Principal(f"local:{person.principal_id if person else name}", name, view=view, person=person)
        self._local_ids.add(principal.id)
        return principal

    def current(self, principal: Principal) -> Principal | None:
        return None if self.removed else self.principals.current(principal)

    def catalog_for(self, principal: Principal) -> LiveCatalog:
        principal = self.principals.by_id.get(principal.id, principal)
        catalog = self._catalogs.get(principal.id)
        if catalog is None or catalog.principal is not principal:
            catalog = self._catalogs[principal.id] = self._build_catalog(principal)
        return catalog

    async def listed_for(self, principal: Principal) -> LiveCatalog:
        """Its catalog, with the lists made. If they keep changing meanwhile, the latest are made when they are read."""
        for _ in range(_LIST_ATTEMPTS):
            if (compiled := self.catalog_for(principal).compiled).has_lists:
                break
            await compiled.make_lists(self.snapshot.slug)
        return self.catalog_for(principal)

    def account(self, principal: Principal, server: str) -> AccountSpec | None:
        """As whom the principal calls the server. None if it is disabled, removed or not among the principal's."""
        return self.catalog_for(principal).accounts.get(server)

    def account_of(self, server_id: int, principal_id: str) -> AccountSpec | None:
        """For a call that another worker has let in. None if the server is disabled or removed."""
        shared = next((each for each in self.shared_accounts.values() if each.spec.id == server_id), None)
        if shared is None:
            return None
        if principal_id.startswith("local:"):
            self._local_ids.add(principal_id)
        if shared.spec.is_personal and principal_id:
            return self._personal_account(shared, principal_id)
        return AccountSpec(shared.spec, principal_id)

    def is_current(self, account: AccountSpec) -> bool:
        """False once a person has connected this account again, or disconnected it."""
        owner = self._state(account).owner
        return account.spec.owner is None or (owner is not None and owner.generation == account.spec.generation)

    def account_link(self, principal: Principal, server: str) -> str:
        """Empty for a principal that is not a person, and so can have no account."""
        return account_link(self.snapshot.slug, server) if principal.person else ""

    def accounts_behind(self, principal: Principal, servers: Iterable[str]) -> list[AccountSpec]:
        """The accounts whose listings decide what the principal sees of these servers."""
        accounts = self.catalog_for(principal).accounts
        return self._behind([accounts[server] for server in servers if server in accounts])

    def is_listed(self, account: AccountSpec) -> bool:
        """Whether it has a listing for the server's present settings."""
        if account.principal_id:
            return self._state(account).listed_revision == account.spec.revision
        return account.spec.detected_era is not None

    def status(self, account: AccountSpec) -> ServerStatus:
        return (self._state(account) if account.principal_id else self._entries[account.spec.name]).status

    def resource(self, principal: Principal, exposed_uri: str) -> tuple[AccountSpec, str]:
        route = self.catalog_for(principal).namespace.resource(exposed_uri)
        if route and (account := self.account(principal, route[0])):
            return account, route[1]
        raise RpcError(INVALID_PARAMS, "Resource not found", {"uri": exposed_uri})

    def prompt(self, principal: Principal, exposed_name: str) -> tuple[AccountSpec, str]:
        route = self.catalog_for(principal).namespace.prompt(exposed_name)
        if route and (account := self.account(principal, route[0])):
            return account, route[1]
        raise RpcError(INVALID_PARAMS, f"Unknown prompt: {exposed_name[:100]!r}")

    def _state(self, account: AccountSpec) -> AccountState:
        return self._states.get(account.key, NEVER_USED)

    def _account(self, principal: Principal, shared: AccountSpec) -> AccountSpec:
        if shared.spec.is_personal:
            return self._personal_account(shared, principal.person.principal_id) if principal.person else shared
        principal_id = shared.spec.principal_id_for(
            principal.id, principal.person.principal_id if principal.person else ""
        )
        return AccountSpec(shared.spec, principal_id) if principal_id else shared

    def _behind(self, own: list[AccountSpec]) -> list[AccountSpec]:
        # Until an admin accepts more, what is accepted of a pinned server is what it listed for the tenant.
        pinned = (each.spec.name for each in own if each.principal_id and self._entries[each.spec.name].pinned)
        return [each for each in own + [self.shared_accounts[name] for name in pinned] if not each.spec.lacks_account]

    def _personal_account(self, shared: AccountSpec, principal_id: str) -> AccountSpec:
        """Until the person connects it, its spec has no owner, and nothing can be sent with it."""
        key = shared.spec.id, principal_id
        if (account := self._personal.get(key)) is None:
            owner = self._states.get(key, NEVER_USED).owner
            spec = shared.spec.owned_by(owner) if owner else shared.spec
            account = self._personal[key] = AccountSpec(spec, principal_id)
        return account

    def _build_catalog(self, principal: Principal) -> LiveCatalog:
        who = self.principals.who(principal)
        scope = principal.scope.under(self.snapshot.rules, who)
        usable = [name for name, entry in self._entries.items() if not decide(scope, entry).is_hidden]
        accounts = {name: self._account(principal, self.shared_accounts[name]) for name in usable}
        entries = tuple(
            self._entry(accounts[name]) if name in accounts else each for name, each in self._entries.items()
        )
        options = replace(self.snapshot.options, view=principal.view or self.snapshot.options.view)
        key = _CatalogKey(tuple(map(id, entries)), options.view, scope)
        compiled = self._compiled.setdefault(key, Compiled(entries, options, scope))
        self._last_compiled[principal.id] = compiled
        behind = self._behind(list(accounts.values()))
        unlisted = frozenset(each.spec.name for each in behind if not self.is_listed(each))
        unconnected = (each.name for each in entries if each.account_link and each.status == ServerStatus.NEEDS_ACCOUNT)
        return LiveCatalog(
            principal=principal,
            who=who,
            accounts=accounts,
            unlisted=unlisted,
            unconnected=frozenset(unconnected),
            is_settled=not unlisted and all(self.status(each) == ServerStatus.OK for each in behind),
            compiled=compiled,
        )

    def _entry(self, account: AccountSpec) -> ServerEntry:
        name = account.spec.name
        shared = self._entries[name]
        is_personal = account.spec.is_personal
        if not (account.principal_id or is_personal):
            return shared
        state = _NOT_CONNECTED if account.spec.lacks_account else self._state(account)
        link = account_link(self.snapshot.slug, name) if is_personal and account.principal_id else ""
        choice = (name, state.digest, state.status, state.reason, is_personal, link)
        if (entry := self._own_entries.get(choice)) is None:
            own = replace(state.entry(shared, self.snapshot.accepted.get(name)), account_link=link)
            if is_personal and not state.digest:  # the sample stands in until the account has a listing
                own = replace(own, listing=shared.listing, withheld=shared.withheld)
            entry = self._own_entries[choice] = shared if own == shared else own
        return entry
