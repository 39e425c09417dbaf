"""Ends what a person holds in a tenant once they may no longer call its tools."""

from django.apps import apps
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from routerapp.control.access.apps import end_app
from routerapp.control.access.keys import mark_revoked
from routerapp.control.actor import Actor
from routerapp.control.records.history import record
from routerapp.control.servers.disconnecting import end_accounts
from tenants.models import Approval, Invitation, Key, Tenant
from tenants.revisions import hold_tenant


@transaction.atomic
def end_access(actor: Actor, user: User, only: Tenant | None = None) -> None:
    """Call this once the user has lost a right, in `only` or anywhere. Nothing that it ends comes back with the right.

    Gateways see the change at their next poll, and then close the person's streams and cancel their calls.
    """
    user = User.objects.get(pk=user.pk)
    tenants = Tenant.objects.filter(pk__in=[only.pk] if only else _tenants_with_rows_of(user))
    for tenant in tenants.exclude(pk__in=Tenant.objects.usable_by(user)).order_by("pk"):
        _leave(actor, user, tenant)
    if not user.is_active:
        Invitation.objects.filter(Q(user=user) | Q(invited_by=user)).delete()


def _leave(actor: Actor, user: User, tenant: Tenant) -> None:
    """Whatever else a person can hold in a tenant is to be ended here."""
    hold_tenant(pk=tenant.pk)
    for key in tenant.keys.filter(user=user, revoked_at=None):
        mark_revoked(actor, key)
    for app in tenant.apps.filter(user=user, revoked_at=None):
        end_app(actor, app)
    _withdraw_approvals(actor, user, tenant)
    end_accounts(actor, tenant=tenant, user=user)


def _tenants_with_rows_of(user: User) -> set[int]:
    """In any table that has both a tenant and a user. An operator has rows in tenants of which they are no member."""
    found: set[int] = set()
    for model in apps.get_models():
        if hasattr(model, "tenant_id") and hasattr(model, "user_id"):
            found.update(model._default_manager.filter(user=user).values_list("tenant", flat=True))
    return found


def _withdraw_approvals(actor: Actor, user: User, tenant: Tenant) -> None:
    now, denied = timezone.now(), Approval.State.DENIED.value
    unused = tenant.approvals.filter(
        user=user, state__in=(Approval.State.PENDING, Approval.State.APPROVED), expires_at__gt=now
    )
    for approval_id, state in unused.values_list("pk", "state"):
        record(actor, tenant, "deny", "approval", approval_id, {"status": {"old": state, "new": denied}})
    unused.update(state=denied, decided_by=actor.name[:200], decided_at=now, expires_at=now, arguments="")


def service_keys_left(user: User, only: Tenant | None = None) -> list[Key]:
    """The working service keys that the user created in tenants that they no longer manage. They saw each secret."""
    user = User.objects.get(pk=user.pk)
    keys = user.created_keys.filter(user=None, revoked_at=None).exclude(tenant__in=Tenant.objects.managed_by(user))
    return [
        key for key in (keys.filter(tenant=only) if only else keys).select_related("tenant") if key.status == "active"
    ]


def leaving_warnings(username: str, service_keys: list[Key]) -> list[str]:
    return [
        f"{username} created the service key {key} ({key.public_id}) of {key.tenant}, which still works. "
        "Rotate or revoke it."
        for key in service_keys
    ]
