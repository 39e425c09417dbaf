"""Learns from the history who invited whom and who saw each key, and ends the access that was only suspended."""

from datetime import timedelta
from typing import Any

from django.db import migrations
from django.utils import timezone

# An invitation records the new user and the link in one transaction.
_ONE_TRANSACTION = timedelta(minutes=1)


def fill_invitees(apps: Any, schema_editor: Any) -> None:
    changes, users = apps.get_model("tenants", "Change").objects, apps.get_model("auth", "User").objects.in_bulk()
    first_links = {change.object_id: change for change in changes.filter(action="invite").order_by("-pk")}
    for added in changes.filter(kind="user", action="add").exclude(object_id=None):
        link, inviter = first_links.get(added.object_id), users.get(added.actor_id)
        is_by_link = link and link.actor == added.actor and link.time - added.time < _ONE_TRANSACTION
        if is_by_link and "password" not in added.details:
            apps.get_model("tenants", "Invitee").objects.create(
                user=users[added.object_id],
                inviter=inviter,
                inviter_name=added.actor,
                is_confirmed=added.via == "cli" or bool(inviter and inviter.is_superuser),
            )


def fill_who_saw_secrets(apps: Any, schema_editor: Any) -> None:
    rotations = apps.get_model("tenants", "Change").objects.filter(kind="key", action="rotate")
    rotated_by = {change.details["id"]["new"]: change.actor_id for change in rotations}
    for key in apps.get_model("tenants", "Key").objects.filter(revoked_at=None):
        key.secret_seen_by_id = rotated_by.get(key.public_id, key.created_by_id)
        key.save(update_fields=["secret_seen_by"])


def fill_last_sign_ons(apps: Any, schema_editor: Any) -> None:
    for identity in apps.get_model("tenants", "Identity").objects.select_related("user"):
        identity.confirmed_at = identity.user.last_login or identity.user.date_joined
        identity.save(update_fields=["confirmed_at"])


def return_roles_to_their_groups(apps: Any, schema_editor: Any) -> None:
    """Those that people made permanent for themselves, and that nobody else has set since."""
    changes = apps.get_model("tenants", "Change").objects.filter(kind="member").exclude(object_id=None)
    settled = set()
    for change in changes.order_by("-pk").iterator():
        membership = change.tenant_id, change.object_id
        if change.actor_id != change.object_id:
            settled.add(membership)
        elif membership not in settled and "from_group" in change.details:
            members = apps.get_model("tenants", "Membership").objects
            members.filter(tenant=change.tenant_id, user=change.object_id).update(from_group=True)


def end_suspended_tokens(apps: Any, schema_editor: Any) -> None:
    tokens = apps.get_model("tenants", "Token").objects.filter(user__is_active=False, revoked_at=None)
    tokens.update(revoked_at=timezone.now())
    apps.get_model("tenants", "Grant").objects.filter(app__tenant__oauth=False).delete()


class Migration(migrations.Migration):
    dependencies = [("tenants", "0007_invitees_and_lapsing_rights")]

    operations = [
        migrations.RunPython(fill, migrations.RunPython.noop)
        for fill in (
            fill_invitees,
            fill_who_saw_secrets,
            fill_last_sign_ons,
            return_roles_to_their_groups,
            end_suspended_tokens,
        )
    ]
