"""Columns whose stored text differs from their Python value: encrypted text, and JSON kept as it was written."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db import models
from django.db.models.functions import Cast

from routerapp.core import wire
from tenants import keyring
from tenants.encryption import decrypt, encrypt

_BATCH = 200


class EncryptedTextField(models.TextField[str, str]):
    """Plain in Python and ciphertext in the database, so it cannot be filtered on. Empty stays empty."""

    def from_db_value(self, value: str | None, *_: object) -> str | None:
        return decrypt(value) if value else value

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        if not (value and isinstance(value, str)):
            return super().get_db_prep_save(value, connection)
        check_keys()  # or one database would hold secrets under unrelated keys
        return encrypt(value)


class EncryptedJSONField(models.Field[Any, Any]):
    """An object in Python, and ciphertext in the database. An empty one is stored as empty text."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Any:
        return json.loads(decrypt(value)) if value else {}

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        if not isinstance(value, dict):
            return super().get_db_prep_save(value, connection)
        if not value:
            return ""
        check_keys()
        return encrypt(json.dumps(value))


def check_keys() -> None:
    """Raise unless the keys are well formed and are this database's own.

    It tries the secret that a rotation rewrites first, so a key that is being retired fails from then on.
    """
    keyring.current_keys()
    for column in encrypted_columns():
        if oldest := column.rows().first():
            decrypt(oldest[1])
            return


@dataclass(frozen=True)
class EncryptedColumn:
    """A column's ciphertext, which the ORM otherwise never shows."""

    model: type[models.Model]
    name: str

    def rows(self) -> "models.QuerySet[Any, tuple[Any, str]]":
        rows = self.model._base_manager.annotate(ciphertext=Cast(self.name, models.TextField()))
        return (
            rows.filter(ciphertext__isnull=False).exclude(ciphertext="").order_by("pk").values_list("pk", "ciphertext")
        )

    def batches(self) -> Iterator[list[tuple[Any, str]]]:
        batch = list(self.rows()[:_BATCH])
        while batch:
            yield batch
            batch = list(self.rows().filter(pk__gt=batch[-1][0])[:_BATCH])

    def replace(self, pk: Any, old: str, new: str) -> bool:
        """False if the row has been changed or deleted since `old` was read."""
        row = self.rows().filter(pk=pk, ciphertext=old)
        return bool(row.update(**{self.name: models.Value(new, models.TextField())}))


def encrypted_columns() -> list[EncryptedColumn]:
    return [
        EncryptedColumn(model, field.name)
        for model in apps.get_models()
        if not model._meta.proxy
        for field in model._meta.concrete_fields
        if isinstance(field, EncryptedTextField | EncryptedJSONField)
    ]


class VerbatimJSONField(models.Field[Any, Any]):
    """JSON kept as text. PostgreSQL's jsonb would reorder a schema's properties and refuse a NUL."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Any:
        return None if value is None else wire.decode_stored(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else wire.encode(value).decode()

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)
