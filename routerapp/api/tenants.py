"""Tenants, and a tenant's whole configuration as one document."""

from dataclasses import asdict
from typing import Any

from ninja import Router
from pydantic import BaseModel, ConfigDict, Field

from routerapp.api.access import ApiRequest, Slug, tenant_of
from routerapp.api.rules import RuleSettings
from routerapp.api.schemas import schema_of
from routerapp.api.servers import ServerSettings
from routerapp.control.edits import RowDifference, atomic_unless
from routerapp.control.importing import import_config, read_config
from routerapp.control.importing.library import LibraryDifference
from routerapp.control.representation import tenant_json
from routerapp.control.servers.changes import refuse_dropping_secrets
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
    servers: list[ServerSettings] | None = Field(None, description="With `prune`, each is a whole server.")
    rules: list[RuleSettings] | None = Field(None, description="With `prune`, each is a whole rule.")


class ConfigDifference(BaseModel):
    dry_run: bool
    tenant: dict[str, Any] = Field(description="Each changed setting's `old` and `new` value.")
    added: list[str]
    changed: dict[str, dict[str, Any]] = Field(description="For each changed server, as `tenant`.")
    removed: list[str]
    unchanged: list[str]
    warnings: list[str]
    rules: RowDifference


class ConfigFile(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"content": '{"mcpServers": {}}'}]})

    content: str = Field(description="The text of an export, or of a client's config file.")
    values: dict[str, str] = Field({}, description="For its placeholders, by name.")


class ImportDifference(ConfigDifference):
    dialect: str
    renamed: dict[str, str]
    library: LibraryDifference
    groups: dict[str, Any] = Field(description="Each changed member's or service key's `old` and `new` groups.")


@router.get("/tenants", response=list[TenantOut])
def list_tenants(request: ApiRequest) -> list[Json]:
    return [tenant_json(tenant) for tenant in Tenant.objects.visible_to(request.user)]


@router.post("/tenants", response={201: TenantOut})
def add_tenant(request: ApiRequest, body: TenantIn) -> Json:
    """For operators."""
    return tenant_json(save_tenant(request.auth, Tenant(), body.changes))


@router.get("/tenants/{slug}", response=TenantOut)
def get_tenant(request: ApiRequest, slug: Slug) -> Json:
    return tenant_json(tenant_of(request, slug))


@router.patch("/tenants/{slug}", response=TenantOut)
def change_tenant(request: ApiRequest, slug: Slug, body: TenantIn) -> Json:
    return tenant_json(save_tenant(request.auth, tenant_of(request, slug), body.changes))


@router.delete("/tenants/{slug}", response={204: None})
def delete_tenant(request: ApiRequest, slug: Slug) -> None:
    """For operators. The tenant's audit rows stay."""
    remove_tenant(request.auth, tenant_of(request, slug))


@router.get("/tenants/{slug}/config", response=Config, by_alias=True)
def get_config(request: ApiRequest, slug: Slug) -> Json:
    """The tenant's settings, servers and rules. Sending it back changes nothing."""
    return config_of(tenant_of(request, slug))


@router.put("/tenants/{slug}/config", response=ConfigDifference)
def put_config(
    request: ApiRequest, slug: Slug, body: Config, dry_run: bool = False, prune: bool = True, confirm: bool = False
) -> Json:
    """Applies all of it or none. Unless `prune` is false, servers and their settings that are left out go."""
    with atomic_unless(dry_run):
        difference = apply_config(request.auth, tenant_of(request, slug), body.changes, dry_run=dry_run, prune=prune)
        refuse_dropping_secrets(request.auth, difference.warnings, unless=dry_run or confirm)
    return {"dry_run": dry_run, **asdict(difference)}


@router.post("/tenants/{slug}/import", response=ImportDifference)
def import_file(
    request: ApiRequest,
    slug: Slug,
    body: ConfigFile,
    dry_run: bool = False,
    prune: bool = False,
    library: bool = False,
    confirm: bool = False,
) -> Json:
    """As `toolcrib import`. With `library`, an operator may change the library's entries that exist."""
    tenant = tenant_of(request, slug)
    request.auth.require_admin(tenant)
    parsed = read_config(body.content, body.values)
    with atomic_unless(dry_run):
        report = import_config(request.auth, tenant, parsed, dry_run=dry_run, prune=prune, library=library)
        refuse_dropping_secrets(request.auth, report.warnings, unless=dry_run or confirm)
    return {"dry_run": dry_run, **asdict(report)}
