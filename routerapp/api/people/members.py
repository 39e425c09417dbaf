"""Who belongs to a tenant."""

from typing import Literal
from urllib.parse import quote

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from ninja import Router, Status
from pydantic import BaseModel, Field

from routerapp.api.access import ApiRequest, Slug, found, tenant_of
from routerapp.api.schemas import Settings
from routerapp.control.access.invitations import invite
from routerapp.control.access.leaving import service_keys_left
from routerapp.control.access.members import remove_member, save_member
from routerapp.control.moments import timestamp
from routerapp.control.representation import member_json, service_keys_json
from routerapp.core.wire import Json, storable
from tenants.models import Key, Membership

router = Router(tags=["members"])
invitations_router = Router(tags=["members"])

RoleName = Literal["admin", "viewer", "member"]
# Proxies refuse a reply whose headers pass a few kilobytes.
_HEADER_LENGTH = 3000


class MemberRole(Settings):
    READ_ONLY = frozenset({"user", "service_keys"})

    role: RoleName


class Member(MemberRole):
    user: str = Field(description="The name of a user who already exists.")


class ServiceKey(BaseModel):
    tenant: str
    name: str
    id: str


class LeftBehind(BaseModel):
    service_keys: list[ServiceKey] = Field(
        [], description="Present if the user created service keys that still work in a tenant they no longer manage."
    )


class ChangedMember(LeftBehind):
    user: str
    role: RoleName


class InvitationIn(Settings):
    user: str = Field(description="A user name that nobody has yet.")
    role: RoleName = "member"


class InvitationOut(Member):
    url: str = Field(description="It sets the user's password, once, and cannot be shown again.")
    expires_at: str


def left_behind(keys: list[Key]) -> Json:
    return {"service_keys": service_keys_json(keys)} if keys else {}


def removed(response: HttpResponse, keys: list[Key]) -> Status[None]:
    """A 204 has no body, so a header names the service keys that the user leaves behind."""
    if names := ", ".join(f"{key.tenant.slug}/{quote(key.name)}" for key in keys):
        fits = len(names) <= _HEADER_LENGTH
        response["Toolcrib-Service-Keys"] = names if fits else names[:_HEADER_LENGTH].rpartition(", ")[0] + ", ..."
    return Status(204, None)


@invitations_router.post("", response={201: InvitationOut})
def invite_member(request: ApiRequest, slug: Slug, body: InvitationIn) -> Status[Json]:
    """Adds a user and makes them a member. Until they use the link, inviting them again replaces it."""
    link = invite(request.auth, body.user, tenant_of(request, slug), body.role)
    invited = {"user": link.user.username, "role": body.role}
    return Status(201, {**invited, "url": link.url, "expires_at": timestamp(link.expires_at)})


@router.get("", response=list[Member])
def list_members(request: ApiRequest, slug: Slug) -> list[Json]:
    return [member_json(member) for member in tenant_of(request, slug).memberships.select_related("user")]


@router.post("", response={201: Member})
def add_member(request: ApiRequest, slug: Slug, body: Member) -> Status[Json]:
    tenant = tenant_of(request, slug)
    user = User.objects.filter(username=storable(body.user)).first()
    if user is None:
        raise ValidationError({"user": "There is no such user. Invite them, or ask an operator to add them."})
    if tenant.memberships.filter(user=user).exists():
        raise ValidationError({"user": "This user is already a member."})
    return Status(201, member_json(save_member(request.auth, tenant, user, body.role)))


@router.get("/{user}", response=Member)
def get_member(request: ApiRequest, slug: Slug, user: str) -> Json:
    return member_json(_member(request, slug, user))


@router.patch("/{user}", response=ChangedMember, exclude_unset=True)
def change_member(request: ApiRequest, slug: Slug, user: str, body: MemberRole) -> Json:
    member = _member(request, slug, user)
    saved = save_member(request.auth, member.tenant, member.user, body.role)
    return member_json(saved) | left_behind(service_keys_left(member.user, member.tenant))


@router.delete("/{user}", response={204: None})
def delete_member(request: ApiRequest, slug: Slug, user: str, response: HttpResponse) -> Status[None]:
    """Their personal keys and apps end. The header `Toolcrib-Service-Keys` names the service keys they created."""
    return removed(response, remove_member(request.auth, _member(request, slug, user)))


def _member(request: ApiRequest, slug: str, user: str) -> Membership:
    return found(tenant_of(request, slug).memberships.filter(user__username=storable(user)).first(), "member")
