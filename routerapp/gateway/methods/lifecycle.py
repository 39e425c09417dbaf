"""How a client learns what we are, and the small requests of a session."""

from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from routerapp import __version__
from routerapp.catalog import apps
from routerapp.core import mcp_tasks
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS, LOG_LEVELS
from routerapp.core.wire import Json
from routerapp.gateway.sessions.sessions import Exchange, Sessions

SERVER_INFO = {"name": "toolcrib", "version": __version__}

_RELAYED: Json = {
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
}


async def initialize(exchange: Exchange) -> Json:
    return {"protocolVersion": exchange.client.version, "serverInfo": SERVER_INFO, **await _introduction(exchange)}


async def discover(exchange: Exchange) -> Json:
    return {"supportedVersions": list(MODERN_PROTOCOL_VERSIONS), **await _introduction(exchange)}


async def ping(exchange: Exchange) -> Json:
    return {}


async def set_log_level(sessions: Sessions, exchange: Exchange) -> Json:
    if (level := exchange.params.get("level")) not in LOG_LEVELS:
        raise RpcError(INVALID_PARAMS, f'Invalid params: "level" must be one of {", ".join(LOG_LEVELS)}.')
    await sessions.set_log_level(exchange.client, str(level))
    return {}


async def _introduction(exchange: Exchange) -> Json:
    # Some clients add tools of their own for each capability, so leave out one that no server turns out to have.
    catalog = await exchange.tenant.listed_for(exchange.principal)
    unsure = bool(catalog.unlisted or catalog.unconnected) or not catalog.entries
    offered = {name for entry in catalog.entries for name in entry.listing.capabilities}
    relayed = {name: features for name, features in _RELAYED.items() if unsure or name in offered}
    introduction: Json = {"capabilities": {"tools": {"listChanged": True}, "logging": {}, **relayed}}
    if apps.is_host(exchange.client.capabilities):
        introduction["capabilities"] |= apps.CAPABILITY
    has_tasks = any(mcp_tasks.is_declared(entry.listing.capabilities) for entry in catalog.entries)
    if exchange.client.stateless and (has_tasks or (unsure and mcp_tasks.is_declared(exchange.client.capabilities))):
        introduction["capabilities"] = mcp_tasks.declaring(introduction["capabilities"])
    if instructions := catalog.view.instructions:
        introduction["instructions"] = instructions
    return introduction
