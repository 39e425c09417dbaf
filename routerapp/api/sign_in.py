"""Signs a tenant's servers in and out."""

from django.conf import settings
from django.urls import reverse
from ninja import Router
from pydantic import BaseModel, Field

from routerapp.api.access import ApiRequest, Slug, server_of
from routerapp.control.servers import sign_in
from routerapp.control.servers.auth_state import AuthState, auth_state
from tenants.models import Server

router = Router(tags=["servers"])


class SignIn(BaseModel):
    auth: AuthState
    url: str | None = Field(description="The page where a person signs in. Null for client credentials.")


class SignOut(BaseModel):
    auth: AuthState
    revoked: bool = Field(description="Whether the provider revoked the tokens too.")


@router.post("/{name}/sign-in", response=SignIn)
def sign_in_server(request: ApiRequest, slug: Slug, name: str) -> SignIn:
    """Fetches a client credentials token now. Any other sign-in must begin and end in one browser, at `url`."""
    server = server_of(request, slug, name)
    if server.oauth_grant == Server.Grant.CLIENT_CREDENTIALS:
        sign_in.fetch_token(request.auth, server)
        return SignIn(auth=auth_state(server), url=None)
    sign_in.require_rights(request.auth, server)
    page = reverse("admin:tenants_server_sign_in", args=[server.pk])
    return SignIn(auth=auth_state(server), url=settings.TOOLCRIB_PUBLIC_URL + page)


@router.post("/{name}/sign-out", response=SignOut)
def sign_out_server(request: ApiRequest, slug: Slug, name: str, reset_client: bool = False) -> SignOut:
    """Removes the OAuth tokens. `reset_client` also forgets which provider the client belongs to."""
    server = server_of(request, slug, name)
    revoked = sign_in.sign_out(request.auth, server, reset_client)
    return SignOut(auth=auth_state(server), revoked=revoked)
