from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0026_usage_by_status"),
    ]

    operations = [
        migrations.AddField(
            model_name="task",
            name="in_flight_until",
            field=models.DateTimeField(db_index=True, null=True),
        ),
    ]
