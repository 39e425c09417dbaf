"""Who belongs to a tenant."""

from typing import Literal
from urllib.parse import quote

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse
from ninja import Router
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from routerapp.api.access import ApiRequest, Slug, found, tenant_of
from routerapp.api.schemas import Settings
from routerapp.control.access.invitations import invite
from routerapp.control.access.leaving import service_keys_left
from routerapp.control.access.members import remove_member, save_member, set_groups
from routerapp.control.representation import member_json
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json, storable
from tenants.models import Key, Membership

router = Router(tags=["members"])
invitations_router = Router(tags=["members"])

RoleName = Literal["admin", "viewer", "member"]
# Proxies refuse a reply whose headers pass a few kilobytes.
_HEADER_LENGTH = 3000
CONFIRM_HELP = "Write-only. The user is the person you mean, although another tenant's admin invited them."


class MemberSettings(Settings):
    READ_ONLY = frozenset({"user", "service_keys"})

    groups: list[str] = Field([], description="Those given by hand in this tenant, beside the identity provider's.")


class MemberChanges(MemberSettings):
    role: RoleName | SkipJsonSchema[None] = None


class Member(MemberSettings):
    role: RoleName
    user: str = Field(description="The name of a user who already exists.")


class NewMember(Member):
    confirm: bool = Field(False, description=CONFIRM_HELP)


class ServiceKey(BaseModel):
    tenant: str
    name: str
    id: str


class LeftBehind(BaseModel):
    service_keys: list[ServiceKey] = Field(
        [], description="The working service keys whose secret the user saw, in tenants they no longer manage."
    )


class ChangedMember(LeftBehind):
    user: str
    role: RoleName
    groups: list[str]


class InvitationIn(MemberSettings):
    READ_ONLY = frozenset()

    user: str = Field(description="A user name that nobody has yet.")
    role: RoleName = "member"


class InvitationOut(Member):
    url: str = Field(description="It sets the user's password, once, and cannot be shown again.")
    expires_at: str


def left_behind(keys: list[Key]) -> Json:
    named = [{"tenant": key.tenant.slug, "name": key.name, "id": key.public_id} for key in keys]
    return {"service_keys": named} if keys else {}


def name_left_behind(response: HttpResponse, keys: list[Key]) -> None:
    """A 204 has no body, so a header names the service keys that the user leaves behind."""
    if names := ", ".join(f"{key.tenant.slug}/{quote(key.name)}" for key in keys):
        fits = len(names) <= _HEADER_LENGTH
        response["Toolcrib-Service-Keys"] = names if fits else names[:_HEADER_LENGTH].rpartition(", ")[0] + ", ..."


@invitations_router.post("", response={201: InvitationOut})
def invite_member(request: ApiRequest, slug: Slug, body: InvitationIn) -> Json:
    """Adds a user and makes them a member. Until they use the link, inviting them again replaces it."""
    with transaction.atomic():
        link = invite(request.auth, body.user, tenant_of(request, slug), body.role)
        invited = _with_groups(request, member_of(request, slug, link.user.username), body)
    return {**invited, "url": link.url, "expires_at": timestamp(link.expires_at)}


@router.get("", response=list[Member])
def list_members(request: ApiRequest, slug: Slug) -> list[Json]:
    return [member_json(member) for member in tenant_of(request, slug).memberships.select_related("user")]


@router.post("", response={201: Member})
def add_member(request: ApiRequest, slug: Slug, body: NewMember) -> Json:
    tenant = tenant_of(request, slug)
    user = User.objects.filter(username=storable(body.user)).first()
    if user is None:
        raise ValidationError({"user": "There is no such user. Invite them, or ask an operator to add them."})
    if tenant.memberships.filter(user=user).exists():
        raise ValidationError({"user": "This user is already a member."})
    with transaction.atomic():
        member = save_member(request.auth, tenant, user, body.role, confirm=body.confirm)
        return _with_groups(request, member, body)


@router.get("/{user}", response=Member)
def get_member(request: ApiRequest, slug: Slug, user: str) -> Json:
    return member_json(member_of(request, slug, user))


@router.patch("/{user}", response=ChangedMember, exclude_unset=True)
def change_member(request: ApiRequest, slug: Slug, user: str, body: MemberChanges) -> Json:
    member = member_of(request, slug, user)
    if body.role:
        member = save_member(request.auth, member.tenant, member.user, body.role)
    return _with_groups(request, member, body) | left_behind(service_keys_left(member.user, member.tenant))


@router.delete("/{user}", response={204: None})
def delete_member(request: ApiRequest, slug: Slug, user: str, response: HttpResponse) -> None:
    """Their personal keys and apps end. The header `Toolcrib-Service-Keys` names the service keys they saw."""
    name_left_behind(response, remove_member(request.auth, member_of(request, slug, user)))


def _with_groups(request: ApiRequest, member: Membership, body: MemberSettings) -> Json:
    return member_json(set_groups(request.auth, member, body.groups) if "groups" in body.changes else member)


def member_of(request: ApiRequest, slug: str, user: str) -> Membership:
    return found(tenant_of(request, slug).memberships.filter(user__username=storable(user)).first(), "member")
