"""Stored rows as SCIM resources, and back."""

from typing import Any

import scim2_models as scim
from pydantic import field_validator

from routerapp.core.wire import Json
from tenants.models import ScimGroup, ScimUser


class EnterpriseUser(scim.EnterpriseUser):
    @field_validator("manager", mode="before")
    @classmethod
    def _from_id(cls, manager: object) -> object:
        """Entra sends the manager's ID alone."""
        return {"value": manager} if isinstance(manager, str) else manager


User = scim.User[EnterpriseUser]


def user_resource(row: ScimUser) -> scim.Resource[Any]:
    attributes = dict(row.attributes)
    # An operator has activated the user since. If that were hidden, the provider could not deactivate them again.
    if attributes.get("active") is False and row.identity.user.is_active:
        attributes["active"] = True
    return User.model_validate(attributes | {"id": row.public_id, "meta": _meta(row, "User")})


def attributes_of(user: scim.Resource[Any]) -> Json:
    """Okta sends a password even if it is not asked to."""
    return user.model_dump(exclude={"id", "meta", "password", "groups"})


def group_resource(row: ScimGroup, with_members: bool) -> scim.Group:
    ids = row.members.order_by("pk").values_list("person__public_id", flat=True) if with_members else []
    return scim.Group(
        id=row.public_id,
        meta=_meta(row, "Group"),
        external_id=row.external_id or None,
        display_name=row.display_name,
        members=[scim.GroupMember(value=each, ref=None, type="User") for each in ids],
    )


def _meta(row: ScimUser | ScimGroup, kind: str) -> scim.Meta:
    return scim.Meta(resource_type=kind, created=row.created_at, last_modified=row.modified_at)
