"""Connect once, list, and close: for commands and the admin's connection test. It runs on any loop, in any thread."""

from dataclasses import dataclass

from routerapp.catalog.listing import Listing
from routerapp.upstream.session.dialer import AuthFor, Dialer, OnStarting, no_auth
from routerapp.upstream.session.lists import read_listing
from routerapp.upstream.spec import Era, Host, ServerSpec, Transport


@dataclass(frozen=True)
class Probe:
    listing: Listing
    era: Era
    transport: Transport


async def probe(
    spec: ServerSpec, host: Host, auth_for: AuthFor = no_auth, on_starting: OnStarting = lambda _: None
) -> Probe:
    """Raises `UpstreamError`. It waits for a server that is still starting."""
    session = await Dialer(spec, host, auth_for, on_starting).connect()
    try:
        return Probe(await read_listing(session, spec.connect_timeout), session.era, session.link.transport)
    finally:
        await session.close()
