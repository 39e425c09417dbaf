"""The pool of a worker that has peers. Each request becomes an order, which runs at the worker that holds its account.

An order is sent only to a worker that has just said that it is ready for it, and only once.
"""

import asyncio
import time
from contextlib import closing, suppress
from enum import StrEnum
from functools import partial

from routerapp.catalog.listing import Listing
from routerapp.core import wire
from routerapp.core.tasks import Background
from routerapp.core.wire import Json
from routerapp.gateway.bus import Bus
from routerapp.gateway.forwarding.following import SUBSCRIBED, UPDATED, Follower
from routerapp.gateway.forwarding.holders import AccountKey, Holders, Holding
from routerapp.gateway.forwarding.lines import Line, LineEndedError, Lines
from routerapp.gateway.forwarding.relaying import RemoteCaller, forward
from routerapp.gateway.tenants.directory import Directory
from routerapp.gateway.tenants.listings import Listings
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.upstream.errors import AccountNeededError, UnreachableError, UpstreamError
from routerapp.upstream.parties import Caller
from routerapp.upstream.pool.pool import Pool
from routerapp.upstream.session.dialer import AuthFor
from routerapp.upstream.spec import AccountSpec, Era, Host, Transport

_READY_SECONDS = 2
_RETRY_SECONDS = 0.1
# Longer than it takes the database to give up on a worker of another machine.
_TAKE_OVER_SECONDS = 40
_FLUSH_SECONDS = 2


class _Reply(StrEnum):
    """What a worker says when it is asked to take an order for an account."""

    READY = "ready"
    NOT_HERE = "not here"
    STATELESS = "stateless"
    GONE = "gone"


