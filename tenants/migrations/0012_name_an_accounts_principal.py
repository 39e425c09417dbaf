from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tenants", "0011_mask_earlier_rows")]

    operations = [
        migrations.RemoveConstraint("account", "one_account_per_holder"),
        migrations.RenameField("account", "holder", "principal_id"),
        migrations.AddConstraint(
            "account", models.UniqueConstraint(fields=("server", "principal_id"), name="one_account_per_principal")
        ),
    ]
