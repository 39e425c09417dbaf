"""Lets apps in, and narrows and revokes them."""

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, locked
from routerapp.control.records.history import record
from routerapp.core.wire import storable
from routerapp.store.states import drop_accounts
from tenants.models import App, Grant, Tenant
from tenants.revisions import hold_tenant, touch_app
from tenants.setting import names_of

APP_FIELDS = names_of(App)


@transaction.atomic
def allow_app(actor: Actor, tenant: Tenant, client_id: str, client_name: str) -> App:
    """The actor's own consent. A second one keeps the app's ID, and whatever an admin has narrowed."""
    hold_tenant(pk=tenant.pk)
    if actor.user is None or not Tenant.objects.usable_by(actor.user).filter(pk=tenant.pk, oauth=True).exists():
        raise PermissionDenied(f"You cannot let an app into {tenant.slug}.")
    app, _ = App.objects.get_or_create(tenant=tenant, user=actor.user, client_id=client_id)
    if app.status != "active":
        app.grants.all().delete()  # or its old tokens would work again
    # Gateways read the app when its new token arrives.
    tenant.apps.filter(pk=app.pk).update(client_name=client_name, signed_in_at=timezone.now(), revoked_at=None)
    app.refresh_from_db()
    record(actor, tenant, "allow", "app", history_name(app))
    return app


@transaction.atomic
def save_app(actor: Actor, app: App, changes: Changes) -> App:
    edit = check_app(actor, app, changes)
    edit.commit(actor, edit.draft.tenant, "app", history_name(edit.draft))
    return app


@transaction.atomic
def check_app(actor: Actor, app: App, changes: Changes) -> Edit[App]:
    """Only an admin may, or its person could undo what an admin has narrowed."""
    edit = Edit(app, APP_FIELDS)
    actor.require_admin(edit.draft.tenant)
    edit.apply(changes)
    edit.validate()
    return edit


@transaction.atomic
def revoke_app(actor: Actor, app: App) -> None:
    """Its own person may, and its tenant's admins."""
    stored = locked(app)
    if actor.user != stored.user:
        actor.require_admin(stored.tenant)
    if stored.revoked_at is None:
        end_app(actor, stored)
    app.refresh_from_db()


def end_app(actor: Actor, app: App) -> None:
    """The caller has checked the actor's rights, and holds the tenant's row."""
    app.revoked_at = timezone.now()
    app.save()
    app.grants.all().delete()
    drop_accounts(app=app)
    record(actor, app.tenant, "revoke", "app", history_name(app))


@transaction.atomic
def end_grant(grant: Grant) -> None:
    """Its tokens stop working on every worker. The app and its other grants stay."""
    touch_app(grant.app)
    Grant.objects.filter(pk=grant.pk).delete()


def find_app(apps: QuerySet[App], public_id: str) -> App | None:
    return apps.filter(public_id=storable(public_id)).first()


def history_name(app: App) -> str:
    return f"{app.client_name} ({app.public_id})"
