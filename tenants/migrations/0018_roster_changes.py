import uuid
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


def begin_each_tenants_changes(apps: Any, schema_editor: Any) -> None:
    """A worker needs a change to count from, or it loads the whole roster each time."""
    change = apps.get_model("tenants", "RosterChange")
    tenants = apps.get_model("tenants", "Tenant").objects.values_list("pk", flat=True)
    change.objects.bulk_create(change(tenant_id=pk, kind="everything", row_id=0) for pk in tenants)


class Migration(migrations.Migration):
    dependencies = [("tenants", "0017_openapi_servers")]

    operations = [
        migrations.CreateModel(
            name="RosterChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("time", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("key", "Key"),
                            ("app", "App"),
                            ("person", "Person"),
                            ("account", "Account"),
                            ("server", "Server"),
                            ("everything", "Everything"),
                        ],
                        max_length=16,
                    ),
                ),
                ("row_id", models.BigIntegerField()),
                ("principal_id", models.TextField(blank=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={"indexes": [models.Index(fields=["tenant", "id"], name="roster_change_by_tenant")]},
        ),
        migrations.RemoveIndex(model_name="account", name="account_by_revision"),
        migrations.RemoveField(model_name="account", name="revision"),
        migrations.AlterField(
            model_name="account",
            name="tenant",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="accounts", to="tenants.tenant"
            ),
        ),
        migrations.RunPython(begin_each_tenants_changes, migrations.RunPython.noop),
    ]
