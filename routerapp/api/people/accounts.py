"""People's own accounts at personal servers. No route returns a value."""

from typing import Literal

from django.contrib.auth.models import User
from ninja import Router
from pydantic import BaseModel, ConfigDict, Field

from routerapp.api.access import ApiRequest, Slug, found, server_of
from routerapp.control.servers import accounts
from routerapp.core.wire import Json, storable
from tenants.models import Server

router = Router(tags=["accounts"])
own_router = Router(tags=["accounts"])


class AccountOut(BaseModel):
    tenant: str
    server: str
    user: str
    status: Literal["needs_account", "unknown", "starting", "ok", "needs_sign_in", "unavailable"]
    tool_count: int
    checked_at: str | None


class OwnAccount(AccountOut):
    connected: bool
    enabled: bool = Field(description="Whether the server is.")
    lacks_scope: bool = Field(description="Whether a call needed more permissions, which signing in again grants.")
    status_reason: str
    url: str = Field(description="The page that connects it.")
    destination: str = Field(description="Where the credential is sent.")
    sign_in: bool = Field(description="Whether it needs an OAuth sign-in, at `url`.")
    value_names: list[str] = Field(description="The values that it needs.")


class AccountIn(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"values": {"TOKEN": "…"}}]})

    values: dict[str, str] = Field(description="One for each `${personal:NAME}`. They are write-only.")


@router.get("", response=list[AccountOut])
def list_accounts(request: ApiRequest, slug: Slug, name: Slug) -> list[Json]:
    """Who is connected to a personal server."""
    return accounts.connected_json(server_of(request, slug, name))


@router.delete("/{user}", response={204: None})
def remove_account(request: ApiRequest, slug: Slug, name: Slug, user: str) -> None:
    """Disconnects the person, and asks the provider to revoke their tokens."""
    server = server_of(request, slug, name)
    connected = User.objects.filter(username=storable(user), accounts__server=server)
    accounts.disconnect(request.auth, server, found(connected.first(), "account"))


@own_router.get("", response=list[OwnAccount])
def list_own_accounts(request: ApiRequest) -> list[Json]:
    """One for each personal server that the token's user may call, connected or not."""
    return accounts.all_own_json(request.user)


@own_router.put("/{tenant}/{server}", response=OwnAccount)
def set_own_account(request: ApiRequest, tenant: str, server: str, body: AccountIn) -> Json:
    """Stores the values and tests them. Values that fail their test never replace working ones: that is a 422."""
    row = _server(request, tenant, server)
    accounts.save_values(request.auth, row, request.user, body.values)
    return accounts.own_json(row, request.user)


@own_router.post("/{tenant}/{server}/test", response=OwnAccount)
def test_own_account(request: ApiRequest, tenant: str, server: str) -> Json:
    row = _server(request, tenant, server)
    accounts.inspect_account(request.auth, row, request.user)
    return accounts.own_json(row, request.user)


@own_router.delete("/{tenant}/{server}", response={204: None})
def remove_own_account(request: ApiRequest, tenant: str, server: str) -> None:
    accounts.disconnect(request.auth, _server(request, tenant, server), request.user)


def _server(request: ApiRequest, slug: str, name: str) -> Server:
    return found(accounts.find_server(request.user, slug, name), "personal server")
