"""Who belongs to a tenant, and in which role."""

from collections.abc import Sequence

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, Model, OuterRef, Q

from routerapp.control.access.invitees import confirm_invitee, require_confirmation
from routerapp.control.access.leaving import end_access, service_keys_left
from routerapp.control.actor import Actor
from routerapp.control.edits import Edit, hold_operators, locked
from routerapp.control.records.history import record
from tenants.models import Key, Membership, Tenant
from tenants.models.base import READING_ROLES, Role, operator_lapses_at


@transaction.atomic
def save_member(actor: Actor, tenant: Tenant, user: User, role: str, *, confirm: bool = False) -> Membership:
    """Add the user to the tenant, or change their role in it. A role that someone else gives does not lapse."""
    actor.require_admin(tenant)
    member = tenant.memberships.filter(user=user).first() or Membership(tenant=tenant, user=user)
    if member.pk:
        hold_users_of(member)
    edit = Edit(member, ["role", "from_group"])
    if edit.is_new:
        require_confirmation(actor, user, tenant, confirm)
    elif confirm:
        confirm_invitee(actor, user, tenant)
    edit.apply({"role": role})
    if actor.user == user:
        _refuse_outliving_the_group(edit)
    else:
        edit.apply({"from_group": False})
    edit.validate("user")
    edit.commit(actor, tenant, "member", user.username, {"role": {"old": None, "new": role}} if edit.is_new else None)
    update_staff(user)
    end_access(actor, user, tenant)
    return member


@transaction.atomic
def set_groups(actor: Actor, member: Membership, groups: Sequence[str] | None) -> Membership:
    """Replaces the groups that were given by hand in this tenant. The provider's stay."""
    actor.require_admin(member.tenant)
    edit = Edit(member, ["groups"])
    edit.apply({"groups": groups})
    edit.validate("user")
    edit.commit(actor, member.tenant, "member", member.user.username)
    return member


@transaction.atomic
def remove_member(actor: Actor, member: Membership) -> list[Key]:
    """Returns the service keys that the user leaves behind."""
    hold_users_of(member)
    stored = locked(member)
    actor.require_admin(stored.tenant)
    record(actor, stored.tenant, "remove", "member", stored.user.username, {"role": {"old": stored.role, "new": None}})
    stored.delete()
    update_staff(stored.user)
    end_access(actor, stored.user, stored.tenant)
    return service_keys_left(stored.user, stored.tenant)


def hold_users_of(row: Model) -> None:
    """Of a membership or a whole tenant. A change of role writes their rows, which a log-in locks before the tenant."""
    users = User.objects.select_for_update(no_key=True).order_by("pk").values_list("pk")
    if isinstance(row, Membership):
        list(users.filter(pk=row.user_id))
    elif isinstance(row, Tenant):
        hold_operators()
        list(users.filter(pk__in=row.memberships.values("user")))


def update_staff(*users: User) -> None:
    """The admin lets in only staff, which leaves out anyone whose only role is member. Roles decide what staff see."""
    by_id = {user.pk: user for user in users}
    memberships = Membership.objects.filter(user=OuterRef("pk"))
    members = User.objects.filter(Exists(memberships), pk__in=by_id)
    members.update(is_staff=Exists(memberships.filter(role__in=READING_ROLES)) | Q(is_superuser=True))
    for pk, is_staff in members.values_list("pk", "is_staff"):
        by_id[pk].is_staff = is_staff


def _refuse_outliving_the_group(edit: Edit[Membership]) -> None:
    """An operator from the provider's group gives themselves no role that would stay when they lose the group."""
    is_gain = edit.is_new or (edit.changed and edit.before["role"] != Role.ADMIN)
    if is_gain and not edit.draft.from_group and operator_lapses_at(edit.draft.user):
        raise ValidationError(
            {"role": "Your rights come from a single sign-on group, so someone else must give you a role that lasts."}
        )
