"""Standing streams (a session's GET, or `subscriptions/listen`), and the changes that reach them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from routerapp.catalog.rules import Effect
from routerapp.core import wire
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.limits import MAX_STREAMS, MAX_SUBSCRIPTIONS, TOO_MANY_SUBSCRIPTIONS
from routerapp.core.protocol import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST
from routerapp.core.tasks import Background
from routerapp.core.wire import Json
from routerapp.gateway import process
from routerapp.gateway.bus import Bus
from routerapp.gateway.sessions.sessions import Client, Exchange, Outlet
from routerapp.gateway.tenants.directory import Directory
from routerapp.gateway.tenants.listings import Listings
from routerapp.gateway.tenants.live import Affected, LiveTenant
from routerapp.store import subscriptions
from routerapp.store.snapshots import Principal
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.upstream.pool.pool import Pool
from routerapp.upstream.spec import AccountSpec

LISTS = ("tools", "prompts", "resources")


class NoRoomForStreamError(RpcError):
    def __init__(self, reason: str, is_own_limit: bool) -> None:
        super().__init__(INVALID_REQUEST if is_own_limit else INTERNAL_ERROR, reason)
        self.is_own_limit = is_own_limit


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
        self._lists = lists
        self._seen = tenant.catalog_for(principal).compiled
        self._followed: dict[str, tuple[AccountSpec, str] | None] = {}

    def check_principal(self) -> None:
        if (principal := self.tenant.current(self.principal)) is None:
            self.closed.set()
        else:
            self.principal = principal

    async def catch_up(self) -> None:
        """Tell the client which of its lists differ from when it last heard."""
        seen, self._seen = self._seen, self.tenant.catalog_for(self.principal).compiled
        if seen is not self._seen:
            old, new = [await each.make_lists(self.tenant.snapshot.slug) for each in (seen, self._seen)]
            for name in self._lists:
                if old[name] != new[name]:
                    self.notify(f"notifications/{name}/list_changed", {})

    @property
    def follows_resources(self) -> bool:
        return bool(self._followed)

    def follows(self, exposed_uri: str) -> bool:
        return bool(self._followed.get(exposed_uri))

    def resource_updated(self, account: AccountSpec, uri: str) -> None:
        followed = (parent for each, parent in filter(None, self._followed.values()) if each.key == account.key)
        if not (parents := [parent for parent in followed if _is_within(uri, parent)]):
            return
        live = self.tenant.catalog_for(self.principal)
        # What the server adds to the URI is its own text, which a client under a rule that redacts may not see.
        is_redacted = Effect.REDACT in live.compiled.catalog.scope.effects
        for named in parents if is_redacted else [uri]:
            self.notify("notifications/resources/updated", {"uri": live.namespace.expose_uri(account.spec.name, named)})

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

    async def _release(self, route: tuple[AccountSpec, str]) -> None:
        with suppress(ToolcribError):
            await self._pool.unsubscribe(*route)


def _is_same_connection(one: AccountSpec, other: AccountSpec) -> bool:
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
        # By the tenant's slug, and then by the principal's id.
        self._of_tenant: defaultdict[str, defaultdict[str, set[Stream]]] = defaultdict(lambda: defaultdict(set))
        # The tenants whose streams are catching up, each with the streams that have yet to.
        self._catching_up: dict[str, set[Stream]] = {}
        self._by_session: dict[str, Stream] = {}
        bus.on("follow", self._follow_changed)

    def __len__(self) -> int:
        return len(self._open)

    def check_room(self, tenant: LiveTenant, principal: Principal, session: str = "") -> None:
        """Raises `NoRoomForStreamError`. A session's new stream takes the place of its old one."""
        if session in self._by_session:
            return
        if len(self._of_tenant[tenant.snapshot.slug].get(principal.id, ())) >= MAX_STREAMS:
            reason = f"This {principal.kind} has reached the limit of {MAX_STREAMS} standing streams. Close one first."
            raise NoRoomForStreamError(reason, is_own_limit=True)
        if limit := process.nearly_reached_file_limit():
            reason = f"The gateway is near its limit of {limit:,} open files, so it opens no more standing streams."
            raise NoRoomForStreamError(reason, is_own_limit=False)

    @contextmanager
    def holding(self, stream: Stream) -> Iterator[Stream]:
        """Call `check_room` just before."""
        of_tenant = self._of_tenant[stream.tenant.snapshot.slug]
        of_tenant[stream.principal.id].add(stream)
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
            of_tenant[stream.principal.id].discard(stream)
            if not of_tenant[stream.principal.id]:
                del of_tenant[stream.principal.id]
            if self._by_session.get(stream.session) is stream:
                del self._by_session[stream.session]
            self._background.start(stream.unfollow_all())

    @contextmanager
    def of_session(self, tenant: LiveTenant, principal: Principal, client: Client, outlet: Outlet) -> Iterator[Stream]:
        self.check_room(tenant, principal, client.session)
        with self.holding(Stream(self._pool, tenant, principal, _notifier(outlet), session=client.session)) as stream:
            self._background.start(self._resume_subscriptions(stream))
            yield stream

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

    def tenant_changed(self, tenant: LiveTenant, affected: Affected) -> None:
        slug = tenant.snapshot.slug
        for stream in (streams := self._streams_of(slug, affected)):
            stream.check_principal()
        if slug in self._catching_up:
            self._catching_up[slug].update(streams)
        elif streams:
            self._catching_up[slug] = set(streams)
            self._background.start(self._catch_up(slug))

    def resource_updated(self, account: AccountSpec, uri: str) -> None:
        for stream in self._streams_of(account.spec.tenant):
            stream.resource_updated(account, uri)

    async def check(self) -> None:
        """Finds the changes that come with no edit: a principal expires, or a server comes up."""
        for stream in self._open:
            stream.check_principal()
        callers = {(stream.tenant, stream.principal.id): stream.principal for stream in self._open}
        for (tenant, _), principal in callers.items():
            self._listings.keep_current(tenant, principal)
            await asyncio.sleep(0)

    async def close_unrefreshed(self) -> None:
        """Ends the streams of apps whose token has expired, unless it was refreshed, perhaps through another worker."""
        waiting = [stream for stream in self._open if stream.tenant.principals.awaits_refresh(stream.principal)]
        apps: dict[str, set[int]] = {}
        for stream in waiting:
            apps.setdefault(stream.tenant.snapshot.slug, set()).add(stream.principal.app_pk or 0)
        try:
            for slug, app_pks in apps.items():
                await self._directory.load(slug, app_pks)
        finally:
            for stream in waiting:
                if stream.tenant.principals.awaits_refresh(stream.principal):
                    stream.closed.set()

    def close_session(self, session: str) -> None:
        if stream := self._by_session.get(session):
            stream.closed.set()

    def close_all(self) -> None:
        """Streams that open later are closed at once."""
        self._stopping = True
        for stream in self._open:
            stream.closed.set()

    def _streams_of(self, slug: str, principal_ids: Affected = None) -> list[Stream]:
        of_tenant = self._of_tenant[slug]
        ids = of_tenant if principal_ids is None else principal_ids
        return [stream for id_ in ids for stream in of_tenant.get(id_, ())]

    async def _catch_up(self, slug: str) -> None:
        try:
            while streams := self._catching_up[slug]:
                self._catching_up[slug] = set()
                for stream in streams:
                    if not stream.closed.is_set():
                        await stream.catch_up()
                    if stream.follows_resources:
                        self._background.start(stream.refollow())
                    await asyncio.sleep(0)
        finally:
            del self._catching_up[slug]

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
