import django.db.models.deletion
from django.db import migrations, models

import tenants.fields


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0023_identity_vouched_at"),
    ]

    operations = [
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("handle", models.CharField(max_length=32, unique=True)),
                ("owner", models.TextField()),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("audit_row", models.BigIntegerField()),
                ("call", tenants.fields.EncryptedJSONField()),
                ("outcome", models.CharField(blank=True, max_length=16)),
                ("expires_at", models.DateTimeField(db_index=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
        ),
    ]
