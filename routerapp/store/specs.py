"""A server's row as the frozen values that the upstream client and the catalog take."""

from typing import Any, cast

from django.conf import settings

from routerapp.catalog.listing import Listing
from routerapp.upstream.spec import Era, Host, OAuthSpec, ServerSpec, Transport
from tenants.models import Server, ServerState


def this_host() -> Host:
    return Host(
        env_files=tuple(settings.TOOLCRIB_ENV_FILES),
        allowed_networks=settings.TOOLCRIB_ALLOWED_NETWORKS,
        egress_proxy=settings.TOOLCRIB_EGRESS_PROXY,
        max_children=settings.TOOLCRIB_MAX_CHILDREN,
        idle_seconds=settings.TOOLCRIB_IDLE_SECONDS,
    )


def state_of(server: Server) -> ServerState:
    return getattr(server, "state", None) or ServerState(server_id=server.pk)


def listing_of(server: Server) -> Listing:
    return Listing(**(state_of(server).listing or {}))


def spec_of(server: Server) -> ServerSpec:
    state = state_of(server)
    detected = state.listed_revision == server.revision
    plain_settings = (
        *("transport", "command", "cwd", "url", "protocol", "isolation", "connect_timeout", "call_timeout"),
        *("ca_cert", "client_cert", "client_key"),
    )
    return ServerSpec(
        id=server.pk,
        tenant=server.tenant.slug,
        name=server.name,
        revision=server.revision.hex,
        args=tuple(server.args),
        env={value.name: value.value for value in server.env.all()},
        headers={header.name: header.value for header in server.headers.all()},
        oauth=oauth_of(server) if server.oauth_grant else None,
        host_access=server.host_access,
        roots=tuple(server.roots),
        client_features=None if server.client_features is None else tuple(server.client_features),
        detected_era=cast(Era, state.era) if detected else None,
        detected_transport=cast(Transport, state.transport) if detected else None,
        **{name: getattr(server, name) for name in plain_settings},
    )


def oauth_of(server: Server) -> OAuthSpec:
    fields: dict[str, Any] = {name: getattr(server, name) for name in OAuthSpec.__dataclass_fields__ if name != "grant"}
    if server.oauth_grant:
        fields["grant"] = server.oauth_grant
    return OAuthSpec(**fields)
