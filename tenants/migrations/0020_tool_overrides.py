from django.db import migrations

import tenants.fields
import tenants.validators


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0019_seal_the_logs"),
    ]

    operations = [
        migrations.AddField(
            model_name="libraryentry",
            name="overrides",
            field=tenants.fields.VerbatimJSONField(
                blank=True,
                default=dict,
                help_text="Maps a tool to an object with its new name, its description and, "
                "under fixed, its arguments.",
                validators=[tenants.validators.validate_overrides],
            ),
        ),
        migrations.AddField(
            model_name="server",
            name="overrides",
            field=tenants.fields.VerbatimJSONField(
                blank=True,
                default=dict,
                help_text="Maps a tool to an object with its new name, its description and, "
                "under fixed, its arguments.",
                validators=[tenants.validators.validate_overrides],
            ),
        ),
    ]
