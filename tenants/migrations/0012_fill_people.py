"""Names who created each earlier key, from the history, and who asked for each approval on the Try page."""

from typing import Any

from django.db import migrations


def fill_creators(apps: Any, schema_editor: Any) -> None:
    users = apps.get_model("auth", "User").objects
    additions = apps.get_model("tenants", "Change").objects.filter(kind="key", action="add").order_by("pk")
    for key in apps.get_model("tenants", "Key").objects.filter(created_by=None, revoked_at=None):
        # By time, since the key may have been renamed. The two were stored in one transaction, the key first.
        added = additions.filter(tenant=key.tenant_id, time__gte=key.created_at).first()
        if added and added.via != "cli":
            key.created_by = users.filter(username=added.actor, date_joined__lte=added.time).first()
            key.save(update_fields=["created_by"])


def fill_askers(apps: Any, schema_editor: Any) -> None:
    approvals = apps.get_model("tenants", "Approval").objects.filter(key=None, user=None)
    for caller in set(approvals.filter(key_name__startswith="admin/").values_list("key_name", flat=True)):
        name = caller.removeprefix("admin/")
        user = apps.get_model("auth", "User").objects.filter(username=name).first()
        approvals.filter(key_name=caller).update(user=user, user_name=name)


class Migration(migrations.Migration):
    dependencies = [("tenants", "0011_person_isolation_and_usage")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop) for fill in (fill_creators, fill_askers)]
