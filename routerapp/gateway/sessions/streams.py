"""Standing streams (a session's GET, or `subscriptions/listen`), and the changes that reach them."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from routerapp.core import wire
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.limits import MAX_SUBSCRIPTIONS, TOO_MANY_SUBSCRIPTIONS
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.core.tasks import Background
from routerapp.core.wire import Json
from routerapp.gateway.bus import Bus
from routerapp.gateway.sessions.sessions import Client, Exchange, Outlet
from routerapp.gateway.tenants.directory import Directory, LiveTenant
from routerapp.gateway.tenants.listings import Listings
from routerapp.store import subscriptions
from routerapp.store.snapshots import Principal
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.upstream.pool.pool import Pool
from routerapp.upstream.spec import Account

LISTS = ("tools", "prompts", "resources")


class Stream:
    def __init__(
        self,
        pool: Pool,
        tenant: LiveTenant,
        principal: Principal,
        notify: Callable[[str, Json], object],
        lists: Collection[str] = LISTS,
        session: str = "",
    ) -> None:
        self.tenant = tenant
        self.principal = principal
        self.session = session
        self.closed = asyncio.Event()
        self.notify = notify
        self._pool = pool
        self._seen = {name: self._list(name) for name in lists}
        self._followed: dict[str, tuple[Account, str] | None] = {}

    def catch_up(self) -> None:
        """Tell the client which of its lists differ from when it last heard, or close if its principal is invalid."""
        if (principal := self.tenant.current(self.principal)) is None:
            self.closed.set()
            return
        self.principal = principal
        for name, seen in self._seen.items():
            self._seen[name] = self._list(name)
            if self._seen[name] != seen:
                self.notify(f"notifications/{name}/list_changed", {})

    def resource_updated(self, account: Account, uri: str) -> None:
        routes = filter(None, self._followed.values())
        followed = (
            parent for each, parent in routes if (each.spec.id, each.holder) == (account.spec.id, account.holder)
        )
        if any(_is_within(uri, parent) for parent in followed):
            exposed = self.tenant.catalog_for(self.principal).namespace.expose_uri(account.spec.name, uri)
            self.notify("notifications/resources/updated", {"uri": exposed})

    async def follow(self, exposed_uri: str) -> None:
        if self._followed.get(exposed_uri):
            return
        if exposed_uri not in self._followed and len(self._followed) >= MAX_SUBSCRIPTIONS:
            raise RpcError(INVALID_PARAMS, TOO_MANY_SUBSCRIPTIONS)
        account, uri = self.tenant.resource(self.principal, exposed_uri)
        await self._pool.subscribe(account, uri)
        if self._followed.get(exposed_uri) or self.closed.is_set():
            await self._release((account, uri))
        else:
            self._followed[exposed_uri] = (account, uri)

    async def follow_when_possible(self, exposed_uri: str) -> None:
        """For a subscription that was accepted earlier. If its server is away, `refollow` tries again."""
        self._followed.setdefault(exposed_uri, None)
        with suppress(ToolcribError):
            await self.follow(exposed_uri)

    async def unfollow(self, exposed_uri: str) -> None:
        if route := self._followed.pop(exposed_uri, None):
            await self._release(route)

    async def refollow(self) -> None:
        """A subscription ends when its server is edited or is no longer the principal's, or its account changes."""
        for exposed_uri, route in list(self._followed.items()):
            current = route and self.tenant.account(self.principal, route[0].spec.name)
            if not (route and current and _is_same_connection(current, route[0])):
                await self.unfollow(exposed_uri)
                await self.follow_when_possible(exposed_uri)

    async def unfollow_all(self) -> None:
        for exposed_uri in list(self._followed):
            await self.unfollow(exposed_uri)

    async def _release(self, route: tuple[Account, str]) -> None:
        with suppress(ToolcribError):
            await self._pool.unsubscribe(*route)

    def _list(self, name: str) -> object:
        catalog = self.tenant.catalog_for(self.principal)
        if name == "tools":
            return catalog.view.tools
        if name == "prompts":
            return catalog.namespace.prompts
        return catalog.namespace.resources, catalog.namespace.resource_templates


def _is_same_connection(one: Account, other: Account) -> bool:
    return (one.spec.revision, one.spec.generation) == (other.spec.revision, other.spec.generation)


def _is_within(uri: str, parent: str) -> bool:
    """An update may name a part of the resource that was subscribed to."""
    return uri == parent or uri.startswith((parent.removesuffix("/") + "/", parent + "?", parent + "#"))


