"""Ends people's accounts at personal servers, and tells which changes to a server must end them."""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from routerapp.control.actor import Actor
from routerapp.control.records.history import record
from routerapp.core.personal import names_in
from routerapp.store.credentials import oauth_session_of
from routerapp.store.roster import pasted_values
from routerapp.store.specs import spec_of, this_host
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import Owner, ServerSpec
from routerapp.upstream.variables import expand
from tenants.encryption import EncryptionKeyError, decrypt
from tenants.models import Account, Server

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey

logger = logging.getLogger(__name__)

_AT_ONCE = 8
_MOST_NAMED = 20
_REVOCATION_SECONDS = 30
# A proxy in front of the server may pick the site by one of these.
_ROUTING_HEADER = re.compile(r".*(host|forward|url|uri|upstream|target|destination).*", re.IGNORECASE)
_HARMLESS_VARIABLE = re.compile(
    r"(\w+_)?(LOG_?LEVEL|LOG_FORMAT|DEBUG|VERBOSE|TIMEOUT(_MS|_SECONDS)?)|RUST_LOG|TZ|LANG|LC_ALL|(NO|FORCE)_COLOR"
)


def exposure_of(settings: Mapping[str, Any], headers: Mapping[str, str], env: Mapping[str, str]) -> list[object]:
    """All that decides who gets a person's credential, beside the origin. It is empty unless the server is personal."""
    if not settings["personal"] and not names_in([*headers.values(), *env.values()]):
        return []
    places = {name.lower(): value for name, value in (*headers.items(), *env.items()) if names_in([value])}
    if settings["transport"] == Server.Transport.STDIO:
        # Almost any variable may name a proxy, a library to load or the service's address.
        steering = {name: value for name, value in env.items() if not _HARMLESS_VARIABLE.fullmatch(name)}
        return [places, steering, *(settings[name] for name in ("command", "args", "cwd"))]
    routing = {name.lower(): value for name, value in headers.items() if _ROUTING_HEADER.fullmatch(name)}
    return [places, routing, *(settings[name] for name in ("personal", "ca_cert", "host_access", "lenient_issuer"))]


def revoke_accounts(actor: Actor, **lookup: object) -> None:
    """Providers are asked to revoke the tokens once the transaction is committed. Call it before a server changes."""
    connected = Account.objects.filter(**lookup).connected()
    transaction.on_commit(Revocation(connected).run, robust=True)
    for server in _servers_of(connected):
        accounts = connected.filter(server=server)
        # A row for each of thousands would hold the database's write lock for seconds.
        if (count := accounts.count()) > _MOST_NAMED:
            record(actor, server.tenant, "disconnect", "account", f"{count} people at {server}")
        else:
            for account in accounts.select_related("server__tenant", "user"):
                record_account(actor, account, "disconnect")


def _servers_of(accounts: QuerySet[Account]) -> QuerySet[Server]:
    return Server.objects.filter(pk__in=accounts.values("server"))


def record_account(actor: Actor, account: Account, action: str) -> None:
    record(actor, account.server.tenant, action, "account", f"{account.user} at {account.server}")


class Revocation:
    """Copies of accounts' tokens and of their servers' settings, so that the rows can go before a provider is asked."""

    def __init__(self, accounts: QuerySet[Account]) -> None:
        """It decrypts no account's rows, because its caller holds a lock and there may be thousands."""
        self._copies: list[_Copy] = []
        self._revoked = 0
        for server in _servers_of(accounts).filter(personal=True):
            with suppress(EncryptionKeyError):  # an account ends even if its tokens cannot be used
                self._copies += _copies_at(server, accounts.filter(server=server))

    def run(self) -> bool:
        """True if there were tokens, and all were revoked. It reaches the network: call it outside a transaction."""
        if self._copies:
            with suppress(TimeoutError):
                asyncio.run(asyncio.wait_for(self._revoke_all(), _REVOCATION_SECONDS))
        if self._revoked < len(self._copies):
            logger.info("The provider revoked the tokens of %d of %d accounts.", self._revoked, len(self._copies))
        return 0 < self._revoked == len(self._copies)

    async def _revoke_all(self) -> None:
        waiting = iter(self._copies)

        async def take_turns() -> None:
            for copy in waiting:
                with suppress(EncryptionKeyError, UpstreamError):
                    if await copy.revoke():
                        self._revoked += 1

        await asyncio.gather(*(take_turns() for _ in range(_AT_ONCE)))


class _Copy(NamedTuple):
    """What the person pasted and the credentials' values are still encrypted."""

    spec: ServerSpec
    account_id: int
    generation: UUID
    pasted: str
    credentials: Mapping[str, str]

    async def revoke(self) -> bool:
        owner = Owner(self.account_id, self.generation.hex, pasted_values(self.pasted))
        store = _CopiedStore({key: decrypt(value) for key, value in self.credentials.items()})
        return await oauth_session_of(expand(self.spec.owned_by(owner), this_host()), store).revoke()


def _copies_at(server: Server, accounts: QuerySet[Account]) -> list[_Copy]:
    rows = server.credentials.filter(Q(account__in=accounts) | Q(account=None))
    by_account: defaultdict[int | None, dict[str, str]] = defaultdict(dict)
    for account_id, key, value in rows.values_list("account", "key", Cast("value", TextField())):
        by_account[account_id][key] = value
    signed_in = accounts.filter(credentials__kind="tokens").distinct()
    owners = signed_in.values_list("pk", "generation", Cast("pasted", TextField()))
    spec = spec_of(server)
    # The rows of no account hold the client that the people share.
    return [_Copy(spec, pk, generation, pasted, by_account[None] | by_account[pk]) for pk, generation, pasted in owners]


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
