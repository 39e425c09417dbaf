"""Lets apps in, and revokes them."""

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.records.history import record
from tenants.models import App, Grant, Tenant
from tenants.revisions import hold_tenant, touch_tenant


@transaction.atomic
def allow_app(actor: Actor, tenant: Tenant, client_id: str, client_name: str) -> App:
    """The actor's own consent. A second one keeps the app's ID, and whatever an admin has narrowed."""
    hold_tenant(pk=tenant.pk)
    if actor.user is None or not Tenant.objects.usable_by(actor.user).filter(pk=tenant.pk, oauth=True).exists():
        raise PermissionDenied(f"You cannot let an app into {tenant.slug}.")
    identity = {"tenant": tenant, "user": actor.user, "client_id": client_id}
    app = App.objects.filter(**identity).first() or App(**identity)
    if app.status != "active":
        app.grants.all().delete()  # or its old tokens would work again
    app.client_name, app.signed_in_at, app.revoked_at = client_name, timezone.now(), None
    app.save()
    record(actor, tenant, "allow", "app", _label(app))
    return app


@transaction.atomic
def revoke_app(actor: Actor, app: App) -> None:
    """Its own person may, and its tenant's admins."""
    stored = locked(app)
    if actor.user != stored.user:
        actor.require_admin(stored.tenant)
    if stored.revoked_at is None:
        stored.revoked_at = timezone.now()
        stored.save()
        stored.grants.all().delete()
        record(actor, stored.tenant, "revoke", "app", _label(stored))
    app.refresh_from_db()


@transaction.atomic
def end_grant(grant: Grant) -> None:
    """Its tokens stop working on every worker. The app and its other grants stay."""
    touch_tenant(grant.app.tenant_id)
    Grant.objects.filter(pk=grant.pk).delete()


def _label(app: App) -> str:
    return f"{app.client_name} ({app.public_id})"