class ForwardingPool(Pool):
    def __init__(
        self,
        host: Host,
        listings: Listings,
        auth_for: AuthFor,
        directory: Directory,
        bus: Bus,
        writer: StoreThread,
        background: Background,
    ) -> None:
        super().__init__(host, self, auth_for)
        self._listings = listings
        self._directory = directory
        self._bus = bus
        self._background = background
        self._holders = Holders(bus.worker, writer, background, self._connected, self._disconnect)
        self._lines = Lines(bus, background, self._answer)
        self._followers: dict[tuple[AccountKey, str, str], Follower] = {}
        # The revision of each server that a connection has shown to be stateless. A personal server stores no era.
        self._stateless: dict[int, str] = {}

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
        options = {"caller_id": caller_id, "input_schema": input_schema, "pinned": pinned}
        order = {"do": "request", "method": method, "params": params, "options": options}
        return await self._place(account, order, caller)

    async def connect(self, account: AccountSpec) -> None:
        await self._place(account, {"do": "connect"}, None)

    async def listing(self, account: AccountSpec) -> Listing:
        return Listing(**await self._place(account, {"do": "list"}, None))

    async def subscribe(self, account: AccountSpec, uri: str) -> None:
        key = _subscription(account, uri)
        if (follower := self._followers.get(key)) is None:
            follow = partial(self._place, account, {"do": "follow", "uri": uri})
            updated = partial(self._listings.resource_updated, account)
            follower = self._followers[key] = Follower(self._background, follow, updated)
        follower.subscribers += 1
        try:
            await follower.accepted()
        except BaseException:
            await self.unsubscribe(account, uri)
            raise

    async def unsubscribe(self, account: AccountSpec, uri: str) -> None:
        key = _subscription(account, uri)
        self._followers[key].subscribers -= 1
        if not self._followers[key].subscribers:
            await self._followers.pop(key).stop()

    async def hand_over(self, deadline: float) -> None:
        await self._holders.hand_over(deadline)

    async def close(self) -> None:
        await super().close()
        await self._lines.flush(_FLUSH_SECONDS)

    # It is its own observer, and passes everything on.

    def listed(self, account: AccountSpec, listing: Listing, era: Era, transport: Transport) -> None:
        self._stateless[account.spec.id] = account.spec.revision if (era, transport) == ("stateless", "http") else ""
        self._listings.listed(account, listing, era, transport)

    def failed(self, account: AccountSpec, error: UpstreamError) -> None:
        self._listings.failed(account, error)

    def resource_updated(self, account: AccountSpec, uri: str) -> None:
        self._listings.resource_updated(account, uri)
        # Each worker hears once, and tells all its streams.
        told = {self._bus.worker}
        holding = self._holders.held.get(account.key)
        for follower, worker in holding.followers.items() if holding else ():
            if worker not in told:
                told.add(worker)
                follower.notify(UPDATED, {"uri": uri})

    def _is_stateless(self, account: AccountSpec) -> bool:
        return account.spec.is_stateless or self._stateless.get(account.spec.id) == account.spec.revision

    async def _place(self, account: AccountSpec, order: Json, caller: Caller | None) -> Json:
        if account.spec.lacks_account:
            raise AccountNeededError
        deadline, silent = time.monotonic() + _TAKE_OVER_SECONDS, None
        while not isinstance(holder := await self._find(account, silent), Holding):
            if time.monotonic() > deadline or (holder == silent and self._bus.is_away):
                raise UnreachableError("The call was not made, because the worker that holds it cannot be reached.")
            opening = {"server_id": account.spec.id, "principal_id": account.principal_id, "version": _version(account)}
            with closing(self._lines.open(holder, account.spec.tenant, opening)) as line:
                reply = await _reply_on(line)
                if reply == _Reply.READY:
                    return await self._forward(line, account, order, caller)
            if reply == _Reply.GONE:
                raise UnreachableError("It has just been disabled or removed.")
            self._holders.doubt(account)
            silent = None if reply else holder
            if reply == _Reply.STATELESS:
                self._stateless[account.spec.id] = account.spec.revision
            await asyncio.sleep(_RETRY_SECONDS)
        return await self._run(holder, account, order, caller, self._bus.worker)

    async def _find(self, account: AccountSpec, silent: int | None = None) -> Holding | int:
        if self._is_stateless(account):
            return Holding(account)  # every worker has a connection of its own
        try:
            return await self._holders.find(account, silent)
        except DatabaseAwayError:
            raise UnreachableError("The call was not made, because the database is unavailable.") from None

    async def _forward(self, line: Line, account: AccountSpec, order: Json, caller: Caller | None) -> Json:
        try:
            return await forward(line, order, caller)
        except LineEndedError:
            raise UpstreamError(
                "The worker that holds it stopped answering. The call may have run, and was not sent again."
            ) from None
        finally:
            if order["do"] == "list":
                await self._listings.load_reports(account.spec.tenant)

    async def _answer(self, line: Line) -> None:
        with closing(line), suppress(LineEndedError, DatabaseAwayError):
            account = await self._account(line.tenant, **await line.receive())
            if account is None:
                await line.send({"reply": _Reply.GONE})
            elif self._is_stateless(account):
                await line.send({"reply": _Reply.STATELESS})
            elif not self._holders.is_leaving and isinstance(holding := await self._holders.find(account), Holding):
                await self._take_order(line, holding, account)
            else:
                await line.send({"reply": _Reply.NOT_HERE})

    async def _take_order(self, line: Line, holding: Holding, account: AccountSpec) -> None:
        holding.forwarded.add(line.id)
        try:
            await line.send({"reply": _Reply.READY})
            message = await line.receive()
            order, caller = message["order"], RemoteCaller(line, message["caller"] or {})
            if order["do"] == "request":
                order["params"] = wire.sized_like(message, order["params"])
            elif order["do"] == "follow":  # it has no end to wait for
                holding.forwarded.discard(line.id)
            await caller.serve(self._run(holding, account, order, caller if message["caller"] else None, line.peer))
        finally:
            holding.forwarded.discard(line.id)

    async def _account(self, slug: str, server_id: int, principal_id: str, version: str) -> AccountSpec | None:
        """From this worker's copy of the tenant, so that no credential is sent and an edit closes the connection."""
        tenant = self._directory.loaded(slug) or await self._directory.reload(slug)
        account = tenant.account_of(server_id, principal_id) if tenant else None
        if account and _version(account) == version:
            return account
        # One of the two workers is behind. If it is the other, the call has the newer settings, as if it had waited.
        await self._directory.catch_up(slug)
        tenant = self._directory.loaded(slug)
        return tenant.account_of(server_id, principal_id) if tenant else None

    async def _run(
        self, holding: Holding, account: AccountSpec, order: Json, caller: Caller | None, worker: int
    ) -> Json:
        if holding.ended.is_set():
            raise UnreachableError("The call was not made, because another worker has just taken it over.")
        if order["do"] == "follow" and caller:
            return await self._follow(holding, account, order["uri"], caller, worker)
        with holding.in_use():
            if order["do"] == "request":
                return await super().request(account, order["method"], order["params"], caller, **order["options"])
            if order["do"] == "connect":
                await super().connect(account)
                return {}
            try:
                return vars(await super().listing(account))
            finally:
                await self._listings.await_report(account)

    async def _follow(self, holding: Holding, account: AccountSpec, uri: str, caller: Caller, worker: int) -> Json:
        with holding.in_use():
            await super().subscribe(account, uri)
        holding.followers[caller] = worker
        try:
            caller.notify(SUBSCRIBED, {})
            await holding.ended.wait()
            return {}
        finally:
            del holding.followers[caller]
            await super().unsubscribe(account, uri)

    def _connected(self) -> set[AccountKey]:
        return {slot.account.key for slots in self._tenants.values() for slot in slots.values() if slot.is_alive}

    async def _disconnect(self, account: AccountSpec) -> None:
        slots = self._tenants.get(account.spec.tenant, {})
        retired = [slots.pop(key) for key, slot in list(slots.items()) if slot.account.key == account.key]
        for slot in retired:
            slot.retire()
        for slot in retired:
            if not slot.users:
                await slot.ended()


async def _reply_on(line: Line) -> str | None:
    """None if the worker is silent."""
    with suppress(TimeoutError, LineEndedError):
        async with asyncio.timeout(_READY_SECONDS):
            return str((await line.receive())["reply"])
    return None


def _version(account: AccountSpec) -> str:
    return account.spec.revision + account.spec.generation


def _subscription(account: AccountSpec, uri: str) -> tuple[AccountKey, str, str]:
    return account.key, _version(account), uri
