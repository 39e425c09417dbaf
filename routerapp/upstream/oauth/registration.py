"""The one client registration with which all of a personal server's people sign in."""

import time
from collections.abc import Awaitable, Callable, Sequence

from mcp.client.oauth import OAuthStore, RegisteredClient, StoreKey
from pydantic import BaseModel

_KEY = StoreKey(kind="shared_client")
# Tokens can be refreshed only until their client's secret expires.
_LEAST_SECRET_SECONDS = 7 * 24 * 60 * 60


class _Registration(BaseModel):
    issuer: str
    redirect_uri: str
    scopes: list[str]
    client: RegisteredClient

    def serves(self, issuer: str, redirect_uri: str, scopes: Sequence[str]) -> bool:
        expires_at = self.client.client_secret_expires_at
        lasts = not expires_at or expires_at > time.time() + _LEAST_SECRET_SECONDS
        return lasts and (self.issuer, self.redirect_uri) == (issuer, redirect_uri) and set(scopes) <= set(self.scopes)


class SharedClient:
    """`store` is the server's own, not a person's."""

    def __init__(self, store: OAuthStore) -> None:
        self._store = store

    async def get(
        self, issuer: str, redirect_uri: str, scopes: Sequence[str], register: Callable[[], Awaitable[RegisteredClient]]
    ) -> RegisteredClient:
        stored = await self._store.get(_KEY)
        if stored and (known := _Registration.model_validate_json(stored)).serves(issuer, redirect_uri, scopes):
            return known.client
        client = await register()
        if client.kind == "dynamic":
            new = _Registration(issuer=issuer, redirect_uri=redirect_uri, scopes=list(scopes), client=client)
            await self._store.compare_and_set(_KEY, stored, new.model_dump_json(), None)
        return client

    async def forget(self, client: RegisteredClient) -> None:
        """The provider no longer knows this client, so the next sign-in registers another."""
        stored = await self._store.get(_KEY)
        if stored and _Registration.model_validate_json(stored).client.client_id == client.client_id:
            await self._store.compare_and_set(_KEY, stored, None, None)
