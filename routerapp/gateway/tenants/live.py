"""A tenant as this worker serves it, and what each principal sees of it."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from weakref import WeakValueDictionary

from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.options import ViewName
from routerapp.catalog.tools import ServerEntry
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.gateway.tenants.catalogs import Compiled, LiveCatalog
from routerapp.store.snapshots import (
    AccessToken,
    AccountChanges,
    AccountState,
    Person,
    Principal,
    TenantSnapshot,
)
from routerapp.store.specs import account_link
from routerapp.upstream.spec import Account

_LIST_ATTEMPTS = 5
_NEVER_USED = AccountState()
_NOT_CONNECTED = AccountState(ServerStatus.NEEDS_ACCOUNT)


class LiveTenant:
    """Its latest snapshot, its accounts, and the catalogs made from them."""

    def __init__(self, snapshot: TenantSnapshot) -> None:
        self.snapshot = snapshot
        self.removed = False
        self._local_ids: set[str] = set()
        self._entries: dict[str, ServerEntry] = {}
        self._catalogs: dict[str, LiveCatalog] = {}
        # These two hold what is in use, so that whatever is equal is compiled once.
        self._own_entries: WeakValueDictionary[object, ServerEntry] = WeakValueDictionary()
        self._compiled: WeakValueDictionary[object, Compiled] = WeakValueDictionary()
        # Keeps each principal's last one in use, so that it outlasts an edit that changes none of it.
        self._last_compiled: dict[str, Compiled] = {}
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

    async def listed_for(self, principal: Principal) -> LiveCatalog:
        """Its catalog, with the lists made. If they keep changing meanwhile, the latest are made when they are read."""
        for _ in range(_LIST_ATTEMPTS):
            if (compiled := self.catalog_for(principal).compiled).has_lists:
                break
            await compiled.make_lists(self.snapshot.slug)
        return self.catalog_for(principal)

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
        compiled = self._compiled.setdefault(choice, Compiled(entries, options, principal.scope))
        self._last_compiled[principal.id] = compiled
        accounts = self.accounts_behind(principal, self._entries)
        unlisted = frozenset(each.spec.name for each in accounts if not self.is_listed(each))
        is_settled = not unlisted and all(self.status(each) == ServerStatus.OK for each in accounts)
        return LiveCatalog(principal, unlisted, frozenset(unconnected), is_settled, compiled)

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
