"""Reads everything that a server offers, page by page."""

import asyncio
import logging

from routerapp.catalog.listing import Listing
from routerapp.core.errors import RpcError
from routerapp.core.limits import MAX_LISTING_BYTES, MAX_TOOLS_PER_SERVER, MIB
from routerapp.core.protocol import METHOD_NOT_FOUND, UNSUPPORTED_VERSION
from routerapp.core.wire import Json, as_list, fairly, size_of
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


class _Pages:
    """Fetches the pages of one listing, and counts their size."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._size = 0

    async def fetch(self, method: str, params: Json) -> Json:
        page = await self.session.request(method, params)
        self._size += size_of(page)
        if self._size > MAX_LISTING_BYTES:
            raise UpstreamError(f"The server's listing is larger than the limit of {MAX_LISTING_BYTES // MIB} MiB.")
        return page


async def read_listing(session: Session, timeout: float) -> Listing:
    pages = _Pages(session)
    try:
        async with asyncio.timeout(timeout):
            tools = await _tools(pages)
    except TimeoutError:
        message = f"The server did not list its tools within its connect timeout of {timeout:g} s."
        raise UpstreamTimeoutError(message, session.link.stderr_tail()) from None
    patience = min(timeout / 2, _OTHER_LISTS_SECONDS)
    prompts, resources, templates = await asyncio.gather(*(_other(pages, patience, *kind) for kind in _OTHER_LISTS))
    about = session.capabilities, session.server_info, session.instructions
    listing = Listing(tools, prompts, resources, templates, *about)
    return await fairly(session.inbox.tenant, vars(listing), listing.interned)


async def _tools(pages: _Pages) -> list[Json]:
    """Asked for even when not advertised, since some servers forget to."""
    session, tools = pages.session, dict[str, Json]()
    try:
        await _read_pages(pages, "tools/list", "tools", "name", tools)
    except RpcError as error:
        if error.code == UNSUPPORTED_VERSION:
            raise RejectedError("The server no longer speaks the protocol version that it did.", 400) from None
        if error.code != METHOD_NOT_FOUND and "tools" in session.capabilities:
            raise UpstreamError(f"The server could not list its tools: {error}", session.link.stderr_tail()) from None
    if len(tools) > MAX_TOOLS_PER_SERVER:
        raise UpstreamError(f"The server lists more than the limit of {MAX_TOOLS_PER_SERVER:,} tools.")
    if session.era == "stateless" and session.link.transport == "http":
        return await fairly(session.inbox.tenant, tools, lambda: list(filter(_can_be_called_over_http, tools.values())))
    return list(tools.values())


async def _other(pages: _Pages, timeout: float, capability: str, method: str, field: str, key: str) -> list[Json]:
    """A list that fails or stalls is left as far as it got, so that the server's tools still work."""
    entries: dict[str, Json] = {}
    if capability in pages.session.capabilities:
        try:
            async with asyncio.timeout(timeout):
                await _read_pages(pages, method, field, key, entries)
        except (RpcError, RejectedError, TimeoutError) as error:
            logger.debug("%s failed: %r", method, error)
    return list(entries.values())[:MAX_TOOLS_PER_SERVER]


async def _read_pages(pages: _Pages, method: str, field: str, key: str, entries: dict[str, Json]) -> None:
    params: Json = {}
    cursors: set[str | int] = set()
    while len(entries) <= MAX_TOOLS_PER_SERVER and len(cursors) <= MAX_TOOLS_PER_SERVER:
        try:
            page = await pages.fetch(method, params)
        except RpcError:
            # An empty cursor is a valid one, but some servers mean "no more" by it.
            if params.get("cursor") == "":
                return
            raise
        for entry in as_list(page.get(field))[: 2 * MAX_TOOLS_PER_SERVER]:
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
