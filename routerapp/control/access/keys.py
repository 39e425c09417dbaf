"""Adds, changes, rotates and revokes the keys that open a tenant's endpoint."""

from collections.abc import Sequence

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.approvals import withdraw
from routerapp.control.edits import Changes, Edit, locked
from routerapp.control.records.history import record, record_each
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import storable
from routerapp.store.states import drop_accounts
from tenants.models import Approval, Key, Tenant
from tenants.revisions import hold_tenant, touch_keys
from tenants.setting import names_of

KEY_FIELDS = names_of(Key)
MAX_PERSONAL_KEYS = 50


@transaction.atomic
def add_key(actor: Actor, tenant: Tenant, changes: Changes, user: User | None = None) -> tuple[Key, str]:
    """The key and its secret, which is not stored. With a `user` it is a personal key, which acts as them."""
    key = Key(tenant=tenant, user=user)
    secret = key.generate_secret()
    return save_key(actor, key, changes), secret


@transaction.atomic
def save_key(actor: Actor, key: Key, changes: Changes) -> Key:
    edit = check_key(actor, key, changes)
    owner = {"user": {"old": None, "new": key.user.username}} if edit.is_new and key.user else None
    edit.commit(actor, edit.draft.tenant, "key", edit.draft.name, owner)
    return key


@transaction.atomic
def check_key(actor: Actor, key: Key, changes: Changes) -> Edit[Key]:
    """Only an admin changes a key that exists, so its owner cannot widen what an admin has narrowed."""
    edit = Edit(key, KEY_FIELDS)
    if edit.is_new:
        hold_tenant(pk=key.tenant_id)
        _require_may_see_secret(actor, key)
        if key.user and key.tenant.keys.filter(user=key.user, revoked_at=None).count() >= MAX_PERSONAL_KEYS:
            raise ValidationError(f"A person may have {MAX_PERSONAL_KEYS} keys in a tenant. Revoke one first.")
        edit.draft.created_by = edit.draft.secret_seen_by = actor.user
    else:
        actor.require_admin(edit.draft.tenant)
    edit.apply(changes)
    edit.validate()
    return edit


@transaction.atomic
def revoke_key(actor: Actor, key: Key) -> None:
    stored = locked(key)
    if stored.user is None or stored.user != actor.user:
        actor.require_admin(stored.tenant)
    if stored.revoked_at is None:
        mark_revoked(actor, stored.tenant, [stored])
    key.refresh_from_db()


def mark_revoked(actor: Actor, tenant: Tenant, keys: Sequence[Key]) -> None:
    """The caller has checked the actor's rights, and holds the tenant's row."""
    pks = [key.pk for key in keys]
    Key.objects.filter(pk__in=pks).update(revoked_at=timezone.now())
    touch_keys(tenant.pk, pks)
    drop_accounts(key__in=pks)
    record_each(actor, tenant, "key", [(key, "revoke", {}) for key in keys])


@transaction.atomic
def rotate_key(actor: Actor, key: Key, shown_id: str | None = None) -> str:
    """Returns the new secret. The old one stops working. A page passes the key's ID as it showed it."""
    stored = locked(key)
    # A second tab must not replace the secret that the first one shows.
    if shown_id not in (None, stored.public_id):
        raise ValidationError(f"The key {key} has been rotated already. A secret is shown only once.")
    _require_may_see_secret(actor, stored)
    if stored.revoked_at:
        raise ValidationError(f"The key {stored.name} is revoked. Add a new one.")
    old_id = stored.public_id
    secret = stored.generate_secret()
    if stored.user is None and stored.secret_seen_by not in (None, actor.user):
        # Or whoever had the old secret could now approve the calls that they made with it.
        withdraw(actor, stored.tenant, stored.tenant.approvals.filter(key=stored, state=Approval.State.PENDING))
    stored.secret_seen_by = actor.user
    stored.save()
    details = {"id": {"old": old_id, "new": stored.public_id}}
    record(actor, stored.tenant, "rotate", "key", stored.name, details, row=stored)
    key.refresh_from_db()
    return secret


def key_warnings(key: Key) -> list[str]:
    """Shown with a new secret. A past expiry is not refused, since it is a way to disable a key."""
    if key.status != "expired":
        return []
    return [f"The key {key} has already expired. It opens nothing until it is given a later expiry."]


def find_key(tenant: Tenant, name_or_id: str, owner: User | None = None) -> Key | None:
    """Of the keys that have had this name, the one that is not revoked, or else the last one that was.

    Without an `owner`, a name stands for the service key if there is one.
    """
    wanted = storable(name_or_id)
    keys = tenant.keys.filter(user=owner) if owner else tenant.keys.all()
    named = keys.filter(name=wanted).order_by(F("revoked_at").desc(nulls_first=True))
    if found := keys.filter(public_id=wanted).first() or named.filter(user=None).first():
        return found
    if len(set(named.values_list("user", flat=True))) > 1:
        raise ToolcribError(f"Several people have a key named {wanted}. Give its ID.")
    return named.first()


def _require_may_see_secret(actor: Actor, key: Key) -> None:
    """Whoever sees a personal key's secret can act as its owner."""
    if key.user is None:
        actor.require_admin(key.tenant)
        return
    if actor.via != "cli" and actor.user != key.user:
        raise PermissionDenied("Only its owner, or the command line, may create or rotate a personal key.")
    if not Tenant.objects.usable_by(User.objects.get(pk=key.user.pk)).filter(pk=key.tenant_id).exists():
        raise ValidationError({"user": f"{key.user} is not an active member or admin of {key.tenant}."})
