"""Columns whose stored text differs from their Python value: encrypted text, and JSON kept as it was written."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.apps import apps
from django.db import connection, models
from django.db.models import Q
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


class SensitiveJSONField(VerbatimJSONField):
    """A list or an object that may hold a secret which no pattern would find. It is encrypted unless it is empty.

    With `sensitive_keys`, only an object that has one of those is encrypted, so a lost key costs no other row.
    """

    def __init__(self, *args: Any, sensitive_keys: Collection[str] = (), **kwargs: Any) -> None:
        self.sensitive_keys = sensitive_keys
        super().__init__(*args, **kwargs)

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        return name, path, args, kwargs | ({"sensitive_keys": self.sensitive_keys} if self.sensitive_keys else {})

    def is_sensitive(self, value: Collection[str]) -> bool:
        return any(key in value for key in self.sensitive_keys) if self.sensitive_keys else bool(value)

    def from_db_value(self, value: str | None, *_: object) -> Any:
        if not value:
            return self.get_default()
        return wire.decode_stored(value if value.startswith(("[", "{")) else decrypt(value))

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        if not (isinstance(value, list | dict) and self.is_sensitive(value)):
            return super().get_db_prep_save(value, connection)
        check_keys()
        return encrypt(wire.encode(value).decode())


class EncryptedJSONField(SensitiveJSONField):
    """An object whose every value is a secret."""


def check_keys() -> None:
    """Raise unless the keys are well formed and are this database's own.

    It tries the secret that a rotation rewrites first, so a key that is being retired fails from then on.
    """
    keyring.current_keys()
    with connection.cursor() as cursor:
        for query in _oldest_secret_queries():
            cursor.execute(*query)
            if oldest := cursor.fetchone():
                decrypt(oldest[1])
                return


@cache
def _oldest_secret_queries() -> list[tuple[str, tuple[Any, ...]]]:
    """Compiled once, because they run for each secret that is written."""
    return [column.rows()[:1].query.sql_with_params() for column in encrypted_columns()]


@dataclass(frozen=True)
class EncryptedColumn:
    """A column's ciphertext, which the ORM otherwise never shows."""

    model: type[models.Model]
    name: str

    def rows(self) -> "models.QuerySet[Any, tuple[Any, str]]":
        rows = self.model._base_manager.annotate(ciphertext=Cast(self.name, models.TextField()))
        is_plain = Q(ciphertext="") | Q(ciphertext__startswith="[") | Q(ciphertext__startswith="{")
        return rows.filter(ciphertext__isnull=False).exclude(is_plain).order_by("pk").values_list("pk", "ciphertext")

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
        if isinstance(field, EncryptedTextField | SensitiveJSONField)
    ]
