"""Reads everything that a server offers, page by page."""

import asyncio
import logging

from routerapp.catalog.listing import Listing
from routerapp.core.errors import RpcError
from routerapp.core.limits import MAX_TOOLS_PER_SERVER
from routerapp.core.protocol import METHOD_NOT_FOUND, UNSUPPORTED_VERSION
from routerapp.core.wire import Json
from routerapp.upstream.errors import RejectedError, UpstreamError, UpstreamTimeoutError
from routerapp.upstream.session.session import Session
from routerapp.upstream.transports.http_headers import invalid_annotation

logger = logging.getLogger(__name__)

_OTHER_LISTS = (
    ("prompts", "prompts/list", "prompts", "name"),
    ("resources", "resources/list", "resources", "uri"),
    ("resources", "resources/templates/list", "resourceTemplates", "uriTemplate"),
)
_OTHER_LISTS_SECONDS = 10


async def read_listing(session: Session, timeout: float) -> Listing:
    try:
        async with asyncio.timeout(timeout):
            tools = await _tools(session)
    except TimeoutError:
        message = f"The server did not list its tools within its connect timeout of {timeout:g} s."
        raise UpstreamTimeoutError(message, session.link.stderr_tail()) from None
    patience = min(timeout / 2, _OTHER_LISTS_SECONDS)
    prompts, resources, templates = await asyncio.gather(*(_other(session, patience, *kind) for kind in _OTHER_LISTS))
    return Listing(
        tools, prompts, resources, templates, session.capabilities, session.server_info, session.instructions
    )


async def _tools(session: Session) -> list[Json]:
    """Asked for even when not advertised, since some servers forget to."""
    tools: dict[str, Json] = {}
    try:
        await _read_pages(session, "tools/list", "tools", "name", tools)
    except RpcError as error:
        if error.code == UNSUPPORTED_VERSION:
            raise RejectedError("The server no longer speaks the protocol version that it did.", 400) from None
        if error.code != METHOD_NOT_FOUND and "tools" in session.capabilities:
            raise UpstreamError(f"The server could not list its tools: {error}", session.link.stderr_tail()) from None
    if len(tools) > MAX_TOOLS_PER_SERVER:
        raise UpstreamError(f"The server lists more than the limit of {MAX_TOOLS_PER_SERVER:,} tools.")
    if session.era == "stateless" and session.link.transport == "http":
        return [tool for tool in tools.values() if _can_be_called_over_http(tool)]
    return list(tools.values())


async def _other(session: Session, timeout: float, capability: str, method: str, field: str, key: str) -> list[Json]:
    """A list that fails or stalls is left as far as it got, so that the server's tools still work."""
    entries: dict[str, Json] = {}
    if capability in session.capabilities:
        try:
            async with asyncio.timeout(timeout):
                await _read_pages(session, method, field, key, entries)
        except (RpcError, RejectedError, TimeoutError) as error:
            logger.debug("%s failed: %r", method, error)
    return list(entries.values())[:MAX_TOOLS_PER_SERVER]


async def _read_pages(session: Session, method: str, field: str, key: str, entries: dict[str, Json]) -> None:
    params: Json = {}
    cursors: set[str | int] = set()
    while len(entries) <= MAX_TOOLS_PER_SERVER and len(cursors) <= MAX_TOOLS_PER_SERVER:
        try:
            page = await session.request(method, params)
        except RpcError:
            # An empty cursor is a valid one, but some servers mean "no more" by it.
            if params.get("cursor") == "":
                return
            raise
        for entry in page[field] if isinstance(page.get(field), list) else ():
            if isinstance(entry, dict) and isinstance(entry.get(key), str):
                entries.setdefault(entry[key], entry)
        cursor = page.get("nextCursor")
        if not isinstance(cursor, str | int) or cursor in cursors:
            return
        cursors.add(cursor)
        params = {"cursor": cursor}


def _can_be_called_over_http(tool: Json) -> bool:
    reason = invalid_annotation(tool)
    if reason:
        logger.warning("Leaving out the tool %r: %s", tool["name"], reason)
    return reason is None
