from django.db import migrations, models

from tenants.fields import EncryptedTextField, SensitiveJSONField
from tenants.validators import validate_text

_MODELS = ("server", "libraryentry")
_HELP = "The URL of a REST API's document, or with host access its file. JSON or YAML."
_TRANSPORTS = [
    ("stdio", "stdio (a command)"),
    ("http", "Streamable HTTP"),
    ("sse", "HTTP+SSE (old)"),
    ("openapi", "OpenAPI (a REST API)"),
]
_SENSITIVE = ("args", "url", "openapi", "token_url", "issuer", "redirect_uri")


class Migration(migrations.Migration):
    dependencies = [("tenants", "0016_provisioning_and_narrow_tokens")]

    operations = [
        *(
            migrations.AddField(
                model,
                "openapi",
                EncryptedTextField("OpenAPI document", blank=True, help_text=_HELP, validators=[validate_text]),
            )
            for model in _MODELS
        ),
        *(
            migrations.AlterField(
                model, "transport", models.CharField(choices=_TRANSPORTS, default="http", max_length=8)
            )
            for model in _MODELS
        ),
        migrations.AlterField("change", "details", SensitiveJSONField(default=dict, sensitive_keys=_SENSITIVE)),
    ]
