"""Signs a server in and out. These reach the network, so call them outside a transaction."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypeVar

from django.conf import settings
from django.db import transaction

from routerapp.control.actor import Actor
from routerapp.control.records.history import record
from routerapp.control.servers.auth_state import has_authorization_header
from routerapp.control.servers.inspection import inspect_server
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json
from routerapp.store.credentials import auth_for, document_url, oauth_session_of
from routerapp.store.specs import account_link, oauth_of, spec_of, this_host
from routerapp.store.states import record_failure, record_listing
from routerapp.upstream.errors import SignInNeededError, UpstreamError
from routerapp.upstream.probe import probe
from routerapp.upstream.spec import ServerSpec
from routerapp.upstream.variables import Expansion, expand
from tenants.fields import check_keys
from tenants.models import Server
from tenants.revisions import touch_server

if TYPE_CHECKING:
    from mcp.client.oauth import AuthorizationRequest

    from routerapp.upstream.oauth.session import OAuthSession, Provider

T = TypeVar("T")

# Each provider gets a path of its own, so that one cannot pass off another's answer as its own (RFC 9700, 4.4.2.2).
CALLBACK_PATH = "/oauth/callback/{issuer_hash}"
LOOPBACK_REDIRECT_URI = f"http://127.0.0.1{CALLBACK_PATH}"


def client_document() -> Json | None:
    """What a provider fetches to learn who we are, if our client ID is a URL."""
    from routerapp.upstream.oauth.session import ClientDocument

    if not (url := document_url()):
        return None
    return ClientDocument(url).content(settings.TOOLCRIB_PUBLIC_URL + CALLBACK_PATH, LOOPBACK_REDIRECT_URI)


def offers_sign_in(server: Server) -> Literal["required", "optional"] | None:
    """Whether a server, as it is set up, would take a person's sign-in. It waits only briefly.

    "optional" means that it lists its tools without one. Some, such as Google's, still refuse every call.
    """
    has_its_way_in = server.oauth_grant == Server.Grant.CLIENT_CREDENTIALS or has_authorization_header(server)
    seconds = settings.TOOLCRIB_PROBE_SECONDS
    if (
        has_its_way_in
        or server.is_personal
        or server.transport == Server.Transport.STDIO
        or not server.enabled
        or not seconds
    ):
        return None
    spec, is_refused = spec_of(server), False
    with suppress(UpstreamError, TimeoutError):
        try:
            found = asyncio.run(asyncio.wait_for(probe(spec, this_host(), auth_for), seconds))
            record_listing(spec, found.listing, found.era, found.transport)
        except SignInNeededError as error:
            record_failure(spec, error)
            is_refused = True
        if _run(server, lambda session: asyncio.wait_for(session.provider(""), seconds)).is_advertised:
            return "required" if is_refused else "optional"
    return None


def stored_redirect_uri(server: Server) -> str:
    _require_shared_http(server)
    expanded = expand(_signing_in(server), this_host()).oauth
    return expanded.redirect_uri if expanded else ""


def require_rights(actor: Actor, server: Server) -> None:
    actor.require_admin(server.tenant)
    _require_shared_http(server)
    if (server.host_access or server.library_entry) and not server.oauth_grant and has_authorization_header(server):
        kind = "from the library" if server.library_entry else "with host access"
        actor.require_operator(f"replace the Authorization header of a server {kind} by a sign-in")
    if server.host_access and "${" in server.address:  # the browser would be shown the expanded URL
        actor.require_operator("sign in to a server whose URL holds a variable")


def find_provider(actor: Actor, server: Server, redirect_uri: str) -> "Provider":
    require_rights(actor, server)
    return _run(server, lambda session: session.provider(redirect_uri))


def begin(actor: Actor, server: Server, redirect_uri: str, browser: str) -> "AuthorizationRequest":
    """`browser` is a secret that only the one who begins will be able to give to `finish`."""
    require_rights(actor, server)
    if server.oauth_grant == Server.Grant.CLIENT_CREDENTIALS:
        raise ToolcribError(f"{server.name} uses client credentials, so nobody signs in to it in a browser.")
    check_keys()
    return _run(server, lambda session: session.begin(redirect_uri, browser))


def finish(actor: Actor, server: Server, callback_url: str, browser: str) -> None:
    require_rights(actor, server)
    _run(server, lambda session: session.finish(callback_url, browser))
    Server.objects.filter(pk=server.pk, oauth_grant="").update(oauth_grant=Server.Grant.AUTHORIZATION_CODE)
    _changed(actor, server, "sign in")


def fetch_token(actor: Actor, server: Server) -> None:
    """A sign-in for the client credentials grant, which otherwise happens by itself at the first call."""
    actor.require_admin(server.tenant)
    _require_shared_http(server)
    _run(server, lambda session: session.fetch_token())
    _changed(actor, server, "sign in")


def sign_out(actor: Actor, server: Server, reset_client: bool = False) -> bool:
    """True if the provider revoked the tokens too. A reset also forgets which provider the client belongs to."""
    actor.require_admin(server.tenant)
    _require_shared_http(server)
    check_keys()
    revoked = False
    if server.credentials.filter(kind__in=["tokens", "grant_tokens"]).exists():
        with suppress(UpstreamError):  # the tokens go even if the provider cannot be told
            revoked = _run(server, lambda session: session.revoke())
    server.credentials.exclude(kind__in=[] if reset_client else ["issuer"]).delete()
    _changed(actor, server, "reset client" if reset_client else "sign out")
    return revoked


def _require_shared_http(server: Server) -> None:
    if server.is_personal:
        link = account_link(server.tenant.slug, server.name)
        raise ToolcribError(f"{server.name} is personal, so the tenant has no sign-in. Each person connects at {link}")
    if server.transport == Server.Transport.STDIO:
        raise ToolcribError(f"{server.name} is a stdio server. Only an HTTP server has an OAuth sign-in.")


def _signing_in(server: Server) -> ServerSpec:
    """With its OAuth fields, even if no sign-in has set its grant yet."""
    return replace(spec_of(server), oauth=oauth_of(server))


def _run(server: Server, step: Callable[["OAuthSession"], Awaitable[T]]) -> T:
    return run_step(_signing_in(server), step)


def run_step(spec: ServerSpec, step: Callable[["OAuthSession"], Awaitable[T]]) -> T:
    """One step of a sign-in, for the account that `spec` is for. Its errors hold no secret."""
    expansion = Expansion(spec, this_host())
    expanded = expansion.expanded()

    async def run() -> T:
        return await step(oauth_session_of(expanded))

    try:
        return asyncio.run(run())
    except UpstreamError as error:
        raise error.reworded(expansion.known_secrets(expanded)(str(error)), "") from None


def _changed(actor: Actor, server: Server, action: str) -> None:
    with transaction.atomic():
        touch_server(server.pk)
        record(actor, server.tenant, action, "server", server.name)
    server.refresh_from_db()
    if server.enabled:
        inspect_server(actor, server)
