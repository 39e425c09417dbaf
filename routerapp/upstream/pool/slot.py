"""One account's place in the pool. It outlives connections: it starts, replaces and stops them."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from routerapp.catalog.listing import Listing
from routerapp.core.errors import ToolcribError
from routerapp.core.tasks import Tasks, is_set_within
from routerapp.upstream.errors import (
    NeverRanError,
    NoRoomError,
    RejectedError,
    ScopeNeededError,
    SessionLostError,
    SignInNeededError,
    StillStartingError,
    UpstreamError,
    UpstreamTimeoutError,
)
from routerapp.upstream.parties import Observer
from routerapp.upstream.pool.backoff import Backoff
from routerapp.upstream.pool.connection import Connection
from routerapp.upstream.pool.processes import ProcessLimit, Starts
from routerapp.upstream.pool.subscriptions import Subscriptions
from routerapp.upstream.secret_files import content_of
from routerapp.upstream.session.dialer import AuthFor, Dialer
from routerapp.upstream.session.features import LocalClient
from routerapp.upstream.spec import AccountSpec, Host
from routerapp.upstream.variables import files_read_by

logger = logging.getLogger(__name__)
Attempt = asyncio.Future[Connection | UpstreamError]

_STABLE_SECONDS = 30
_UNATTENDED_RETRY_SECONDS = 5
# For each personal server. Past this, a new connection closes the one that has been idle longest.
MAX_PERSONAL_CONNECTIONS = 250


@dataclass
class Shared:
    """What all the slots of a pool have in common."""

    host: Host
    observer: Observer
    auth_for: AuthFor
    processes: ProcessLimit
    starts: Starts = field(default_factory=Starts)
    tasks: Tasks = field(default_factory=Tasks)
    connections: set[Connection] = field(default_factory=set)
    # The slots of people's accounts that have a connection, by the server's id.
    personal: defaultdict[int, set["Slot"]] = field(default_factory=lambda: defaultdict(set))
    local_client: LocalClient | None = None
    waits_for_starts: bool = False
    is_closed: bool = False


class Slot:
    def __init__(self, account: AccountSpec, shared: Shared) -> None:
        self.account = account
        self.spec = spec = account.spec
        self.connection: Connection | None = None
        self.subscriptions = Subscriptions(spec.connect_timeout)
        self.last_used = time.monotonic()
        # The requests that are using the connection or waiting for it.
        self.users = 0
        self.has_failed = False
        self.is_retired = False
        self._shared = shared
        self._as_detected = spec
        self._backoff = Backoff()
        self._attempt: Attempt | None = None
        self._life: asyncio.Task[None] | None = None
        self._overdue: Attempt = asyncio.Future()
        self._is_starting = False
        self._is_slow = False
        self._is_reported_down = False
        # The files of `${file:...}`, as they were when the last attempt began.
        self._files: dict[str, bytes | str] = {}

    @property
    def is_idle(self) -> bool:
        if self.connection is None or self.users or self.subscriptions:
            return False
        return not self.connection.open_tasks.any_left()

    @property
    def is_alive(self) -> bool:
        """Whether it has a connection, or one that is starting or stopping."""
        return self._life is not None and not self._life.done()

    async def ended(self) -> None:
        if self._life:
            await asyncio.wait([self._life])

    def disconnect(self) -> None:
        """Take the connection out of service. It closes once its calls have ended."""
        if self.connection:
            self.connection.dismissed.set()
            self.connection = None
            self._shared.personal.get(self.spec.id, set()).discard(self)

    def notice_changed_files(self) -> None:
        """A new secret needs a new connection, at once even if the old one had failed."""
        if self._attempt is None and any(content_of(path) != content for path, content in self._files.items()):
            self._backoff = Backoff()
            self.disconnect()

    def retire(self) -> None:
        self.is_retired = True
        self.subscriptions.clear()
        if not self.users:
            self.disconnect()
            if self._attempt and self._life:
                self._life.cancel()

    def listed(self, connection: Connection, listing: Listing) -> None:
        if connection is self.connection and not self.is_retired:
            self._is_reported_down = False
            self._shared.observer.listed(
                self.account, listing, connection.session.era, connection.session.link.transport
            )

    def failed(self, connection: Connection, error: UpstreamError) -> None:
        if not self._speaks_for_server(connection):
            return
        if isinstance(error, NeverRanError | SessionLostError):
            self.disconnect()
            # It is back after an outage, and only a listing will clear its status.
            if self._is_reported_down:
                self._shared.tasks.start(self._reconnect(0))
            return
        # The account works for its other tools, and its page tells the person what this one needs.
        if isinstance(error, ScopeNeededError) and self.spec.is_personal:
            return
        connection.doubt_listing()
        self._report(error)
        if isinstance(error, SignInNeededError) or (
            isinstance(error, RejectedError) and error.suggests_another_protocol
        ):
            self.disconnect()

    def lost(self, connection: Connection, error: UpstreamError) -> None:
        if self._speaks_for_server(connection):
            if time.monotonic() - connection.opened_at > _STABLE_SECONDS:
                self._backoff.reset()
            self._backoff.record(error)
            self._report(error)
            self.disconnect()

    def _speaks_for_server(self, connection: Connection) -> bool:
        """The failure of one that has been replaced, or whose secret has, says nothing about the server."""
        self.notice_changed_files()
        return connection is self.connection

    def resource_updated(self, uri: str) -> None:
        if self.subscriptions:
            self._shared.observer.resource_updated(self.account, uri)

    def succeeded(self, connection: Connection) -> None:
        """A request has worked after a failure. Only a listing will clear the status."""
        self._backoff.reset()
        self.has_failed = self._is_reported_down
        if self._is_reported_down:
            connection.lists_changed()

    async def connect(self) -> Connection:
        """Begins an attempt, or joins the one that is under way."""
        if self._shared.is_closed:
            raise UpstreamError("The gateway is shutting down.")
        if self._attempt is None:
            self._backoff.refuse_if_long()
            self._attempt = attempt = asyncio.get_running_loop().create_future()
            self._life = self._shared.tasks.start(self._live(attempt, self._life))
            self._life.add_done_callback(lambda _: self._settle(attempt, UpstreamError("The connection was closed.")))
        attempt, overdue = self._attempt, self._overdue
        await asyncio.wait([attempt, overdue], return_when=asyncio.FIRST_COMPLETED)
        outcome = (attempt if attempt.done() else overdue).result()
        if isinstance(outcome, UpstreamError):
            raise outcome.reworded(str(outcome), outcome.stderr_tail)
        return outcome

    def _still_starting(self, error: StillStartingError) -> None:
        """Answers the callers that are waiting, while the attempt goes on."""
        self._is_starting = True
        self._report(error)
        if not self._shared.waits_for_starts:
            self._overdue.set_result(error)
            self._overdue = asyncio.Future()

    def _settle(self, attempt: Attempt, outcome: Connection | UpstreamError) -> None:
        if not attempt.done():
            self._attempt = None
            attempt.set_result(outcome)

    async def _live(self, attempt: Attempt, previous: asyncio.Task[None] | None) -> None:
        """One connection from start to end, in a task of its own so that no caller's cancellation reaches it."""
        pause, self._is_starting = 0.0, False
        async with AsyncExitStack() as stack:
            try:
                self.connection = connection = await self._open(stack, previous)
            except asyncio.CancelledError:
                if self._is_starting:
                    self._shared.observer.failed(self.account, UpstreamError("It was stopped before it had started."))
                raise
            except Exception as error:  # Whatever the cause, the waiting callers and the status must hear of it.
                self._settle(attempt, self._could_not_connect(error))
                pause = 0 if self._backoff.remaining else _UNATTENDED_RETRY_SECONDS
            else:
                self.last_used = time.monotonic()
                self._settle(attempt, connection)
                self.listed(connection, connection.listing)
                if self.spec.owner:
                    self._make_room()
                await self._serve(connection)
        # Subscribers send no request that would restart the server.
        if self.subscriptions:
            self._shared.tasks.start(self._reconnect(pause))

    async def _open(self, stack: AsyncExitStack, previous: asyncio.Task[None] | None) -> Connection:
        shared = self._shared
        await self._backoff.wait()
        permit = None
        # The last process may still hold a port or a lock that the next one needs.
        if previous and self.spec.transport == "stdio":
            await asyncio.wait([previous])
        async with shared.starts.turn(self.spec.tenant, self.spec.transport == "stdio"):
            if self.spec.transport == "stdio":
                permit = await shared.processes.acquire(self)
                stack.callback(permit.release)
            self._files = files_read_by(self.spec, shared.host)
            session = await Dialer(
                self._as_detected,
                shared.host,
                shared.auth_for,
                self._still_starting,
                principal_id=self.account.principal_id,
                slow=self._is_slow,
                local_client=shared.local_client,
            ).connect()
        connection = Connection(session, self, self.spec.connect_timeout)
        shared.connections.add(connection)
        stack.callback(shared.connections.discard, connection)
        stack.push_async_callback(session.close)
        if permit:
            stack.callback(permit.mark_stopping)
        self._as_detected = replace(self.spec, detected_era=session.era, detected_transport=session.link.transport)
        await connection.start(shared.host.refresh_seconds)
        await self.subscriptions.restore(connection.watch)
        if session.inbox.failure:
            raise session.masked(session.inbox.failure)
        return connection

    def _make_room(self) -> None:
        others = self._shared.personal[self.spec.id]
        if len(others) >= MAX_PERSONAL_CONNECTIONS and (idle := [slot for slot in others if slot.is_idle]):
            min(idle, key=lambda slot: slot.last_used).disconnect()
        others.add(self)

    async def _serve(self, connection: Connection) -> None:
        idle_seconds = self._shared.host.idle_seconds
        while not await is_set_within(connection.dismissed, self._idle_seconds_left(idle_seconds)):
            if self.is_idle and self._idle_seconds_left(idle_seconds) <= 0:
                self.disconnect()
        await connection.drained()

    def _idle_seconds_left(self, idle_seconds: float) -> float:
        return self.last_used + idle_seconds - time.monotonic() if self.is_idle else idle_seconds

    async def _reconnect(self, pause: float) -> None:
        await asyncio.sleep(pause)
        await self._backoff.wait()
        if not self.connection and not self.is_retired:
            await self.connect()

    def _could_not_connect(self, cause: Exception) -> UpstreamError:
        if not isinstance(cause, ToolcribError):
            logger.error(
                "Connecting to server %s of tenant %s failed", self.spec.name, self.spec.tenant, exc_info=cause
            )
            cause = UpstreamError(f"Connecting failed unexpectedly ({type(cause).__name__}). See the gateway's log.")
        error = cause if isinstance(cause, UpstreamError) else UpstreamError(str(cause))
        if isinstance(error, NoRoomError):
            return error
        self._report(error)
        # The first call after a sign-in must work.
        if not isinstance(error, SignInNeededError):
            self._backoff.record(error)
        # Silence may be how a server refuses the era that we remember.
        if isinstance(error, UpstreamTimeoutError):
            self._as_detected = replace(self._as_detected, detected_era=None)
            self._is_slow = True  # it may be a script that downloads the server
        return error

    def _report(self, error: UpstreamError) -> None:
        self.has_failed = self._is_reported_down = True
        if not self.is_retired:
            self._shared.observer.failed(self.account, error)
