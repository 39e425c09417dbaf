import asyncio
from types import SimpleNamespace

import pytest
from django.db import connection

from routerapp.store import thread
from routerapp.store.thread import DatabaseAwayError, StoreThread
from tests.harness.waiting import PATIENCE_SECONDS

pytestmark = [
    pytest.mark.skipif(connection.vendor != "postgresql", reason="Only a database server can hang."),
    pytest.mark.django_db(transaction=True),
]


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(thread, "_HANG_SECONDS", 2)


def run_statements(seconds):
    def job():
        with connection.cursor() as cursor:
            for each in seconds:
                cursor.execute("SELECT pg_sleep(%s)", [each])
        return "done"

    async def run():
        store = StoreThread("test")
        try:
            return await store.run(job)
        finally:
            await store.close()

    return asyncio.run(run())


def test_a_long_job_of_quick_statements_is_not_taken_for_a_hang(monkeypatch):
    # This clock moves only with the statements, so a pause of the machine makes none of them slow.
    clock = SimpleNamespace(now=1, monotonic=lambda: clock.now)
    monkeypatch.setattr(thread, "time", clock)

    def quick_ones():
        for _ in range(35):
            yield 0.1
            clock.now += 0.2

    assert run_statements(quick_ones()) == "done"


def test_one_statement_that_gets_no_answer_is():
    with pytest.raises(DatabaseAwayError):
        run_statements([0, PATIENCE_SECONDS])
