"""Who belongs to a tenant, and in which role."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F

from routerapp.control.access.leaving import end_access, service_keys_left
from routerapp.control.actor import Actor
from routerapp.control.edits import Edit, locked
from routerapp.control.records.history import record
from tenants.models import Key, Membership, Tenant
from tenants.models.base import READING_ROLES


@transaction.atomic
def save_member(actor: Actor, tenant: Tenant, user: User, role: str) -> Membership:
    """Add the user to the tenant, or change their role in it. A role that is given by hand does not lapse."""
    actor.require_admin(tenant)
    member = tenant.memberships.filter(user=user).first() or Membership(tenant=tenant, user=user)
    edit = Edit(member, ["role", "from_group"])
    edit.apply({"role": role, "from_group": False})
    edit.validate("user")
    edit.commit(actor, tenant, "member", user.username, {"role": {"old": None, "new": role}} if edit.is_new else None)
    update_staff(user)
    end_access(actor, user, tenant)
    return member


@transaction.atomic
def remove_member(actor: Actor, member: Membership) -> list[Key]:
    """Returns the service keys that the user leaves behind."""
    stored = locked(member)
    actor.require_admin(stored.tenant)
    record(actor, stored.tenant, "remove", "member", stored.user.username, {"role": {"old": stored.role, "new": None}})
    stored.delete()
    update_staff(stored.user)
    end_access(actor, stored.user, stored.tenant)
    return service_keys_left(stored.user, stored.tenant)


def update_staff(user: User) -> None:
    """The admin lets in only staff, which leaves out anyone whose only role is member. Roles decide what staff see."""
    roles = set(user.memberships.values_list("role", flat=True))
    stored = User.objects.filter(pk=user.pk)
    if roles:
        stored.update(is_staff=True if roles.intersection(READING_ROLES) else F("is_superuser"))
        user.refresh_from_db(fields=["is_staff"])
