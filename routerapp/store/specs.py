"""A server's row as the frozen values that the upstream client and the catalog take."""

from collections.abc import Collection
from typing import Any, cast

from django.conf import settings
from django.db.models import Model

from routerapp.catalog.listing import Listing
from routerapp.core.personal import names_in
from routerapp.upstream.spec import Era, Host, OAuthSpec, ServerSpec, Transport
from tenants.homes import homes_of
from tenants.models import Server, ServerState
from tenants.setting import names_of


def this_host() -> Host:
    return Host(
        env_files=tuple(settings.TOOLCRIB_ENV_FILES),
        home=settings.TOOLCRIB_HOME,
        private_paths=(*settings.TOOLCRIB_PRIVATE_PATHS, *settings.TOOLCRIB_ENV_FILES),
        allowed_networks=settings.TOOLCRIB_ALLOWED_NETWORKS,
        egress_proxy=settings.TOOLCRIB_EGRESS_PROXY,
        max_children=settings.TOOLCRIB_MAX_CHILDREN,
        idle_seconds=settings.TOOLCRIB_IDLE_SECONDS,
        watch_seconds=settings.TOOLCRIB_WATCH_SECONDS,
    )


def account_link(tenant: str, server: str) -> str:
    """Where a person connects an account. It holds no secret: whoever opens it connects their own."""
    return f"{settings.TOOLCRIB_PUBLIC_URL}/me/accounts/{tenant}/{server}/"


def state_of(server: Server) -> ServerState:
    return getattr(server, "state", None) or ServerState(server_id=server.pk)


def listing_of(server: Server) -> Listing:
    state = state_of(server)
    if known := Listing.in_memory(state.digest):
        return known
    if "listing" in state.get_deferred_fields():
        return listings_of([server])[0]
    listing = Listing(**(state.listing or {}))
    return listing.interned(state.digest) if state.digest else listing


def listings_of(servers: Collection[Server]) -> list[Listing]:
    """For servers whose listings were deferred. One query reads those that are not in memory, with their states."""
    held = [Listing.in_memory(state_of(server).digest) for server in servers]
    unread = [server for server, known in zip(servers, held, strict=True) if known is None]
    states = ServerState.objects.in_bulk([server.pk for server in unread])
    for server in unread:
        server.state = states.get(server.pk) or ServerState(server_id=server.pk)  # it may have just been removed
    return list(map(listing_of, servers))


def settings_for(frozen: Any, row: Model, **converted: Any) -> dict[str, Any]:
    """Each of the row's settings that the dataclass has a field for, with lists as tuples. `converted` replace some."""
    values = {name: getattr(row, name) for name in names_of(type(row)) if name in frozen.__dataclass_fields__}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()} | converted


def spec_of(server: Server) -> ServerSpec:
    state = state_of(server)
    detected = state.listed_revision == server.revision
    headers = {header.name: header.value for header in server.headers.all()}
    env = {value.name: value.value for value in server.env.all()}
    names = names_in([*headers.values(), *env.values()])
    if server.personal:  # or the tenant's would be sent for a person who has no token
        headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
    # The tenant's sign-in is never used for a personal server.
    has_oauth = server.personal or (server.oauth_grant and not names)
    entry = server.library_entry
    secret_inputs = [name for name, each in entry.inputs.items() if each["secret"]] if entry else []
    return ServerSpec(
        id=server.pk,
        tenant=server.tenant.slug,
        tenant_id=server.tenant_id,
        revision=server.revision.hex,
        env=env,
        headers=headers,
        oauth=oauth_of(server) if has_oauth else None,
        homes=homes_of(server) if server.sandbox else None,
        is_personal=server.personal or bool(names),
        personal_names=names,
        inputs=entry.filled(server.inputs) if entry else None,
        secret_inputs=tuple(server.inputs.get(name, "") for name in secret_inputs),
        detected_era=cast(Era, state.era) if detected else None,
        detected_transport=cast(Transport, state.transport) if detected else None,
        **settings_for(ServerSpec, server),
    )


def oauth_of(server: Server) -> OAuthSpec:
    return OAuthSpec(**settings_for(OAuthSpec, server, grant=server.oauth_grant or OAuthSpec.grant))
