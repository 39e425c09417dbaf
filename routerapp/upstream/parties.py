"""Who receives a server's messages: the caller those about its own request, and the observer the rest."""

from typing import Protocol

from routerapp.catalog.listing import Listing
from routerapp.core.wire import Json
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import AccountSpec, Era, Transport


class Caller(Protocol):
    @property
    def capabilities(self) -> Json:
        """The client capabilities that can be relayed: elicitation, sampling and roots."""

    @property
    def log_level(self) -> str | None:
        """The lowest level of log message that the client wants, or None if it wants none."""

    def notify(self, method: str, params: Json) -> None:
        """Pass on progress or a log message. It never blocks."""

    async def ask(self, method: str, params: Json) -> Json:
        """Put a handshake-era server's question to the client. Raises `RpcError` if it refuses or cannot answer."""


class Observer(Protocol):
    """These run on the event loop, and neither block nor raise."""

    def listed(self, account: AccountSpec, listing: Listing, era: Era, transport: Transport) -> None:
        """The server is up and offers this: after each connect, list-changed notification and refresh."""

    def failed(self, account: AccountSpec, error: UpstreamError) -> None:
        """The server could not be reached, has died, or needs a sign-in."""

    def resource_updated(self, account: AccountSpec, uri: str) -> None: ...
