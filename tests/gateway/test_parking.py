"""The waits of a parked call, which are too long to sit through in a running gateway."""

import asyncio
from types import SimpleNamespace

import pytest

from routerapp.core.tasks import Background
from routerapp.gateway.bus import Bus
from routerapp.gateway.calls import parking
from routerapp.gateway.calls.call import Call, Trail
from routerapp.gateway.calls.request_state import StaleStateError, unseal
from routerapp.gateway.sessions.sessions import Client
from routerapp.store.snapshots import Principal
from tests.upstream.rig import until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def lot():
    background = Background()
    yield parking.Parking(Bus(background, 1), background, refuse=None)
    await background.cancel()


def request(**params):
    async def work(job, *arguments, on):
        return job(*arguments)

    tenant, principal = SimpleNamespace(snapshot=SimpleNamespace(id=1), work=work), Principal("local:agent", "agent")
    return Call(
        tenant=tenant,
        principal=principal,
        client=Client("2026-07-28"),
        method="tools/call",
        params=params,
        trail=Trail(),
    )


async def park(lot, run):
    first = await lot.start(request(), run)
    return (await unseal(request(requestState=first["requestState"]))).parked


async def ask_once(call):
    return await call.caller.ask("roots/list", {})


@pytest.mark.parametrize("redis_url", ["", "redis://unused"])
async def test_a_finished_call_is_refused_without_waiting_for_other_workers(lot, settings, monkeypatch, redis_url):
    settings.TOOLCRIB_REDIS_URL = redis_url
    monkeypatch.setattr(parking, "_SILENCE_SECONDS", 3600)
    name = await park(lot, ask_once)
    await lot.resume(request(inputResponses={"q1": {}}), name)

    with pytest.raises(StaleStateError):
        await asyncio.wait_for(lot.resume(request(), name), 30)


async def test_a_lone_worker_refuses_a_call_from_before_its_restart_without_waiting(lot, settings, monkeypatch):
    settings.TOOLCRIB_REDIS_URL = ""
    monkeypatch.setattr(parking, "_SILENCE_SECONDS", 3600)

    with pytest.raises(StaleStateError):
        await asyncio.wait_for(lot.resume(request(), "another worker's"), 30)


async def test_a_call_that_was_answered_outlasts_its_request_state(lot, monkeypatch):
    monkeypatch.setattr(parking, "STATE_LIFETIME_SECONDS", 0.01)

    async def ask_then_work(call):
        return await asyncio.sleep(0.05, await ask_once(call))

    name = await park(lot, ask_then_work)

    assert await lot.resume(request(inputResponses={"q1": {"roots": []}}), name) == {"roots": []}


async def test_a_call_whose_client_never_returns_is_cancelled(lot, monkeypatch):
    monkeypatch.setattr(parking, "STATE_LIFETIME_SECONDS", 0.01)
    tasks = []

    async def ask(call):
        tasks.append(asyncio.current_task())
        return await ask_once(call)

    await park(lot, ask)

    assert await until(tasks[0].cancelled)
