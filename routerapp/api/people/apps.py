"""Apps: the clients that people have let in through OAuth. An app is addressed by its ID."""

from typing import Literal

from ninja import Router
from pydantic import BaseModel, ConfigDict, Field

from routerapp.api.access import ApiRequest, Slug, found, tenant_of
from routerapp.api.schemas import schema_of
from routerapp.control.access import apps
from routerapp.control.representation import app_json
from routerapp.core.wire import Json
from tenants.models import App

router = Router(tags=["apps"])
own_router = Router(tags=["apps"])


class AppFacts(BaseModel):
    id: str = Field(description="The audit log's `key_id`.")
    tenant: str
    user: str
    client: str = Field(description="The name that the client gave itself.")
    client_id: str
    status: Literal["active", "expired", "revoked"]
    expires_at: str = Field(description="Each log-in of its person puts this off.")
    created_at: str
    last_used_at: str | None
    revoked_at: str | None


class AppIn(schema_of(App)):  # type: ignore[misc]
    READ_ONLY = frozenset(AppFacts.model_fields)

    model_config = ConfigDict(json_schema_extra={"examples": [{"read_only": True}]})


class AppOut(AppIn, AppFacts):
    pass


@router.get("", response=list[AppOut])
def list_apps(request: ApiRequest, slug: Slug) -> list[Json]:
    return [app_json(app) for app in tenant_of(request, slug).apps.select_related("user")]


@router.get("/{id}", response=AppOut)
def get_app(request: ApiRequest, slug: Slug, id: str) -> Json:
    return app_json(app_of(request, slug, id))


@router.patch("/{id}", response=AppOut)
def change_app(request: ApiRequest, slug: Slug, id: str, body: AppIn) -> Json:
    return app_json(apps.save_app(request.auth, app_of(request, slug, id), body.changes))


@router.delete("/{id}", response={204: None})
def revoke_app(request: ApiRequest, slug: Slug, id: str) -> None:
    """Its tokens stop working. If its person lets it in again, it keeps its ID and settings."""
    apps.revoke_app(request.auth, app_of(request, slug, id))


@own_router.get("", response=list[AppOut])
def list_own_apps(request: ApiRequest) -> list[Json]:
    return [app_json(app) for app in request.user.apps.select_related("tenant")]


@own_router.delete("/{id}", response={204: None})
def revoke_own_app(request: ApiRequest, id: str) -> None:
    apps.revoke_app(request.auth, found(apps.find_app(request.user.apps.all(), id), "app"))


def app_of(request: ApiRequest, slug: str, id: str) -> App:
    return found(apps.find_app(tenant_of(request, slug).apps.all(), id), "app")
