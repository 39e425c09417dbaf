import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tenants", "0022_holdings")]

    operations = [
        migrations.AddField("identity", "vouched_at", models.DateTimeField(default=django.utils.timezone.now)),
        migrations.RunSQL("UPDATE tenants_identity SET vouched_at = confirmed_at", migrations.RunSQL.noop),
    ]
