"""Gives people the roles that their groups at the identity provider stand for."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from routerapp.control.access.leaving import end_access_in, end_void_invitations
from routerapp.control.access.members import update_staff
from routerapp.control.access.users import save_user
from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.records.history import record_each
from routerapp.core.wire import storable
from tenants.models import Identity, Membership, Tenant
from tenants.models.base import CALLING_ROLES, Role, sign_in_span
from tenants.models.provisioning import provisioned_groups
from tenants.revisions import hold_tenant, touch_people

PROVIDER = Actor("single sign-on", "sso")
# Of several roles in one tenant, the first of these is given.
_PRECEDENCE = (Role.ADMIN, Role.MEMBER, Role.VIEWER)


class _Given(NamedTuple):
    role: str
    confirmed_at: datetime


@transaction.atomic
def apply_groups(identity: Identity, groups: Collection[str], actor: Actor = PROVIDER) -> None:
    """With those from SCIM, these are all of the person's groups now. What other groups gave them ends."""
    user = locked(identity.user)
    identity.refresh_from_db()
    identity.user = user
    regroup(actor, {identity: groups})


def regroup(actor: Actor, claimed: Mapping[Identity, Collection[str]]) -> None:
    """`apply_groups` for many people, in a few queries. The caller holds their users' rows."""
    provisioned = provisioned_groups(claimed)
    groups = {identity: {*claimed[identity], *provisioned[identity.pk]} for identity in claimed}
    _store(groups)
    # An operator keeps their keys whatever their roles. So that right is given before roles change, and taken after.
    for identity in groups:
        if identity.user.is_superuser:
            identity.save()  # so that every tenant's roster learns when their rights lapse
        elif _makes_operator(groups[identity]):
            _set_operator(actor, identity, True)
    wanted = _wanted_roles(groups, provisioned)
    for tenant in Tenant.objects.filter(pk__in=wanted).order_by("pk"):
        _set_roles(actor, tenant, wanted[tenant.pk])
    for identity in groups:
        if identity.operator_from_group and not _makes_operator(groups[identity]):
            _set_operator(actor, identity, False)


def give_access(groups: Collection[str]) -> bool:
    return _makes_operator(groups) or bool(_roles_of(groups, _mappings()))


def _makes_operator(groups: Collection[str]) -> bool:
    return bool(settings.TOOLCRIB_OIDC_OPERATOR_GROUP) and settings.TOOLCRIB_OIDC_OPERATOR_GROUP in groups


def _mappings() -> dict[int, dict[str, str]]:
    return dict(Tenant.objects.values_list("pk", "sso_groups"))


def _roles_of(groups: Collection[str], mappings: Mapping[int, Mapping[str, str]]) -> dict[int, str]:
    roles = {}
    for tenant_id, mapping in mappings.items():
        if given := [role for group, role in mapping.items() if group in groups]:
            roles[tenant_id] = min(given, key=_PRECEDENCE.index)
    return roles


def _store(groups: Mapping[Identity, Collection[str]]) -> None:
    now, changed = timezone.now(), []
    alike = defaultdict[tuple[str, ...], list[int]](list)
    for identity in groups:
        names = sorted(set(map(storable, groups[identity])))
        if names != identity.groups:
            changed.append(identity.user_id)
        identity.groups, identity.confirmed_at = names, now
        alike[tuple(names)].append(identity.pk)
    for shared, pks in alike.items():
        Identity.objects.filter(pk__in=pks).update(groups=list(shared), confirmed_at=now)
    touch_people(changed)


def _set_operator(actor: Actor, identity: Identity, is_operator: bool) -> None:
    save_user(actor, identity.user, {"is_superuser": is_operator})
    identity.operator_from_group = is_operator
    identity.save()


def _wanted_roles(
    groups: Mapping[Identity, Collection[str]], provisioned: Mapping[int, Collection[str]]
) -> dict[int, dict[User, _Given | None]]:
    """By the tenant's id. None for a member to whom no group gives a role there."""
    users = {identity.user_id: identity.user for identity in groups}
    wanted = defaultdict[int, dict[User, _Given | None]](dict)
    for tenant_id, user_id in Membership.objects.filter(user__in=users, from_group=True).values_list("tenant", "user"):
        wanted[tenant_id][users[user_id]] = None
    mappings = _mappings()
    for identity in groups:
        from_scim = _roles_of(provisioned[identity.pk], mappings)
        for tenant_id, role in _roles_of(groups[identity], mappings).items():
            # SCIM speaks only for its own groups. The others are as old as the last log-in or re-check.
            confirmed_at = identity.confirmed_at if from_scim.get(tenant_id) == role else identity.vouched_at
            wanted[tenant_id][identity.user] = _Given(role, confirmed_at)
    return wanted


def _set_roles(actor: Actor, tenant: Tenant, wanted: Mapping[User, _Given | None]) -> None:
    """A membership that was made by hand is left as it is."""
    hold_tenant(pk=tenant.pk)
    stored = {member.user_id: member for member in tenant.memberships.filter(user__in=wanted)}
    saved, moves = [], {}
    for user, given in wanted.items():
        member = stored.get(user.pk)
        if member and not member.from_group:
            continue
        if given and not (member and _is_current(member, given)):
            saved.append(Membership(tenant=tenant, user=user, from_group=True, **given._asdict()))
        old, new = member.role if member else None, given.role if given else None
        if old != new:
            moves[user] = old, new
    unique = ["tenant", "user"]
    Membership.objects.bulk_create(saved, update_conflicts=True, unique_fields=unique, update_fields=_Given._fields)
    touch_people([member.user_id for member in saved])
    if moves:
        tenant.memberships.filter(user__in=[user for user in moves if wanted[user] is None]).delete()
        _follow_moves(actor, tenant, moves)


def _is_current(member: Membership, given: _Given) -> bool:
    """It is not renewed at every re-check, because each save makes every gateway load the person again."""
    if member.role != given.role or member.confirmed_at is None:
        return False
    return member.confirmed_at <= given.confirmed_at <= member.confirmed_at + sign_in_span() / 30


def _follow_moves(actor: Actor, tenant: Tenant, moves: Mapping[User, tuple[str | None, str | None]]) -> None:
    """Each is from an old role to a new one."""
    history = [
        (user, "add" if old is None else "remove" if new is None else "change", {"role": {"old": old, "new": new}})
        for user, (old, new) in moves.items()
    ]
    record_each(actor, tenant, "member", history)
    update_staff(*moves)
    end_access_in(actor, tenant, [user.pk for user, (_, new) in moves.items() if new not in CALLING_ROLES])
    end_void_invitations(*moves)
