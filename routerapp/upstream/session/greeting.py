"""The first exchange on a new link, which determines its era."""

import asyncio

from routerapp.core import protocol
from routerapp.core.errors import RpcError
from routerapp.core.wire import Json, as_object, as_text
from routerapp.upstream.errors import RejectedError, UpstreamError
from routerapp.upstream.session.inbox import Request
from routerapp.upstream.session.session import Session
from routerapp.upstream.spec import Era

_SECOND_ANSWER_SECONDS = 2


async def initialize(session: Session) -> None:
    offer = {
        "protocolVersion": protocol.HANDSHAKE_VERSIONS[0],
        "capabilities": session.features.for_handshake(),
        "clientInfo": protocol.CLIENT_INFO,
    }
    result = await session.exchange(Request(stateless=False), "initialize", offer)
    version = result.get("protocolVersion")
    # Some servers name a draft or an older date. What the gateway relays is the same in all of them.
    if not (isinstance(version, str) and version.isascii() and version.isprintable()):
        raise RpcError(protocol.UNSUPPORTED_VERSION, "its answer to initialize names no protocol version")
    session.link.handshake_version = version
    await session.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    _adopt(session, "handshake", result)


async def discover(session: Session) -> None:
    _adopt(session, "stateless", await _discovery(session))


async def detect(session: Session, patience: float) -> None:
    """Try `server/discover`, then `initialize`.

    Silence may mean a slow start or a server that ignores unknown methods. So after `patience` the second request
    follows the first, and both stay open.
    """
    discovery = session.tasks.start(_discovery(session))
    handshake: asyncio.Task[None] | None = None
    try:
        await asyncio.wait([discovery], timeout=patience)
        if not _succeeded(discovery):
            _raise_unless_refusal(discovery)
            handshake = session.tasks.start(initialize(session))
            await asyncio.wait([discovery, handshake], return_when=asyncio.FIRST_COMPLETED)
            # A server that accepts both has been switched to the handshake.
            await asyncio.wait([handshake], timeout=_SECOND_ANSWER_SECONDS if _succeeded(discovery) else None)
            if not _succeeded(handshake):
                await asyncio.wait([discovery], timeout=_SECOND_ANSWER_SECONDS)
            if _succeeded(handshake) or not _succeeded(discovery):
                await handshake
                return
        _adopt(session, "stateless", discovery.result())
    finally:
        discovery.cancel()
        if handshake:
            handshake.cancel()


async def _discovery(session: Session) -> Json:
    result = await session.exchange(Request(stateless=True), "server/discover", {})
    versions = result.get("supportedVersions")
    if not isinstance(versions, list) or protocol.STATELESS_VERSION not in versions:
        raise RpcError(protocol.UNSUPPORTED_VERSION, f"it does not speak {protocol.STATELESS_VERSION}")
    return result


def _succeeded(task: asyncio.Task[Json] | asyncio.Task[None]) -> bool:
    return task.done() and task.exception() is None


def _raise_unless_refusal(discovery: asyncio.Task[Json]) -> None:
    """An outage or a missing sign-in says nothing about the era."""
    error = discovery.exception() if discovery.done() else None
    if error and not isinstance(error, RpcError | RejectedError) and type(error) is not UpstreamError:
        raise error


def _adopt(session: Session, era: Era, result: Json) -> None:
    session.era = era
    session.capabilities = as_object(result.get("capabilities"))
    meta = as_object(result.get("_meta"))
    session.server_info = as_object(result.get("serverInfo")) or as_object(meta.get(protocol.SERVER_INFO_KEY))
    session.instructions = as_text(result.get("instructions"))
