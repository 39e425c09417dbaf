"""Tenants, and a tenant's whole configuration as one document."""

from dataclasses import asdict
from typing import Any

from ninja import Router, Status
from pydantic import BaseModel, ConfigDict, Field

from routerapp.api.access import ApiRequest, Slug, tenant_of
from routerapp.api.schemas import schema_of
from routerapp.api.servers import ServerSettings
from routerapp.control.representation import tenant_json
from routerapp.control.tenant_config import apply_config, config_of
from routerapp.control.tenants import remove_tenant, save_tenant
from routerapp.core.wire import Json
from tenants.models import Tenant

router = Router(tags=["tenants"])


class TenantSettings(schema_of(Tenant, leave_out=("slug",))):  # type: ignore[misc]
    READ_ONLY = frozenset({"endpoint", "created_at"})


class TenantIn(TenantSettings):
    model_config = ConfigDict(json_schema_extra={"examples": [{"slug": "research"}]})

    slug: str = Field("", description="Required for a new tenant. Only an operator changes it.")


class TenantOut(TenantSettings):
    slug: str
    endpoint: str
    created_at: str


class Config(TenantSettings):
    # Not [] by default, since null stands for the default and would then remove every server.
    servers: list[ServerSettings] | None = Field(None, description="Each is a whole server: the rest is reset.")


class ConfigDifference(BaseModel):
    dry_run: bool
    tenant: dict[str, Any] = Field(description="Each changed setting's `old` and `new` value.")
    added: list[str]
    changed: dict[str, dict[str, Any]] = Field(description="For each changed server, as `tenant`.")
    removed: list[str]
    unchanged: list[str]
    warnings: list[str]


@router.get("/tenants", response=list[TenantOut])
def list_tenants(request: ApiRequest) -> list[Json]:
    return [tenant_json(tenant) for tenant in Tenant.objects.visible_to(request.user)]


@router.post("/tenants", response={201: TenantOut})
def add_tenant(request: ApiRequest, body: TenantIn) -> Status[Json]:
    """For operators."""
    return Status(201, tenant_json(save_tenant(request.auth, Tenant(), body.changes)))


@router.get("/tenants/{slug}", response=TenantOut)
def get_tenant(request: ApiRequest, slug: Slug) -> Json:
    return tenant_json(tenant_of(request, slug))


@router.patch("/tenants/{slug}", response=TenantOut)
def change_tenant(request: ApiRequest, slug: Slug, body: TenantIn) -> Json:
    return tenant_json(save_tenant(request.auth, tenant_of(request, slug), body.changes))


@router.delete("/tenants/{slug}", response={204: None})
def delete_tenant(request: ApiRequest, slug: Slug) -> Status[None]:
    """For operators. The tenant's audit rows stay."""
    remove_tenant(request.auth, tenant_of(request, slug))
    return Status(204, None)


@router.get("/tenants/{slug}/config", response=Config, by_alias=True)
def get_config(request: ApiRequest, slug: Slug) -> Json:
    """The tenant's settings and servers. Sending it back changes nothing."""
    return config_of(tenant_of(request, slug))


@router.put("/tenants/{slug}/config", response=ConfigDifference)
def put_config(request: ApiRequest, slug: Slug, body: Config, dry_run: bool = False, prune: bool = True) -> Json:
    """Applies all of it or none. Servers that `servers` does not list are removed, unless `prune` is false."""
    difference = apply_config(request.auth, tenant_of(request, slug), body.changes, dry_run=dry_run, prune=prune)
    return {"dry_run": dry_run, **asdict(difference)}
