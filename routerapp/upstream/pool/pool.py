"""The gateway's connections to servers, one for each account and revision of the server's settings."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from routerapp.catalog.listing import Listing
from routerapp.core.errors import RpcError
from routerapp.core.protocol import HEADER_MISMATCH, UNSUPPORTED_VERSION
from routerapp.core.wire import Json
from routerapp.upstream.errors import (
    AccountNeededError,
    NeverRanError,
    RejectedError,
    SessionLostError,
    SignInNeededError,
    UnreachableError,
    UpstreamError,
)
from routerapp.upstream.parties import Caller, Observer
from routerapp.upstream.pool.connection import Connection
from routerapp.upstream.pool.processes import ProcessLimit
from routerapp.upstream.pool.slot import Shared, Slot
from routerapp.upstream.session.dialer import AuthFor, no_auth
from routerapp.upstream.session.features import LocalClient
from routerapp.upstream.spec import AccountSpec, Host

T = TypeVar("T")
SlotKey = tuple[int, str, str, str]


class Pool:
    """Belongs to one event loop."""

    def __init__(self, host: Host, observer: Observer, auth_for: AuthFor = no_auth) -> None:
        self._shared = Shared(host, observer, auth_for, ProcessLimit(host.max_children))
        self._tenants: defaultdict[str, dict[SlotKey, Slot]] = defaultdict(dict)
        self._watcher: asyncio.Task[None] | None = None

    @property
    def open_connections(self) -> int:
        return len(self._shared.connections)

    @property
    def children(self) -> int:
        return len(self._shared.processes)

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
        account: AccountSpec,
        method: str,
        params: Json,
        caller: Caller | None,
        *,
        caller_id: str = "",
        input_schema: Json | None = None,
        pinned: Json | None = None,
    ) -> Json:
        """The server's result. Raises `RpcError` for its own errors, and `UpstreamError` for any other.

        `pinned` is the accepted definition of the tool to call. Whichever connection takes the call must list it.
        `caller_id` keeps the server's questions from going to another caller on a shared connection.
        """

        async def relay(connection: Connection) -> Json:
            if pinned:
                await connection.confirm(pinned)
            result = await connection.session.relay(
                method, params, caller, caller_id, input_schema, account.spec.call_timeout
            )
            if account.spec.transport == "stdio":
                connection.open_tasks.note(method, params, result)
            return result

        return await _use(self._slot(account), relay)

    async def connect(self, account: AccountSpec) -> None:
        """Lets a caller tell a failure to connect from a failure of its request."""
        slot = self._slot(account)
        if slot.connection is None:
            await _use(slot, lambda _: asyncio.sleep(0))

    async def listing(self, account: AccountSpec) -> Listing:
        slot = self._slot(account)
        open_before = slot.connection

        async def read(connection: Connection) -> Listing:
            try:
                return await connection.refresh() if connection is open_before else connection.listing
            except UpstreamError as error:
                slot.failed(connection, error)
                raise

        return await _use(slot, read)

    async def subscribe(self, account: AccountSpec, uri: str) -> None:
        slot = self._slot(account)
        await _use(slot, lambda connection: slot.subscriptions.add(uri, connection.watch))

    async def unsubscribe(self, account: AccountSpec, uri: str) -> None:
        """It starts no server, and never fails."""
        if slot := self._tenants.get(account.spec.tenant, {}).get(_key(account)):
            await slot.subscriptions.remove(uri, slot.connection.watch if slot.connection else None)

    def retain(
        self,
        tenant: str,
        revisions: Mapping[int, str],
        has_principal: Callable[[str], bool] = lambda _: False,
        is_current: Callable[[AccountSpec], bool] = lambda _: True,
    ) -> None:
        """Close the tenant's connections to removed or changed servers and of removed keys, once their calls end.

        `is_current` is false for a person's account that has been connected again, or disconnected.
        """
        slots = self._tenants.get(tenant, {})
        for key, slot in list(slots.items()):
            server_id, revision, principal_id, _ = key
            is_wanted = not principal_id or (has_principal(principal_id) and is_current(slot.account))
            if revisions.get(server_id) != revision or not is_wanted:
                slots.pop(key).retire()
        if not slots:
            self._tenants.pop(tenant, None)

    async def close(self) -> None:
        """Fails the calls in flight, and returns when no child is left."""
        self._shared.is_closed = True
        for tenant in list(self._tenants):
            self.retain(tenant, {})
        await self._shared.tasks.cancel()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(self._shared.host.watch_seconds)
            self._check_servers()

    def _check_servers(self) -> None:
        """List each connected server again, on the connection that was last used, without keeping that one open."""
        for slots in self._tenants.values():
            connected = sorted((slot for slot in slots.values() if slot.connection), key=lambda slot: slot.last_used)
            for slot in {slot.spec.id: slot for slot in connected}.values():
                # A busy server may not answer until its call ends. A REST API's listing says nothing of the API.
                if slot.connection and not slot.users and slot.spec.transport != "openapi":
                    slot.connection.lists_changed()

    def _slot(self, account: AccountSpec) -> Slot:
        slots, key = self._tenants[account.spec.tenant], _key(account)
        slot = slots.get(key)
        if slot is None:
            if account.spec.lacks_account:
                raise AccountNeededError
            slot = slots[key] = Slot(account, self._shared)
            if self._watcher is None and self._shared.host.watch_seconds and not self._shared.is_closed:
                self._watcher = self._shared.tasks.start(self._watch())
        return slot


async def _use(slot: Slot, work: Callable[[Connection], Awaitable[T]]) -> T:
    """Connects if need be. Work that certainly never reached the server is tried once more."""
    slot.notice_changed_files()
    slot.users += 1
    try:
        try:
            return await _run(slot, slot.connection or await slot.connect(), work)
        except NeverRanError:
            return await _run(slot, slot.connection or await slot.connect(), work)
    finally:
        slot.users -= 1
        slot.last_used = time.monotonic()
        if slot.is_retired:
            slot.retire()


async def _run(slot: Slot, connection: Connection, work: Callable[[Connection], Awaitable[T]]) -> T:
    """One failed call does not mark the server down. If it rejects a call, list its tools to find out."""
    connection.calls += 1
    try:
        result = await work(connection)
    except (NeverRanError, SessionLostError, SignInNeededError, UnreachableError) as error:
        slot.failed(connection, error)
        raise
    except RejectedError as error:
        if error.suggests_another_protocol:
            connection.lists_changed()
        raise
    except RpcError as error:
        if error.code in (HEADER_MISMATCH, UNSUPPORTED_VERSION):
            connection.lists_changed()
        raise
    finally:
        connection.calls -= 1
        if not connection.calls and connection.on_drained:
            connection.on_drained()
    if slot.has_failed:
        slot.succeeded(connection)
    return result


def _key(account: AccountSpec) -> SlotKey:
    return account.spec.id, account.spec.revision, account.principal_id, account.spec.generation
