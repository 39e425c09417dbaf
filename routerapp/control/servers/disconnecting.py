"""Ends people's accounts at personal servers, and tells which changes to a server must end them."""

import asyncio
import logging
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from django.db import transaction
from django.db.models import Q

from routerapp.control.actor import Actor
from routerapp.control.records.history import record
from routerapp.core.personal import names_in
from routerapp.store.credentials import account_of
from routerapp.store.specs import spec_of, this_host
from routerapp.store.states import drop_accounts
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import Owner, ServerSpec
from routerapp.upstream.variables import expand
from tenants.encryption import EncryptionKeyError
from tenants.models import Account, Server

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey

logger = logging.getLogger(__name__)

_AT_ONCE = 8
_REVOCATION_SECONDS = 30
# A proxy in front of the server may pick the site by one of these.
_ROUTING_HEADER = re.compile(r".*(host|forward|url|uri|upstream|target|destination).*", re.IGNORECASE)


def exposure_of(settings: Mapping[str, Any], headers: Mapping[str, str], env: Mapping[str, str]) -> list[object]:
    """All that decides who gets a person's credential, beside the origin. It is empty unless the server is personal."""
    if not settings["personal"] and not names_in([*headers.values(), *env.values()]):
        return []
    places = {name.lower(): value for name, value in (*headers.items(), *env.items()) if names_in([value])}
    if settings["transport"] == Server.Transport.STDIO:
        # Any variable may name a proxy, a library to load or the service's address.
        return [places, dict(env), *(settings[name] for name in ("command", "args", "cwd"))]
    routing = {name.lower(): value for name, value in headers.items() if _ROUTING_HEADER.fullmatch(name)}
    return [places, routing, *(settings[name] for name in ("personal", "ca_cert", "host_access", "lenient_issuer"))]


def end_accounts(actor: Actor, **lookup: object) -> None:
    """The caller holds the tenant's row, and has not yet saved a change to the server.

    Providers are asked to revoke the tokens once the transaction is committed.
    """
    connected = list(Account.objects.filter(**lookup).connected().select_related("server__tenant", "user"))
    transaction.on_commit(Revocation(connected).run, robust=True)
    for account in connected:
        record_account(actor, account, "disconnect")
    drop_accounts(**lookup)


def record_account(actor: Actor, account: Account, action: str) -> None:
    record(actor, account.server.tenant, action, "account", f"{account.user} at {account.server}")


class Revocation:
    """Copies of accounts' tokens and of their servers' settings, so that the rows can go before a provider is asked."""

    def __init__(self, accounts: Iterable[Account]) -> None:
        self._copies: list[tuple[ServerSpec, _CopiedStore]] = []
        self._revoked = 0
        spec_for_server = cache(spec_of)
        for account in accounts:
            with suppress(EncryptionKeyError, UpstreamError):  # an account ends even if its tokens cannot be used
                if account.server.personal and account.credentials.filter(kind="tokens").exists():
                    owner = Owner(account.pk, account.generation.hex, account.values)
                    spec = expand(spec_for_server(account.server).owned_by(owner), this_host())
                    # The rows of no account hold the client that the people share.
                    rows = account.server.credentials.filter(Q(account=account) | Q(account=None))
                    self._copies.append((spec, _CopiedStore(dict(rows.values_list("key", "value")))))

    def run(self) -> bool:
        """True if there were tokens, and all were revoked. It reaches the network: call it outside a transaction."""
        if self._copies:
            with suppress(TimeoutError):
                asyncio.run(asyncio.wait_for(self._revoke_all(), _REVOCATION_SECONDS))
        if self._revoked < len(self._copies):
            logger.info("The provider revoked the tokens of %d of %d accounts.", self._revoked, len(self._copies))
        return 0 < self._revoked == len(self._copies)

    async def _revoke_all(self) -> None:
        turns = asyncio.Semaphore(_AT_ONCE)

        async def revoke(spec: ServerSpec, store: _CopiedStore) -> None:
            async with turns:
                with suppress(UpstreamError):
                    if await account_of(spec, store).revoke():
                        self._revoked += 1

        await asyncio.gather(*(revoke(*copy) for copy in self._copies))


class _CopiedStore:
    """The SDK's `OAuthStore`, over values that are no longer in the database."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values: dict[str, str | None] = dict(values)

    async def get(self, key: "StoreKey", /) -> str | None:
        return self._values.get(str(key))

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if self._values.get(str(key)) != expected:
            return False
        self._values[str(key)] = value
        return True
