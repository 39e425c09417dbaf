"""The keys that open a tenant's endpoint. A key is addressed by its name or its ID."""

from typing import Literal

from ninja import Router, Status
from pydantic import BaseModel, ConfigDict, Field

from routerapp.api.access import ApiRequest, Slug, found, tenant_of
from routerapp.api.schemas import Future, schema_of
from routerapp.control.access import keys
from routerapp.control.representation import key_json
from routerapp.core.wire import Json
from tenants.models import Key

router = Router(tags=["keys"])


class BearerOut(BaseModel):
    id: str = Field(description="The secret's first characters.")
    name: str
    status: Literal["active", "expired", "revoked"]
    expires_at: str | None
    created_at: str
    last_used_at: str | None
    revoked_at: str | None


class KeySettings(schema_of(Key, leave_out=("name", "expires_at"))):  # type: ignore[misc]
    READ_ONLY = frozenset({*BearerOut.model_fields, "key", "warnings"})


class KeyIn(KeySettings):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "laptop", "expires_at": "90d"}]})

    name: str = Field("", description="Required for a new key.")
    expires_at: Future | None = Field(None, description="An ISO 8601 date or time, or a span such as 90d.")


class KeyOut(KeySettings, BearerOut):
    pass


class KeyWithSecret(KeyOut):
    key: str = Field(description="The secret. It cannot be shown again.")
    warnings: list[str] = Field(description="Why the key opens nothing, if it does not.")


@router.get("", response=list[KeyOut])
def list_keys(request: ApiRequest, slug: Slug) -> list[Json]:
    return [key_json(key) for key in tenant_of(request, slug).keys.all()]


@router.post("", response={201: KeyWithSecret})
def add_key(request: ApiRequest, slug: Slug, body: KeyIn) -> Status[Json]:
    key, secret = keys.add_key(request.auth, tenant_of(request, slug), body.changes)
    return Status(201, _with_secret(key, secret))


@router.get("/{name}", response=KeyOut)
def get_key(request: ApiRequest, slug: Slug, name: str) -> Json:
    return key_json(_key(request, slug, name))


@router.patch("/{name}", response=KeyOut)
def change_key(request: ApiRequest, slug: Slug, name: str, body: KeyIn) -> Json:
    return key_json(keys.save_key(request.auth, _key(request, slug, name), body.changes))


@router.delete("/{name}", response={204: None})
def revoke_key(request: ApiRequest, slug: Slug, name: str) -> Status[None]:
    """The key stays in the list, and its name can be used again."""
    keys.revoke_key(request.auth, _key(request, slug, name))
    return Status(204, None)


@router.post("/{name}/rotate", response=KeyWithSecret)
def rotate_key(request: ApiRequest, slug: Slug, name: str) -> Json:
    """The old secret stops working."""
    key = _key(request, slug, name)
    secret = keys.rotate_key(request.auth, key)
    return _with_secret(key, secret)


def _with_secret(key: Key, secret: str) -> Json:
    return {**key_json(key), "key": secret, "warnings": keys.key_warnings(key)}


def _key(request: ApiRequest, slug: str, name: str) -> Key:
    return found(keys.find_key(tenant_of(request, slug), name), "key")
