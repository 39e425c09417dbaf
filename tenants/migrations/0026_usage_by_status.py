import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0025_server_events"),
    ]

    operations = [
        migrations.AddField(
            model_name="auditrow",
            name="no_tool",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="toolusage",
            name="duration_ms",
            field=models.FloatField(default=0),
        ),
        migrations.AddField(
            model_name="toolusage",
            name="result_bytes",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="toolusage",
            name="series",
            field=models.CharField(max_length=32, null=True, unique=True),
        ),
        migrations.AddField(
            model_name="toolusage",
            name="status",
            field=models.CharField(blank=True, default="", max_length=16),
        ),
        migrations.AlterField(
            model_name="toolusage",
            name="hour",
            field=models.DateTimeField(db_index=True),
        ),
        migrations.AlterField(
            model_name="toolusage",
            name="tenant",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="tool_usage",
                to="tenants.tenant",
            ),
        ),
    ]