class Streams:
    def __init__(
        self,
        pool: Pool,
        directory: Directory,
        listings: Listings,
        bus: Bus,
        writer: StoreThread,
        background: Background,
    ) -> None:
        self._directory = directory
        self._pool = pool
        self._listings = listings
        self._bus = bus
        self._writer = writer
        self._background = background
        self._stopping = False
        self._open: set[Stream] = set()
        self._by_session: dict[str, Stream] = {}
        bus.on("follow", self._follow_changed)

    def __len__(self) -> int:
        return len(self._open)

    @contextmanager
    def holding(self, stream: Stream) -> Iterator[Stream]:
        self._open.add(stream)
        if stream.session:
            # A message goes to one of a session's streams only, and the newest is the likeliest to be read.
            self.close_session(stream.session)
            self._by_session[stream.session] = stream
        if self._stopping:
            stream.closed.set()
        try:
            yield stream
        finally:
            stream.closed.set()
            self._open.discard(stream)
            if self._by_session.get(stream.session) is stream:
                del self._by_session[stream.session]
            self._background.start(stream.unfollow_all())

    async def serve_session(self, tenant: LiveTenant, principal: Principal, client: Client, outlet: Outlet) -> None:
        """Returns when the gateway closes the stream. Cancel it when the client goes."""
        with self.holding(Stream(self._pool, tenant, principal, _notifier(outlet), session=client.session)) as stream:
            self._background.start(self._resume_subscriptions(stream))
            await stream.closed.wait()

    async def set_following(self, exchange: Exchange, uri: str, following: bool) -> None:
        session, principal = exchange.client.session, exchange.principal
        if following and (stream := self._by_session.get(session)):
            await stream.follow(uri)
        elif following:
            await self._try_following(exchange, uri)
        if not principal.is_local and following:
            await self._writer.run(subscriptions.add, principal, session, uri)
        elif not principal.is_local:
            await self._writer.run(subscriptions.remove, session, uri)
        await self._bus.publish("follow", session=session, uri=uri, following=following)

    def tenant_changed(self, tenant: LiveTenant) -> None:
        for stream in self._open:
            if stream.tenant is tenant:
                stream.catch_up()
                self._background.start(stream.refollow())

    def resource_updated(self, account: Account, uri: str) -> None:
        for stream in self._open:
            stream.resource_updated(account, uri)

    def check(self) -> None:
        """Finds the changes that come with no edit: a principal expires, or a server comes up."""
        for stream in self._open:
            if stream.tenant.current(stream.principal) is None:
                stream.closed.set()
            self._listings.keep_current(stream.tenant, stream.principal)

    async def close_unrefreshed(self) -> None:
        """Ends the streams of apps whose token has expired, unless it was refreshed, perhaps through another worker."""
        waiting = [stream for stream in self._open if stream.tenant.awaits_refresh(stream.principal)]
        apps: dict[str, set[int]] = {}
        for stream in waiting:
            apps.setdefault(stream.tenant.snapshot.slug, set()).add(stream.principal.app_pk or 0)
        try:
            for slug, app_pks in apps.items():
                await self._directory.load_apps(slug, app_pks)
        finally:
            for stream in waiting:
                if stream.tenant.awaits_refresh(stream.principal):
                    stream.closed.set()

    def close_session(self, session: str) -> None:
        if stream := self._by_session.get(session):
            stream.closed.set()

    def close_all(self) -> None:
        """Streams that open later are closed at once."""
        self._stopping = True
        for stream in self._open:
            stream.closed.set()

    async def _try_following(self, exchange: Exchange, uri: str) -> None:
        """The session's stream is on another worker or not open yet, but a refusal belongs in this answer."""
        route = exchange.tenant.resource(exchange.principal, uri)
        await self._pool.subscribe(*route)
        await self._pool.unsubscribe(*route)

    async def _resume_subscriptions(self, stream: Stream) -> None:
        with suppress(DatabaseAwayError):
            for uri in await self._writer.run(subscriptions.resume, stream.session):
                await stream.follow_when_possible(uri)

    def _follow_changed(self, session: str, uri: str, following: bool) -> None:
        if stream := self._by_session.get(session):
            self._background.start(stream.follow_when_possible(uri) if following else stream.unfollow(uri))


def _notifier(outlet: Outlet) -> Callable[[str, Json], object]:
    return lambda method, params: outlet(wire.notification(method, params))
