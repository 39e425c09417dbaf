"""Keeps each account's stored listing current: lists new and edited servers, and stores what the pool learns."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.core.errors import ToolcribError
from routerapp.core.tasks import Background
from routerapp.gateway.tenants.directory import POLL_SECONDS, Directory
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.store.snapshots import Principal
from routerapp.store.specs import this_host
from routerapp.store.states import record_failure, record_listing
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import AccountSpec, Era, Transport

logger = logging.getLogger(__name__)

_GRACE_SECONDS = 5
_RETRY_SECONDS = 15
_REST_PER_LOAD = 4
_OUTAGE_WATCHED_SECONDS = 24 * 3600

_AccountKey = tuple[int, str]


@dataclass(frozen=True)
class _Attempt:
    revision: str
    began: float
    task: "asyncio.Task[None]"


class Listings:
    """The pool's observer. `list_server` is the pool's `listing`, and updates of resources go to `resource_updated`."""

    def __init__(
        self,
        directory: Directory,
        writer: StoreThread,
        background: Background,
        list_server: Callable[[AccountSpec], Awaitable[object]],
        resource_updated: Callable[[AccountSpec, str], None],
    ) -> None:
        self._directory = directory
        self._writer = writer
        self._background = background
        self._list_server = list_server
        self.resource_updated = resource_updated
        self._attempts: dict[_AccountKey, _Attempt] = {}
        self._reports: dict[_AccountKey, asyncio.Task[None]] = {}
        self._next_retry: dict[_AccountKey, float] = {}
        # By the server's id: the account that last failed, and when the failures began.
        self._outages: dict[int, tuple[AccountSpec, float]] = {}
        self._finding = asyncio.Lock()
        self._found_at: dict[str, float] = {}
        # By tenant: the load that has yet to begin, and the latest one.
        self._next_load: dict[str, asyncio.Task[float]] = {}
        self._last_load: dict[str, asyncio.Task[float]] = {}
        if seconds := this_host().watch_seconds:
            background.repeat(seconds, self._retry_failed)

    def start(self, tenant: LiveTenant) -> None:
        """Begin to list, as the tenant, the servers that have no listing for their present settings."""
        self._start_unlisted(tenant, tenant.shared_accounts.values())

    def start_all(self, tenant: LiveTenant) -> None:
        """Begin to list every server as the tenant, whatever is stored."""
        for account in tenant.shared_accounts.values():
            if not account.spec.lacks_account:
                self._attempt(account, _RETRY_SECONDS)

    async def find_accounts(self, tenant: LiveTenant, principal: Principal) -> None:
        """A person who has just connected an account repeats the call at once, perhaps before the next poll."""
        if tenant.catalog_for(principal).unconnected:
            await self.load_accounts(tenant)

    async def load_accounts(self, tenant: LiveTenant) -> None:
        slug, asked_at = tenant.snapshot.slug, time.monotonic()
        # Those who wait here together share one look, so that a flood of them cannot queue ahead of the poll.
        async with self._finding:
            if self._found_at.get(slug, 0) < asked_at and not self._directory.database_is_away:
                self._found_at[slug] = time.monotonic()
                with suppress(DatabaseAwayError):
                    await self._directory.catch_up(slug)

    def keep_current(self, tenant: LiveTenant, principal: Principal) -> None:
        """Begin to list the principal's servers that are unlisted or down."""
        if not tenant.catalog_for(principal).is_settled:
            self._keep_current(tenant, tenant.accounts_behind(principal, tenant.shared_accounts))

    async def await_new(self, tenant: LiveTenant, principal: Principal) -> None:
        """Give the principal's servers that nothing is known about a few seconds, counted once and side by side."""
        await self.find_accounts(tenant, principal)
        accounts = tenant.accounts_behind(principal, tenant.shared_accounts)
        self._keep_current(tenant, accounts)
        new = (each for each in accounts if not tenant.is_listed(each) and tenant.status(each) == ServerStatus.UNKNOWN)
        attempts = [self._attempts[account.key] for account in new]
        deadline = max((attempt.began + _GRACE_SECONDS for attempt in attempts), default=0)
        if (patience := deadline - time.monotonic()) > 0:
            await asyncio.wait([attempt.task for attempt in attempts], timeout=patience)
        await tenant.listed_for(principal)

    async def await_server(self, tenant: LiveTenant, principal: Principal, server: str) -> None:
        """For a call that names this server, and so can wait as long as connecting may take."""
        if unlisted := [each for each in tenant.accounts_behind(principal, [server]) if not tenant.is_listed(each)]:
            await asyncio.wait([self._attempt(account, 0).task for account in unlisted])

    async def await_report(self, account: AccountSpec) -> None:
        if report := self._reports.get(account.key):
            await asyncio.wait([report])

    async def load_reports(self, slug: str) -> None:
        """Those that this worker or another has stored by now."""
        if slug not in self._next_load:
            self._next_load[slug] = self._background.start(self._load(slug, self._last_load.get(slug)))
            self._last_load[slug] = self._next_load[slug]
        await asyncio.wait([self._next_load[slug]])

    async def _retry_failed(self) -> None:
        """Try again each server that failed here, so that its return is noticed before anyone calls."""
        for server_id, (account, since) in list(self._outages.items()):
            tenant = self._directory.loaded(account.spec.tenant)
            spec = tenant and tenant.snapshot.specs.get(account.spec.name)
            is_recent = time.monotonic() - since < _OUTAGE_WATCHED_SECONDS
            if not (tenant and spec and spec.revision == account.spec.revision and is_recent):
                del self._outages[server_id]
            elif _is_down_after_working(tenant, account):
                self._attempt(account, 0)

    async def settle(self) -> None:
        if self._reports:
            await asyncio.wait(self._reports.values())

    def listed(self, account: AccountSpec, listing: Listing, era: Era, transport: Transport) -> None:
        self._outages.pop(account.spec.id, None)
        self._report(account, partial(record_listing, account.spec, listing, era, transport, account.principal_id))

    def failed(self, account: AccountSpec, error: UpstreamError) -> None:
        logger.warning("Server %s/%s: %s", account.spec.tenant, account.spec.name, error)
        self._next_retry[account.key] = time.monotonic() + _RETRY_SECONDS
        _, since = self._outages.get(account.spec.id, (account, time.monotonic()))
        self._outages[account.spec.id] = account, since
        self._report(account, partial(record_failure, account.spec, error, account.principal_id))

    def _keep_current(self, tenant: LiveTenant, accounts: list[AccountSpec]) -> None:
        self._start_unlisted(tenant, accounts)
        # A model avoids a server that its catalog calls unavailable, so no call may come to find that it is back.
        now = time.monotonic()
        for account in accounts:
            if _may_have_recovered(tenant, account) and now >= self._next_retry.get(account.key, now):
                self._next_retry[account.key] = now + _RETRY_SECONDS
                self._attempt(account, 0)

    def _start_unlisted(self, tenant: LiveTenant, accounts: Iterable[AccountSpec]) -> None:
        for account in accounts:
            if not (tenant.is_listed(account) or account.spec.lacks_account):
                self._attempt(account, _RETRY_SECONDS)

    def _attempt(self, account: AccountSpec, retry_after: float) -> _Attempt:
        last, now = self._attempts.get(account.key), time.monotonic()
        revision = account.spec.revision + account.spec.generation
        if not last or last.revision != revision or (last.task.done() and now - last.began >= retry_after):
            last = self._attempts[account.key] = _Attempt(revision, now, self._background.start(self._list(account)))
        return last

    async def _list(self, account: AccountSpec) -> None:
        with suppress(ToolcribError):  # the pool reports it through `failed`
            await self._list_server(account)
        await self.await_report(account)

    def _report(self, account: AccountSpec, record: Callable[[], None]) -> None:
        self._reports[account.key] = self._background.start(self._store(account, record))

    async def _store(self, account: AccountSpec, record: Callable[[], None]) -> None:
        await self._writer.run(record)
        await self.load_reports(account.spec.tenant)

    async def _load(self, slug: str, previous: "asyncio.Task[float] | None") -> float:
        """Reports that arrive together share one load, or listing n servers would load n servers n times.

        Returns the time before which the next should not begin.
        """
        try:
            if previous:
                with suppress(Exception):  # it has been logged
                    await asyncio.sleep(await previous - time.monotonic())
        finally:
            del self._next_load[slug]
        began = time.monotonic()
        await self._directory.catch_up(slug)
        return time.monotonic() + min((time.monotonic() - began) * _REST_PER_LOAD, POLL_SECONDS)


def _is_down_after_working(tenant: LiveTenant, account: AccountSpec) -> bool:
    has_principal = not account.principal_id or tenant.has_principal(account.principal_id)
    has_worked = tenant.is_listed(account) or tenant.is_listed(tenant.shared_accounts[account.spec.name])
    is_down = tenant.status(account) == ServerStatus.UNAVAILABLE
    return has_principal and tenant.is_current(account) and has_worked and is_down


def _may_have_recovered(tenant: LiveTenant, account: AccountSpec) -> bool:
    if not tenant.is_listed(account):
        return False
    status = tenant.status(account)
    if status == ServerStatus.NEEDS_SIGN_IN:
        # A key's account uses the tenant's credentials, and a sign-in clears only the tenant's status.
        return tenant.status(AccountSpec(account.spec)) == ServerStatus.OK
    # The process that found a server to be starting may have been killed since.
    return status in (ServerStatus.UNAVAILABLE, ServerStatus.STARTING)
