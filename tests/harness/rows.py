"""Reads and writes whole tables in plain SQL, which is many times quicker than the ORM."""

import copy

from django.apps import apps
from django.db import connection, transaction


def rows_in(model):
    """Every row as a dict by column, with its secrets decrypted and its JSON parsed."""
    rows = _select(f'SELECT * FROM "{model._meta.db_table}" ORDER BY "{model._meta.pk.column}"')
    for field in _encoded_fields(model):
        for row in rows:
            row[field.column] = field.from_db_value(row[field.column], None, connection)
    return rows


class Prebuilt:
    """Runs `build` once and rolls it back. `insert` adds its rows again, and returns a copy of what it returned."""

    def __init__(self, build):
        with transaction.atomic():
            before = {model: rows_in(model) for model in apps.get_models(include_auto_created=True)}
            self._built = build()
            self._rows = [(model, row) for model in before for row in rows_in(model) if row not in before[model]]
            last_ids = _select("SELECT * FROM sqlite_sequence") if connection.vendor == "sqlite" else []
            transaction.set_rollback(True)
        # Unlike PostgreSQL, SQLite would give these ids out again after the rollback.
        with transaction.atomic(), connection.cursor() as cursor:
            for row in last_ids:
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [row["name"]])
                _insert("sqlite_sequence", row)

    @transaction.atomic
    def insert(self):
        for model, row in self._rows:
            # Encrypted now, because a test may have keys of its own.
            encoded = {
                each.column: each.get_db_prep_save(row[each.column], connection) for each in _encoded_fields(model)
            }
            _insert(model._meta.db_table, row | encoded)
        return copy.deepcopy(self._built)


def _encoded_fields(model):
    return [field for field in model._meta.concrete_fields if hasattr(field, "from_db_value")]


def _select(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        columns = [column[0] for column in cursor.description]
        return [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]


def _insert(table, row):
    columns, values = ", ".join(f'"{column}"' for column in row), ", ".join(["%s"] * len(row))
    with connection.cursor() as cursor:
        # Two builds may each have made a row that they share, such as a library entry.
        cursor.execute(f'INSERT INTO "{table}" ({columns}) VALUES ({values}) ON CONFLICT DO NOTHING', [*row.values()])
