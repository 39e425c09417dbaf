"""Log rows as the chain sees them: what the columns hold, with no model in between, and their digests."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from itertools import compress
from typing import Any

from django.db import connection

from routerapp.store.chain.links import DIGEST_SIZE, Kind
from routerapp.store.sql import placeholders
from tenants.encryption import EncryptionKeyError, decrypt
from tenants.fields import check_keys
from tenants.models import AuditRow, Change

IDS_PER_QUERY = 900
MILLION = 1_000_000
_AS_JSON = {"sqlite": 'json_group_array("{}")', "postgresql": 'json_agg("{}")::text'}
_EPOCH = datetime.fromtimestamp(0, UTC).replace(tzinfo=None)


class Rows:
    """Held by column, so that most steps take all rows at once, and pass over the columns that are null throughout."""

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self._columns = columns
        self.ids: list[int] = columns.get("id", [])

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, name: str) -> list[Any]:
        """Times and durations are whole millionths of their unit, since floats are slow to write."""
        return self._columns.get(name) or [None] * len(self)

    def __add__(self, other: "Rows") -> "Rows":
        if not (self and other):
            return self or other
        return Rows({name: self[name] + other[name] for name in self._columns | other._columns})

    def where(self, chosen: Sequence[bool]) -> "Rows":
        if all(chosen):
            return self
        return Rows({name: list(compress(values, chosen)) for name, values in self._columns.items()})

    def digests(self) -> list[bytes]:
        """Of `name=literal,` for each column. Nulls are left out, so that a later version can add a column."""
        template, columns = "", []
        for name, values in sorted(self._columns.items()):
            if None in values:
                template += "%s"
                columns.append(["" if value is None else f"{name}={value!a}," for value in values])
            else:
                template += f"{name}=%a,"
                columns.append(values)
        return [hashlib.sha256((template % row).encode()).digest()[:DIGEST_SIZE] for row in zip(*columns, strict=True)]

    def digests_by_id(self) -> dict[int, bytes]:
        return dict(zip(self.ids, self.digests(), strict=True))


class Log:
    def __init__(self, model: type[AuditRow] | type[Change], kind: Kind) -> None:
        self.model, self.kind = model, kind
        self._columns = sorted({field.attname for field in model._meta.concrete_fields} - {"awaits_logging"})

    def with_ids(self, ids: Collection[int]) -> Rows:
        ordered, rows = sorted(ids), Rows({})
        for start in range(0, len(ordered), IDS_PER_QUERY):
            some = ordered[start : start + IDS_PER_QUERY]
            rows += self._read(f"id IN {placeholders(len(some))} ORDER BY id", some)
        return rows

    def after(self, last: int, limit: int) -> Rows:
        return self._read("id > %s ORDER BY id LIMIT %s", [last, limit])

    def within(self, ranges: Sequence[Sequence[int]], limit: int) -> Rows:
        if not ranges:
            return Rows({})
        condition = " OR ".join(["id BETWEEN %s AND %s"] * len(ranges))
        return self._read(f"{condition} ORDER BY id LIMIT %s", [*(end for each in ranges for end in each[:2]), limit])

    def _read(self, condition: str, values: list[int]) -> Rows:
        """As one row, since SQLite's driver would take the interpreter's lock from the calls again for each."""
        arrays = ", ".join(map(_AS_JSON[connection.vendor].format, self._columns))
        found = f"SELECT * FROM {self.model._meta.db_table} WHERE {condition}"
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {arrays} FROM ({found}) AS found", values)
            texts = cursor.fetchone()
        columns = {}
        for name, text in zip(self._columns, texts, strict=True):
            column = json.loads(text or "[]")
            if column.count(None) == len(column):
                continue
            if convert := _CONVERSIONS.get(name):
                column = [None if value is None else convert(value) for value in column]
            columns[name] = column
        return Rows(columns)


CALLS, CHANGES = Log(AuditRow, Kind.CALL), Log(Change, Kind.CHANGE)


def _microseconds(text: str) -> int:
    """SQLite gives UTC with no zone, and lets a column hold anything."""
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return 0
    return round((moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()) * MILLION)


def _millionths(number: float) -> object:
    """The databases write a float with different digits."""
    try:
        return round(float(number) * MILLION)
    except (ValueError, OverflowError):
        return number


def _plain(details: str) -> str:
    """A rotation changes the ciphertext."""
    if not details or details.startswith(("[", "{")):
        return details
    try:
        return decrypt(details)
    except (EncryptionKeyError, ValueError):
        check_keys()  # if they are the right keys, it is the row that is wrong
        return details


_CONVERSIONS: dict[str, Callable[[Any], object]] = {
    "time": _microseconds,
    "open_until": _microseconds,
    "duration_ms": _millionths,
    "no_tool": bool,
    "details": _plain,
}
