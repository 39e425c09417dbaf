"""Encrypts the arguments and URLs of servers and library entries, and the history's copies of them."""

from typing import Any

from django.db import migrations

import tenants.fields
import tenants.validators
from tenants.encryption import EncryptionKeyError, decrypt, encrypt
from tenants.fields import EncryptedColumn, EncryptedJSONField, EncryptedTextField, SensitiveJSONField

_MODELS = ("server", "libraryentry")
# Each with its label and help.
_URLS = {
    "url": ("URL", ""),
    "token_url": ("token URL", "The token endpoint, if it is not to be discovered."),
    "issuer": (None, "The authorization server, if it is not to be discovered."),
    "redirect_uri": ("redirect URI", "For `toolcrib login`, if already registered."),
}


def check_keys(apps: Any, schema_editor: Any) -> None:
    """Or one database would hold secrets under unrelated keys."""
    for model in apps.get_app_config("tenants").get_models():
        for field in model._meta.concrete_fields:
            is_encrypted = isinstance(field, EncryptedTextField | EncryptedJSONField)
            if is_encrypted and (oldest := EncryptedColumn(model, field.name).rows().first()):
                try:
                    decrypt(oldest[1])
                except EncryptionKeyError:
                    raise EncryptionKeyError(
                        "The upgrade encrypts arguments and URLs, and no encryption key opens the stored secrets. "
                        "Put the key back. If it is lost, restore your backup and run the earlier version's "
                        "`toolcrib rotate-secrets --discard-unreadable` first."
                    ) from None
                return


def encrypt_rows(apps: Any, schema_editor: Any) -> None:
    quote = schema_editor.quote_name
    columns = [(model, name) for model in _MODELS for name in ("args", *_URLS)] + [("change", "details")]
    for model_name, name in columns:
        model = apps.get_model("tenants", model_name)
        field, table = model._meta.get_field(name), quote(model._meta.db_table)
        with schema_editor.connection.cursor() as cursor:
            cursor.execute(f"SELECT id, {quote(name)} FROM {table} WHERE {quote(name)} != ''")
            for pk, text in cursor.fetchall():
                if name in _URLS or field.is_sensitive(field.from_db_value(text)):
                    cursor.execute(f"UPDATE {table} SET {quote(name)} = %s WHERE id = %s", [encrypt(text), pk])


class Migration(migrations.Migration):
    dependencies = [("tenants", "0008_fill_invitees_and_end_access")]

    operations = [
        migrations.RunPython(check_keys),
        *(
            migrations.AlterField(
                model,
                name,
                EncryptedTextField(label, blank=True, help_text=help, validators=[tenants.validators.validate_text]),
            )
            for model in _MODELS
            for name, (label, help) in _URLS.items()
        ),
        *(
            migrations.AlterField(
                model,
                "args",
                SensitiveJSONField(
                    "arguments", blank=True, default=list, validators=[tenants.validators.validate_strings]
                ),
            )
            for model in _MODELS
        ),
        migrations.AlterField("change", "details", SensitiveJSONField(default=dict, sensitive_keys=("args", *_URLS))),
        migrations.AddField("server", "unused_inputs", EncryptedJSONField(blank=True, default=dict, editable=False)),
        migrations.AddField(
            "libraryentry", "unused_inputs", tenants.fields.VerbatimJSONField(blank=True, default=dict, editable=False)
        ),
        migrations.RunPython(encrypt_rows),
    ]
