"""The gateway's connections to servers, one for each account and revision of the server's settings."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from routerapp.catalog.listing import Listing
from routerapp.core.wire import Json
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.parties import Caller, Observer
from routerapp.upstream.pool.connection import Connection
from routerapp.upstream.pool.processes import Seats
from routerapp.upstream.pool.slot import Shared, Slot
from routerapp.upstream.session.dialer import AuthFor, no_auth
from routerapp.upstream.session.features import LocalClient
from routerapp.upstream.spec import Account, Host

SlotKey = tuple[int, str, str]


class Pool:
    """Belongs to one event loop."""

    def __init__(self, host: Host, observer: Observer, auth_for: AuthFor = no_auth) -> None:
        self._shared = Shared(host, observer, auth_for, Seats(host.max_children))
        self._tenants: defaultdict[str, dict[SlotKey, Slot]] = defaultdict(dict)

    @property
    def open_connections(self) -> int:
        return len(self._shared.connections)

    @property
    def children(self) -> int:
        return len(self._shared.seats)

    def wait_for_starts(self) -> None:
        """For a process that ends with its one call, and so cannot leave a server to start in the background."""
        self._shared.waits_for_starts = True

    def serve_only(self, client: LocalClient) -> None:
        """For a process that has one client, on this machine. Servers get that client's roots."""
        self._shared.local_client = client

    def roots_changed(self) -> None:
        for connection in self._shared.connections:
            connection.session.features.forget_roots()
            connection.session.announce_roots()

    async def request(
        self,
        account: Account,
        method: str,
        params: Json,
        caller: Caller | None,
        *,
        principal_id: str = "",
        input_schema: Json | None = None,
        pinned: Json | None = None,
    ) -> Json:
        """The server's raw result. Raises `RpcError` for its own errors, and `UpstreamError` for any other.

        `pinned` is the accepted definition of the tool to call. Whichever connection takes the call must list it.
        `principal_id` keeps the server's questions from going to another principal on a shared connection.
        """

        async def relay(connection: Connection) -> Json:
            if pinned:
                await connection.confirm(pinned)
            return await connection.session.relay(
                method, params, caller, principal_id, input_schema, account.spec.call_timeout
            )

        return await self._slot(account).use(relay)

    async def connect(self, account: Account) -> None:
        """Lets a caller tell a failure to connect from a failure of its request."""
        await self._slot(account).connected()

    async def listing(self, account: Account) -> Listing:
        slot = self._slot(account)
        open_before = slot.connection

        async def read(connection: Connection) -> Listing:
            try:
                return await connection.refresh() if connection is open_before else connection.listing
            except UpstreamError as error:
                slot.failed(connection, error)
                raise

        return await slot.use(read)

    async def subscribe(self, account: Account, uri: str) -> None:
        slot = self._slot(account)
        await slot.use(lambda connection: slot.subscriptions.add(uri, connection.watch))

    async def unsubscribe(self, account: Account, uri: str) -> None:
        """It starts no server, and never fails."""
        if slot := self._tenants.get(account.spec.tenant, {}).get(_key(account)):
            await slot.subscriptions.remove(uri, slot.connection.watch if slot.connection else None)

    def retain(self, tenant: str, revisions: Mapping[int, str], holders: Collection[str]) -> None:
        """Close the tenant's connections to removed or changed servers and of removed keys, once their calls end."""
        slots = self._tenants.get(tenant, {})
        for server_id, revision, holder in list(slots):
            if revisions.get(server_id) != revision or (holder and holder not in holders):
                slots.pop((server_id, revision, holder)).retire()
        if not slots:
            self._tenants.pop(tenant, None)

    async def close(self) -> None:
        """Fails the calls in flight, and returns when no child is left."""
        self._shared.is_closed = True
        for tenant in list(self._tenants):
            self.retain(tenant, {}, ())
        await self._shared.tasks.cancel()

    def _slot(self, account: Account) -> Slot:
        slots, key = self._tenants[account.spec.tenant], _key(account)
        slot = slots.get(key)
        if slot is None:
            slot = slots[key] = Slot(account, self._shared)
        return slot


def _key(account: Account) -> SlotKey:
    return account.spec.id, account.spec.revision, account.holder
