"""How the gateway authenticates to a server, as lists show it."""

from typing import Literal

from routerapp.catalog.listing import ServerStatus
from routerapp.store.specs import state_of
from tenants.models import Server

AuthState = Literal["none", "header", "client_credentials", "signed_in", "needs_sign_in", "personal"]


def auth_state(server: Server) -> AuthState:
    """From what is stored: it contacts nobody and decrypts no token."""
    if server.is_personal:
        return "personal"
    if server.transport == Server.Transport.STDIO:
        return "none"
    if server.oauth_grant == Server.Grant.CLIENT_CREDENTIALS:
        return "client_credentials"
    if state_of(server).status == ServerStatus.NEEDS_SIGN_IN:
        return "needs_sign_in"
    if server.oauth_grant and server.credentials.filter(kind="tokens").exists():
        return "signed_in"
    if has_authorization_header(server):
        return "header"
    return "needs_sign_in" if server.oauth_grant and state_of(server).status != ServerStatus.OK else "none"


def has_authorization_header(server: Server) -> bool:
    return any(header.name.lower() == "authorization" for header in server.headers.all())
