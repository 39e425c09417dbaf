"""Who belongs to a tenant."""

from typing import Literal

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from ninja import Router, Status
from pydantic import Field

from routerapp.api.access import ApiRequest, Slug, found, tenant_of
from routerapp.api.schemas import Settings
from routerapp.control.access.members import remove_member, save_member
from routerapp.control.representation import member_json
from routerapp.core.wire import Json, storable
from tenants.models import Membership

router = Router(tags=["members"])


class MemberRole(Settings):
    READ_ONLY = frozenset({"user"})

    role: Literal["admin", "viewer", "member"]


class Member(MemberRole):
    user: str = Field(description="The name of a user who already exists.")


@router.get("", response=list[Member])
def list_members(request: ApiRequest, slug: Slug) -> list[Json]:
    return [member_json(member) for member in tenant_of(request, slug).memberships.select_related("user")]


@router.post("", response={201: Member})
def add_member(request: ApiRequest, slug: Slug, body: Member) -> Status[Json]:
    tenant = tenant_of(request, slug)
    user = User.objects.filter(username=storable(body.user)).first()
    if user is None:
        raise ValidationError({"user": "There is no such user. An operator adds users."})
    if tenant.memberships.filter(user=user).exists():
        raise ValidationError({"user": "This user is already a member."})
    return Status(201, member_json(save_member(request.auth, tenant, user, body.role)))


@router.get("/{user}", response=Member)
def get_member(request: ApiRequest, slug: Slug, user: str) -> Json:
    return member_json(_member(request, slug, user))


@router.patch("/{user}", response=Member)
def change_member(request: ApiRequest, slug: Slug, user: str, body: MemberRole) -> Json:
    member = _member(request, slug, user)
    return member_json(save_member(request.auth, member.tenant, member.user, body.role))


@router.delete("/{user}", response={204: None})
def delete_member(request: ApiRequest, slug: Slug, user: str) -> Status[None]:
    remove_member(request.auth, _member(request, slug, user))
    return Status(204, None)


def _member(request: ApiRequest, slug: str, user: str) -> Membership:
    return found(tenant_of(request, slug).memberships.filter(user__username=storable(user)).first(), "member")
