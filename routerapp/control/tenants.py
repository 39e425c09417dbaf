"""Adds, changes and removes tenants."""

from django.db import transaction

from routerapp.control.access.members import hold_users_of, remove_member
from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, locked
from routerapp.control.records.history import record, removed_settings
from routerapp.control.servers.changes import remove_server
from routerapp.control.webhooks import remove_webhook
from tenants.models import Tenant
from tenants.setting import names_of

TENANT_FIELDS = names_of(Tenant)
TENANT_SETTINGS = tuple(name for name in TENANT_FIELDS if name != "slug")


@transaction.atomic
def save_tenant(actor: Actor, tenant: Tenant, changes: Changes) -> Tenant:
    edit = check_tenant(actor, tenant, changes, dry_run=False)
    edit.commit(actor, edit.draft, "tenant", edit.draft.slug)
    return tenant


def check_tenant(actor: Actor, tenant: Tenant, changes: Changes, *, dry_run: bool = True) -> Edit[Tenant]:
    edit = Edit(tenant, TENANT_FIELDS, dry_run=dry_run)
    if edit.is_new:
        actor.require_operator("add a tenant")
    actor.require_admin(edit.draft)
    edit.apply(changes)
    if "slug" in edit.changed:
        actor.require_operator("change a tenant's slug")
    edit.validate("slug")
    return edit


@transaction.atomic
def remove_tenant(actor: Actor, tenant: Tenant) -> None:
    actor.require_operator("remove a tenant")
    hold_users_of(tenant)
    stored = locked(tenant)
    # One by one, so that the history says what each was.
    for server in stored.servers.all():
        remove_server(actor, server)
    for member in stored.memberships.all():
        remove_member(actor, member)
    remove_webhook(actor, stored)
    record(actor, stored, "remove", "tenant", stored.slug, removed_settings(stored, TENANT_FIELDS))
    stored.delete()
