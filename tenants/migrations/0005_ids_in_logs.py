from datetime import UTC, datetime

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tenants", "0004_sandbox_network_and_limits")]

    operations = [
        migrations.AddField("auditrow", "key_pk", models.BigIntegerField(null=True)),
        migrations.AddField("auditrow", "user_id", models.BigIntegerField(null=True)),
        migrations.RenameField("change", "server_id", "object_id"),
        migrations.AddField("change", "actor_id", models.BigIntegerField(null=True)),
        migrations.AddField("change", "owner", models.CharField(blank=True, default="", max_length=150)),
        migrations.AddIndex(
            "change", models.Index(condition=models.Q(kind="approval"), fields=["name"], name="change_by_approval")
        ),
        migrations.RemoveField("hourlyusage", "router_listings"),
        migrations.RemoveField("hourlyusage", "groups_listings"),
        migrations.AddField("hourlyusage", "saved_characters", models.BigIntegerField(default=0)),
        migrations.RemoveConstraint("toolusage", "one_total_per_tool"),
        migrations.AddField("toolusage", "key_pk", models.BigIntegerField(null=True)),
        migrations.AddField("toolusage", "user_id", models.BigIntegerField(null=True)),
        # The next migration gives each row its hour.
        migrations.AddField(
            "toolusage", "hour", models.DateTimeField(default=datetime(1970, 1, 1, tzinfo=UTC)), preserve_default=False
        ),
        migrations.AddIndex(
            "toolusage", models.Index(fields=["tenant", "hour", "tool", "key"], name="tool_usage_by_hour")
        ),
    ]
