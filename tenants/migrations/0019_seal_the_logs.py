from django.db import migrations, models

import tenants.signatures


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0018_roster_changes"),
    ]

    operations = [
        migrations.CreateModel(
            name="ChainHead",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("state", models.TextField()),
                ("signature", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Seal",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("entries", models.BinaryField()),
                ("hash", models.CharField(max_length=64)),
                ("earliest", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="auditrow",
            name="calls",
            field=models.PositiveIntegerField(db_default=1),
        ),
        migrations.AddField(
            model_name="auditrow",
            name="open_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="auditrow",
            name="stamp",
            field=tenants.signatures.StampField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="change",
            name="stamp",
            field=tenants.signatures.StampField(editable=False, null=True),
        ),
    ]
