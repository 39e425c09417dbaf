"""One tenant's load leaves the others their processes and their places for scripts."""

import asyncio
import itertools
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import pytest

from routerapp.gateway.scripts.places import Places
from routerapp.upstream.errors import NoRoomError
from routerapp.upstream.pool.processes import ProcessLimit

pytestmark = pytest.mark.anyio


class Worker:
    def __init__(self):
        self.limit, self.running, self.clock = ProcessLimit(100), Counter(), itertools.count()

    async def start(self, tenant, count=1, is_idle=True):
        for _ in range(count):
            await self._start(tenant, is_idle)

    async def _start(self, tenant, is_idle):
        def stop():
            self.running[tenant] -= 1
            permit.release()

        spec = SimpleNamespace(tenant=tenant)
        owner = SimpleNamespace(spec=spec, last_used=next(self.clock), is_idle=is_idle, disconnect=stop)
        permit = await self.limit.acquire(owner)
        self.running[tenant] += 1
        assert self.running.total() <= 100


@pytest.mark.parametrize("is_idle", [True, False])
async def test_110_people_of_one_tenant_neither_stop_nor_keep_out_anothers_servers(is_idle):
    worker = Worker()
    await worker.start("early", 5)

    with suppress(NoRoomError):
        await worker.start("crowd", 110, is_idle)
    await worker.start("late", 10)

    assert worker.running == {"early": 5, "crowd": 85, "late": 10}


async def test_two_crowds_end_with_equal_shares_and_a_busy_one_is_told_why():
    worker = Worker()
    await worker.start("first", 110)

    with pytest.raises(NoRoomError, match="This tenant has its share"):
        await worker.start("second", 110, is_idle=False)

    assert worker.running == {"first": 50, "second": 50}


async def test_more_tenants_than_processes_take_turns():
    worker = Worker()
    for number in range(150):
        await worker.start(number)
    await worker.start("busy", 5, is_idle=False)

    assert list(+worker.running) == [*range(55, 150), "busy"]


async def test_a_tenants_first_script_starts_while_eight_others_run_all_that_they_may():
    places, started, finish = Places(), Counter(), asyncio.Event()

    async def script(tenant):
        async with places.take(tenant):
            started[tenant] += 1
            await finish.wait()

    scripts = [asyncio.create_task(script(tenant)) for tenant in range(9) for _ in range(6)]
    await asyncio.sleep(0)
    assert list(started.values()) == [4] * 6 + [1] * 3

    finish.set()
    await asyncio.gather(*scripts)
    assert started.total() == 54
