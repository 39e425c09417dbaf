"""Adds, changes, rotates and revokes the keys that open a tenant's endpoint."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, locked
from routerapp.control.records.history import record
from routerapp.core.wire import storable
from routerapp.store.states import drop_accounts
from tenants.models import Key, Tenant
from tenants.setting import names_of

KEY_FIELDS = names_of(Key)


@transaction.atomic
def add_key(actor: Actor, tenant: Tenant, changes: Changes) -> tuple[Key, str]:
    """The key and its secret, which is not stored."""
    key = Key(tenant=tenant)
    secret = key.generate_secret()
    return save_key(actor, key, changes), secret


@transaction.atomic
def save_key(actor: Actor, key: Key, changes: Changes) -> Key:
    edit = check_key(actor, key, changes)
    edit.commit(actor, edit.draft.tenant, "key", edit.draft.name)
    return key


@transaction.atomic
def check_key(actor: Actor, key: Key, changes: Changes) -> Edit[Key]:
    edit = Edit(key, KEY_FIELDS)
    actor.require_admin(edit.draft.tenant)
    edit.apply(changes)
    edit.validate()
    return edit


@transaction.atomic
def revoke_key(actor: Actor, key: Key) -> None:
    stored = locked(key)
    actor.require_admin(stored.tenant)
    if stored.revoked_at is None:
        stored.revoked_at = timezone.now()
        stored.save()
        drop_accounts(key=stored)
        record(actor, stored.tenant, "revoke", "key", stored.name)
    key.refresh_from_db()


@transaction.atomic
def rotate_key(actor: Actor, key: Key) -> str:
    """Returns the new secret. The old one stops working."""
    stored = locked(key)
    actor.require_admin(stored.tenant)
    if stored.revoked_at:
        raise ValidationError(f"The key {stored.name} is revoked. Add a new one.")
    old_id = stored.public_id
    secret = stored.generate_secret()
    stored.save()
    record(actor, stored.tenant, "rotate", "key", stored.name, {"id": {"old": old_id, "new": stored.public_id}})
    key.refresh_from_db()
    return secret


def key_warnings(key: Key) -> list[str]:
    """Shown with a new secret. A past expiry is not refused, since it is a way to disable a key."""
    if key.status != "expired":
        return []
    return [f"The key {key} has already expired. It opens nothing until it is given a later expiry."]


def find_key(tenant: Tenant, name_or_id: str) -> Key | None:
    """Of the keys that have had this name, the one that is not revoked, or else the last one that was."""
    wanted = storable(name_or_id)
    named = tenant.keys.filter(name=wanted).order_by(F("revoked_at").desc(nulls_first=True))
    return tenant.keys.filter(public_id=wanted).first() or named.first()
