"""Several reads that must agree with each other."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error, connection


@contextmanager
def one_moment() -> Iterator[None]:
    """Every read inside sees the same state. On SQLite, `atomic` would hold up each call's commit meanwhile."""
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("BEGIN" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        try:
            yield
        finally:
            with suppress(Error):  # a lost connection would hide why it was lost
                cursor.execute("ROLLBACK")
