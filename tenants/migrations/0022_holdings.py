from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0021_audit_sink"),
    ]

    operations = [
        migrations.CreateModel(
            name="Holding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("server", models.BigIntegerField()),
                ("principal_id", models.TextField()),
                ("worker", models.BigIntegerField(db_index=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("server", "principal_id"), name="one_holder_per_account")
                ],
            },
        ),
    ]
