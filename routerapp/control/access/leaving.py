"""Ends what a person holds: when they lose a right, and when someone else may have had their password."""

from collections.abc import Collection

from django.apps import apps
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from routerapp.control.access.apps import end_app
from routerapp.control.access.invitees import is_in_force
from routerapp.control.access.keys import mark_revoked
from routerapp.control.access.tokens import end_tokens
from routerapp.control.actor import Actor
from routerapp.control.approvals import withdraw
from routerapp.control.servers.disconnecting import revoke_accounts
from routerapp.store.states import drop_accounts
from tenants.models import Invitation, Key, Tenant
from tenants.models.people import callers_of
from tenants.revisions import hold_tenant


@transaction.atomic
def end_access(actor: Actor, user: User, only: Tenant | None = None) -> None:
    """Call this once the user has lost a right, in `only` or anywhere. Nothing that it ends comes back with the right.

    Gateways see the change at their next poll, and then close the person's streams and cancel their calls.
    """
    user = User.objects.get(pk=user.pk)
    tenants = Tenant.objects.filter(pk__in=[only.pk] if only else _tenants_with_rows_of(user))
    for tenant in tenants.order_by("pk"):
        end_access_in(actor, tenant, [user.pk])
    end_void_invitations(user)
    if not user.is_active:
        end_tokens(actor, user)


def end_access_in(actor: Actor, tenant: Tenant, user_ids: Collection[int]) -> None:
    """For those of these users who may no longer call the tenant's tools."""
    callers = callers_of(tenant, user_ids)
    if leavers := [user_id for user_id in user_ids if callers.get(user_id, 0) <= timezone.now().timestamp()]:
        # Whatever else a person can hold in a tenant is to be ended here.
        _revoke_in(actor, tenant, leavers)
        revoke_accounts(actor, tenant=tenant, user__in=leavers)
        drop_accounts(tenant=tenant, user__in=leavers)


def end_void_invitations(*users: User) -> None:
    """Call this once the users' rights have changed. A link that no longer works must not work again later."""
    for invitation in Invitation.objects.filter(Q(user__in=users) | Q(invited_by__in=users)):
        if not is_in_force(invitation):
            invitation.delete()


def end_sessions(user: User) -> None:
    """Django keeps no index of sessions by user. A new password ends them without this."""
    sessions = Session.objects.filter(expire_date__gt=timezone.now())
    own = [each.pk for each in sessions.iterator() if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=own).delete()


def revoke_all(actor: Actor, user: User) -> None:
    """The user's API tokens, personal keys and apps. Their roles and accounts stay."""
    end_tokens(actor, user)
    for tenant in Tenant.objects.filter(pk__in=_tenants_with_rows_of(user)).order_by("pk"):
        _revoke_in(actor, tenant, [user.pk])


def has_keys_or_apps(user: User) -> bool:
    return user.keys.filter(revoked_at=None).exists() or user.apps.filter(revoked_at=None).exists()


def _revoke_in(actor: Actor, tenant: Tenant, user_ids: Collection[int]) -> None:
    hold_tenant(pk=tenant.pk)
    if keys := list(tenant.keys.filter(user__in=user_ids, revoked_at=None).select_related("user")):
        mark_revoked(actor, tenant, keys)
    for app in tenant.apps.filter(user__in=user_ids, revoked_at=None):
        end_app(actor, app)
    withdraw(actor, tenant, tenant.approvals.filter(user__in=user_ids))


def _tenants_with_rows_of(user: User) -> set[int]:
    """In any table that has both a tenant and a user. An operator has rows in tenants of which they are no member."""
    found: set[int] = set()
    for model in apps.get_models():
        if hasattr(model, "tenant_id") and hasattr(model, "user_id"):
            found.update(model._default_manager.filter(user=user).values_list("tenant", flat=True))
    return found


def service_keys_left(user: User, only: Tenant | None = None) -> list[Key]:
    """The working service keys whose secret the user has seen, in tenants that they no longer manage."""
    user = User.objects.get(pk=user.pk)
    keys = user.seen_keys.filter(user=None, revoked_at=None).exclude(tenant__in=Tenant.objects.managed_by(user))
    return [
        key for key in (keys.filter(tenant=only) if only else keys).select_related("tenant") if key.status == "active"
    ]


def leaving_warnings(username: str, service_keys: list[Key]) -> list[str]:
    return [
        f"{username} was given the secret of the service key {key} ({key.public_id}) of {key.tenant}, "
        "which still works. Rotate or revoke it."
        for key in service_keys
    ]
