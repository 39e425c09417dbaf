"""Opens a session, trying eras and transports in the order most likely to work."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from routerapp.core.errors import RpcError
from routerapp.upstream.errors import (
    NeverRanError,
    RejectedError,
    StillStartingError,
    UpstreamError,
    UpstreamTimeoutError,
)
from routerapp.upstream.sandbox.bubblewrap import Sandbox
from routerapp.upstream.session import greeting
from routerapp.upstream.session.features import Features, LocalClient
from routerapp.upstream.session.inbox import Inbox
from routerapp.upstream.session.session import Session
from routerapp.upstream.spec import Host, ServerSpec, Transport
from routerapp.upstream.transports.link import Link
from routerapp.upstream.transports.stdio import StdioLink
from routerapp.upstream.variables import Expansion

if TYPE_CHECKING:
    from routerapp.upstream.network.http_client import Auth

AuthFor = Callable[[ServerSpec], "Auth | None"]
Greeting = Callable[[Session], Awaitable[None]]
OnStarting = Callable[[StillStartingError], object]

LONGEST_START_SECONDS = 600

_PATIENCE_SECONDS = {"stdio": 1.0, "sse": 1.0, "http": 5.0}
_LAST_CHANCE_SECONDS = 5
_STARTING_POLL_SECONDS = 0.1
# These download or build a server on their first run. One may also stand in the text of a `sh -c`.
_LAUNCHER = re.compile(r"(^|[\s/;&])(npx|npm|pnpx|pnpm|yarn|bunx|bun|deno|uvx|uv|pipx|docker|podman|go|cargo)(\s|$)")


def no_auth(spec: ServerSpec) -> None:
    return None


class Dialer:
    """One attempt to connect. What was detected last time is tried first.

    A launcher such as `npx`, or a command that is known to be `slow`, may outlast the connect timeout for as long as it
    has read none of its input. `on_starting` is then called each time that the timeout passes.
    """

    def __init__(
        self,
        spec: ServerSpec,
        host: Host,
        auth_for: AuthFor,
        on_starting: OnStarting,
        *,
        principal_id: str = "",
        slow: bool = False,
        local_client: LocalClient | None = None,
    ) -> None:
        expansion = Expansion(spec, host)
        self._spec = expansion.expanded()
        self._mask = expansion.known_secrets(self._spec)
        self._host = host
        self._is_shared = not principal_id
        self._sandbox = Sandbox(self._spec, host, principal_id) if spec.sandbox else None
        self._auth = None if spec.transport == "stdio" else auth_for(self._spec)
        self._era = spec.detected_era
        self._on_starting = on_starting
        self._local_client = local_client
        self._timeout_reason = f"The server did not answer within its connect timeout of {spec.connect_timeout:g} s."
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + spec.connect_timeout
        may_be_slow = slow or _LAUNCHER.search(" ".join((self._spec.command, *self._spec.args)))
        self._start_deadline = self._now() + (LONGEST_START_SECONDS if may_be_slow else 0)

    async def connect(self) -> Session:
        try:
            if self._spec.transport == "stdio":
                return await self._over("stdio")
            if self._spec.transport == "openapi":
                return await self._try("openapi", greeting.discover)
            return await self._over_http()
        except RpcError as error:
            hint = "" if self._spec.protocol == "auto" else f" (its protocol is set to {self._spec.protocol})"
            raise UpstreamError(f"The server refused to connect{hint}: {error}") from None

    async def _over_http(self) -> Session:
        detected = self._spec.detected_transport
        first = detected if detected and detected != "stdio" else self._spec.transport
        try:
            return await self._over(first)
        except RejectedError as rejection:
            if not rejection.suggests_another_protocol:
                raise
            self._era = None
            try:
                return await self._over("sse" if first == "http" else "http")
            except (RejectedError, UpstreamTimeoutError):
                raise rejection from None

    async def _over(self, transport: Transport) -> Session:
        if self._spec.protocol != "auto":
            return await self._try(
                transport, greeting.discover if self._spec.protocol == "stateless" else greeting.initialize
            )
        patience = self._spec.connect_timeout / 3
        if self._era != "stateless":
            patience = min(patience, _PATIENCE_SECONDS[transport])
        detect = partial(greeting.detect, patience=patience)
        # Hardly any server on the old transport knows the new era.
        if self._era == "handshake" or (transport == "sse" and self._era is None):
            try:
                return await self._try(transport, greeting.initialize)
            except (RpcError, RejectedError):
                return await self._try(transport, detect)
        if transport != "stdio":
            return await self._try(transport, detect)
        return await self._detect_or_restart(detect)

    async def _detect_or_restart(self, detect: Greeting) -> Session:
        """Some servers crash or hang on a method that they do not know."""
        try:
            return await self._try("stdio", detect)
        except UpstreamTimeoutError as timeout:
            last_chance = min(self._spec.connect_timeout / 2, _LAST_CHANCE_SECONDS)
            self._deadline = self._now() + last_chance
            try:
                return await self._try("stdio", greeting.initialize)
            except (RpcError, UpstreamError):
                raise timeout from None
        except (RpcError, UpstreamError):
            return await self._try("stdio", greeting.initialize)

    async def _try(self, transport: Transport, greet: Greeting) -> Session:
        session = Session(
            self._spec.tenant,
            partial(self._link, transport),
            self._mask,
            Features(self._spec, self._local_client, is_shared=self._is_shared),
        )
        try:
            try:
                async with asyncio.timeout(None) as timeout:
                    timer = session.tasks.start(self._expire(timeout, session.link))
                    try:
                        await session.link.open()
                        await greet(session)
                    finally:
                        timer.cancel()
            except TimeoutError:
                raise UpstreamTimeoutError(session.link.explain(self._timeout_reason)) from None
            except NeverRanError as error:
                raise UpstreamError(str(error), error.stderr_tail) from None
        except BaseException as error:
            await session.close()
            if isinstance(error, UpstreamError):
                raise session.masked(error) from None
            raise
        session.link.greeted()
        return session

    async def _expire(self, timeout: asyncio.Timeout, link: Link) -> None:
        await asyncio.sleep(self._deadline - self._now())
        if link.is_starting and self._now() < self._start_deadline:
            await self._wait_for_start(link)
        timeout.reschedule(self._deadline)

    async def _wait_for_start(self, link: Link) -> None:
        """Once the server reads its input, it has a whole connect timeout in which to answer."""
        limit = f"{LONGEST_START_SECONDS / 60:g} minutes"
        message = f"The server is still starting, perhaps because it is being downloaded. It has up to {limit}."
        while link.is_starting:
            if self._now() >= self._start_deadline:
                self._deadline, self._timeout_reason = self._now(), f"The server did not start within {limit}."
                return
            if self._now() >= self._deadline:
                self._on_starting(StillStartingError(link.explain(message), link.stderr_tail()))
                self._deadline = self._now() + self._spec.connect_timeout
            await asyncio.sleep(_STARTING_POLL_SECONDS)
        self._deadline = self._now() + self._spec.connect_timeout

    def _link(self, transport: Transport, inbox: Inbox) -> Link:
        if transport == "stdio":
            return StdioLink(inbox, self._spec, self._mask, self._sandbox)
        # A gateway with only stdio servers never loads an HTTP client.
        from routerapp.upstream.transports.old_sse import OldSseLink
        from routerapp.upstream.transports.openapi import OpenApiLink
        from routerapp.upstream.transports.streamable import StreamableLink

        kinds: dict[str, Callable[..., Link]] = {"http": StreamableLink, "sse": OldSseLink, "openapi": OpenApiLink}
        return kinds[transport](inbox, self._spec, self._mask, self._host, self._auth)
