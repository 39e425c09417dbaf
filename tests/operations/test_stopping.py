"""A chore that falls due while a worker stops, which a real worker meets only by chance."""

import asyncio
import threading

import pytest

from routerapp.gateway import runtime
from routerapp.gateway.calls import audit
from routerapp.gateway.metrics import Usage
from routerapp.gateway.runtime import Gateway
from routerapp.store.thread import StoreThread
from tenants.models import HourlyUsage, Tenant, Worker

pytestmark = pytest.mark.django_db(transaction=True)


def test_no_chore_runs_on_a_part_that_has_closed(monkeypatch, caplog):
    monkeypatch.setattr(audit, "_BEAT_SECONDS", 0)
    monkeypatch.setattr(runtime, "_SWEEP_SECONDS", 0)

    async def start_and_stop():
        async with Gateway.running() as gateway:
            while not await gateway.reader.run(Worker.objects.exists):  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    asyncio.run(start_and_stop())

    assert caplog.messages == []
    assert not Worker.objects.exists()


def test_counts_that_wait_their_turn_are_written_when_the_flush_is_cancelled():
    tenant = Tenant.objects.create(slug="acme")

    async def cancel_a_queued_flush():
        writer, free = StoreThread("writer"), threading.Event()
        usage = Usage(writer)
        usage.count_listing(tenant.pk, saved_characters=0)
        writer.run(free.wait)
        flush = asyncio.create_task(usage.flush())
        await asyncio.sleep(0)
        flush.cancel()
        await asyncio.wait([flush])
        free.set()
        await writer.close()

    asyncio.run(cancel_a_queued_flush())

    assert HourlyUsage.objects.get(tenant=tenant).listings == 1
