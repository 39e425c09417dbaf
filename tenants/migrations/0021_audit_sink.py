from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tenants", "0020_tool_overrides")]

    operations = [
        migrations.CreateModel(
            name="Sink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seal", models.BigIntegerField(default=0)),
                ("offset", models.PositiveIntegerField(default=0)),
                ("busy_until", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                ("failing_since", models.DateTimeField(null=True)),
            ],
        ),
    ]
