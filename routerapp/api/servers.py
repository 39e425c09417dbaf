"""A tenant's servers, and signing in to them."""

from typing import Any, Literal
from urllib.parse import urljoin

from django.conf import settings
from django.db import transaction
from django.urls import reverse
from ninja import Router
from pydantic import BaseModel, ConfigDict, Field

from routerapp.api.access import ApiRequest, Slug, server_of, tenant_of
from routerapp.api.schemas import schema_of
from routerapp.control.representation import server_json, servers_of
from routerapp.control.servers import sign_in
from routerapp.control.servers.auth_state import AuthState, auth_state
from routerapp.control.servers.changes import check_server, refuse_dropping_secrets, remove_server, save_server
from routerapp.control.servers.inspection import inspect_server, tools_json
from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from tenants.models import Server, Tenant

router = Router(tags=["servers"], by_alias=True)

SECRET_VALUES = f"The whole mapping. Values are write-only: they read as {MASK}, and sending that keeps the stored one."


class ServerSettings(schema_of(Server)):  # type: ignore[misc]
    READ_ONLY = frozenset(
        {"status", "status_reason", "stderr_tail", "auth", "tool_count", "checked_at", "warnings", "missing_inputs"}
    )
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "wiki", "url": "https://wiki.example.com/mcp"}]})

    name: str = Field("", description="Required for a new server.")
    env: dict[str, str] = Field({}, description=SECRET_VALUES)
    headers: dict[str, str] = Field({}, description=SECRET_VALUES)
    library_entry: str | None = Field(
        None, description="The entry that a new server is made from. It sets the connection."
    )
    inputs: dict[str, str] = Field(
        {}, description=f"The whole mapping of the entry's inputs. A secret reads as {MASK}."
    )


class ServerOut(ServerSettings):
    status: Literal["unknown", "starting", "ok", "needs_sign_in", "needs_account", "unavailable", "disabled"]
    status_reason: str
    missing_inputs: list[str] = Field(description="Those that its library entry has come to require.")
    stderr_tail: str
    auth: AuthState
    tool_count: int
    checked_at: str | None


class SavedServer(ServerOut):
    warnings: list[str]


class ConnectionTest(BaseModel):
    ok: bool
    error: str
    stderr_tail: str
    tool_count: int
    protocol: Literal["handshake", "stateless"] | None
    duration_ms: float
    warnings: list[str]


class ToolOut(BaseModel):
    name: str
    shown_name: str = Field(description="What agents call it, which an override may change.")
    description: str
    exposed: bool
    rule: str = Field(description="What exposes or hides the tool.")
    input_schema: Any


@router.get("", response=list[ServerOut])
def list_servers(request: ApiRequest, slug: Slug) -> list[Json]:
    tenant = tenant_of(request, slug)
    withheld = _withheld(request, tenant)
    return [server_json(server) | withheld for server in servers_of(tenant)]


@router.post("", response={201: SavedServer})
def add_server(request: ApiRequest, slug: Slug, body: ServerSettings) -> Json:
    return _saved(request, Server(tenant=tenant_of(request, slug)), body)


@router.get("/{name}", response=ServerOut)
def get_server(request: ApiRequest, slug: Slug, name: str) -> Json:
    server = server_of(request, slug, name)
    return server_json(server) | _withheld(request, server.tenant)


@router.patch("/{name}", response=SavedServer)
def change_server(
    request: ApiRequest, slug: Slug, name: str, body: ServerSettings, dry_run: bool = False, confirm: bool = False
) -> Json:
    """A new origin needs the secrets again, or `confirm` to drop them. A dry run only gives the `warnings`."""
    server = server_of(request, slug, name)
    if dry_run:
        return {**server_json(server), "warnings": check_server(request.auth, server, body.changes)}
    return _saved(request, server, body, confirm)


@router.delete("/{name}", response={204: None})
def delete_server(request: ApiRequest, slug: Slug, name: str) -> None:
    remove_server(request.auth, server_of(request, slug, name))


@router.post("/{name}/test", response=ConnectionTest)
def test_server(request: ApiRequest, slug: Slug, name: str) -> Json:
    """Connects now, even to a disabled server. A failure is a 200 whose `ok` is false."""
    return inspect_server(request.auth, server_of(request, slug, name)).as_json()


@router.post("/{name}/refresh", response=SavedServer)
def refresh_server(request: ApiRequest, slug: Slug, name: str) -> Json:
    """Lists the server's tools again. A failure is a 502, and the stored tools stay."""
    inspection = inspect_server(request.auth, server_of(request, slug, name))
    if inspection.error:
        raise inspection.error
    return {**server_json(inspection.server), "warnings": inspection.warnings}


@router.get("/{name}/tools", response=list[ToolOut])
def list_tools(request: ApiRequest, slug: Slug, name: str) -> list[Json]:
    """As last listed, filtered ones too. A new server has none until a client, `test` or `refresh` reaches it."""
    return tools_json(server_of(request, slug, name))


def _withheld(request: ApiRequest, tenant: Tenant) -> Json:
    """A server may log the arguments of calls, which a viewer must not read."""
    return {} if request.auth.manages(tenant) else {"stderr_tail": ""}


def _saved(request: ApiRequest, server: Server, body: ServerSettings, confirm: bool = False) -> Json:
    with transaction.atomic():
        warnings = save_server(request.auth, server, body.changes)
        refuse_dropping_secrets(request.auth, warnings, unless=confirm)
    return {**server_json(server), "warnings": warnings}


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
    return SignIn(auth=auth_state(server), url=urljoin(settings.TOOLCRIB_PUBLIC_URL, page))


@router.post("/{name}/sign-out", response=SignOut)
def sign_out_server(request: ApiRequest, slug: Slug, name: str, reset_client: bool = False) -> SignOut:
    """Removes the OAuth tokens. `reset_client` also forgets which provider the client belongs to."""
    server = server_of(request, slug, name)
    revoked = sign_in.sign_out(request.auth, server, reset_client)
    return SignOut(auth=auth_state(server), revoked=revoked)
