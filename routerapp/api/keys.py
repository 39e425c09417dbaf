"""The keys that open a tenant's endpoint. A key is addressed by its name or its ID."""

from typing import Literal

from django.core.exceptions import PermissionDenied
from ninja import Router
from pydantic import BaseModel, ConfigDict, Field

from routerapp.api.access import ApiRequest, Slug, found, tenant_of
from routerapp.api.schemas import Future, schema_of
from routerapp.control.access import keys
from routerapp.control.representation import key_json
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json, storable
from tenants.models import Key, Tenant

router = Router(tags=["keys"])
own_router = Router(tags=["keys"])


class BearerOut(BaseModel):
    id: str = Field(description="The secret's first characters.")
    name: str
    status: Literal["active", "expired", "revoked"]
    expires_at: str | None
    created_at: str
    last_used_at: str | None
    revoked_at: str | None


class KeySettings(schema_of(Key, leave_out=("name", "expires_at"))):  # type: ignore[misc]
    READ_ONLY = frozenset({*BearerOut.model_fields, "key", "user", "warnings"})


class KeyIn(KeySettings):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "laptop", "expires_at": "90d"}]})

    name: str = Field("", description="Required for a new key.")
    expires_at: Future | None = Field(None, description="An ISO 8601 date or time, or a span such as 90d.")


class NewKey(KeyIn):
    user: str | None = Field(None, description="Your own user name, for a personal key. Null makes a service key.")


class NewOwnKey(KeyIn):
    model_config = ConfigDict(json_schema_extra={"examples": [{"tenant": "default", "name": "laptop"}]})

    tenant: str


class KeyOut(KeySettings, BearerOut):
    user: str | None = Field(description="Whom a personal key acts as. Null for a service key.")


class KeyWithSecret(KeyOut):
    key: str = Field(description="The secret. It cannot be shown again.")
    warnings: list[str] = Field(description="Why the key opens nothing, if it does not.")


class OwnKey(KeyOut):
    tenant: str


class OwnKeyWithSecret(KeyWithSecret):
    tenant: str


@router.get("", response=list[KeyOut])
def list_keys(request: ApiRequest, slug: Slug) -> list[Json]:
    return [key_json(key) for key in tenant_of(request, slug).keys.select_related("user")]


@router.post("", response={201: KeyWithSecret})
def add_key(request: ApiRequest, slug: Slug, body: NewKey) -> Json:
    changes = body.changes
    if (owner := changes.pop("user", None)) not in (None, request.user.username):
        raise PermissionDenied("Only its owner, or the command line, may create a personal key.")
    key, secret = keys.add_key(request.auth, tenant_of(request, slug), changes, request.user if owner else None)
    return _with_secret(key, secret)


@router.get("/{name}", response=KeyOut)
def get_key(request: ApiRequest, slug: Slug, name: str) -> Json:
    return key_json(key_of(request, slug, name))


@router.patch("/{name}", response=KeyOut)
def change_key(request: ApiRequest, slug: Slug, name: str, body: KeyIn) -> Json:
    return key_json(keys.save_key(request.auth, key_of(request, slug, name), body.changes))


@router.delete("/{name}", response={204: None})
def revoke_key(request: ApiRequest, slug: Slug, name: str) -> None:
    """The key stays in the list, and its name can be used again."""
    keys.revoke_key(request.auth, key_of(request, slug, name))


@router.post("/{name}/rotate", response=KeyWithSecret)
def rotate_key(request: ApiRequest, slug: Slug, name: str) -> Json:
    """The old secret stops working."""
    key = key_of(request, slug, name)
    secret = keys.rotate_key(request.auth, key)
    return _with_secret(key, secret)


@own_router.get("", response=list[OwnKey])
def list_own_keys(request: ApiRequest) -> list[Json]:
    """The personal keys of the token's user, in every tenant."""
    return [key_json(key) | {"tenant": key.tenant.slug} for key in request.user.keys.select_related("tenant")]


@own_router.post("", response={201: OwnKeyWithSecret})
def add_own_key(request: ApiRequest, body: NewOwnKey) -> Json:
    """In a tenant of which you are a member or an admin. Afterwards only an admin can change its settings."""
    changes = body.changes
    tenant = found(
        Tenant.objects.usable_by(request.user).filter(slug=storable(changes.pop("tenant"))).first(), "tenant"
    )
    return _with_secret(*keys.add_key(request.auth, tenant, changes, request.user)) | {"tenant": tenant.slug}


@own_router.delete("/{name}", response={204: None})
def revoke_own_key(request: ApiRequest, name: str) -> None:
    keys.revoke_key(request.auth, _own_key(request, name))


@own_router.post("/{name}/rotate", response=OwnKeyWithSecret)
def rotate_own_key(request: ApiRequest, name: str) -> Json:
    """The old secret stops working, and the settings stay."""
    key = _own_key(request, name)
    return _with_secret(key, keys.rotate_key(request.auth, key)) | {"tenant": key.tenant.slug}


def _own_key(request: ApiRequest, name_or_id: str) -> Key:
    wanted, own = storable(name_or_id), request.user.keys
    matches = list(own.filter(public_id=wanted)) or list(own.filter(name=wanted, revoked_at=None))
    if len(matches) > 1:
        raise ToolcribError("You have a key of this name in several tenants. Give its ID.")
    return found(next(iter(matches), None), "key")


def _with_secret(key: Key, secret: str) -> Json:
    return {**key_json(key), "key": secret, "warnings": keys.key_warnings(key)}


def key_of(request: ApiRequest, slug: str, name: str) -> Key:
    return found(keys.find_key(tenant_of(request, slug), name), "key")
