import asyncio
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from routerapp.core import mcp_tasks
from routerapp.upstream.errors import NoRoomError, UpstreamError
from routerapp.upstream.pool.backoff import delay_after
from routerapp.upstream.spec import AccountSpec
from tests.servers.launch import is_running, text_of
from tests.upstream.rig import HANDSHAKE_KINDS, MAIN_KINDS, until

pytestmark = pytest.mark.anyio


async def test_concurrent_first_callers_share_one_start_which_survives_their_cancellation(rig):
    spec = rig.server("stdio-handshake", "--fault", "slow-start=0.3")
    impatient = [asyncio.create_task(rig.pool.listing(AccountSpec(spec))) for _ in range(5)]
    await until(lambda: rig.received(spec, "started"))

    for task in impatient:
        task.cancel()

    await until(lambda: rig.listings)
    assert await rig.text(spec, "echo", text="hi") == "hi"
    assert len(rig.received(spec, "started")) == 1


async def test_a_server_that_hangs_at_start_delays_no_other(rig):
    hung = asyncio.create_task(
        rig.pool.listing(AccountSpec(rig.server("stdio-handshake", "--fault", "hang", connect_timeout=600)))
    )

    assert await rig.text(rig.server(), "echo", text="hi") == "hi"

    assert not hung.done()
    await rig.pool.close()
    with pytest.raises(UpstreamError, match="closed"):
        await hung


async def test_a_death_fails_every_call_with_the_reason_and_the_next_call_restarts(rig):
    spec = rig.server()
    sleeping = await rig.started(spec, "sleep", seconds=600)

    for call in (rig.call(spec, "crash", status=7, stderr="out of cheese"), sleeping):
        with pytest.raises(UpstreamError, match="exited with status 7") as raised:
            await call
        assert raised.value.stderr_tail == "out of cheese"

    assert await rig.text(spec, "echo", text="again") == "again"
    assert [message["params"]["name"] for message in rig.received(spec, "tools/call")] == ["sleep", "crash", "echo"]
    assert (len(rig.failures), len(rig.listings)) == (1, 2)


async def test_a_child_that_was_killed_between_calls_is_replaced_unnoticed(rig):
    spec = rig.server()
    first = await rig.text(spec, "pid")

    psutil.Process(int(first)).kill()
    await until(lambda: rig.failures)

    assert await rig.text(spec, "pid") != first
    assert "signal 9" in str(rig.failures[0])


def test_the_first_restart_is_immediate_and_later_ones_back_off_to_a_bound():
    assert [delay_after(failures) for failures in (1, 2, 3, 4, 8, 10_000)] == [0, 0.25, 0.5, 1, 15, 15]


async def test_a_server_that_keeps_failing_is_refused_without_being_started(rig, monkeypatch):
    monkeypatch.setattr("routerapp.upstream.pool.backoff.FIRST_DELAY_SECONDS", 15)
    spec = rig.server("stdio-handshake", "--fault", "exit-at-start", protocol="handshake")

    for reason in ("status 1.$", "status 1.$", r"status 1. It can be tried again in \d+ s"):
        with pytest.raises(UpstreamError, match=reason):
            await rig.call(spec, "echo", text="hi")

    assert len(rig.received(spec, "started")) == 2


@pytest.mark.parametrize("kind", HANDSHAKE_KINDS)
async def test_state_lasts_between_calls_and_is_never_shared_between_tenants(rig, kind):
    ours = rig.server(kind)
    theirs = replace(ours, tenant="globex")

    counts = [await rig.text(spec, "count", owner=key) for spec, key in ((ours, "a"), (ours, "b"), (theirs, "c"))]

    assert counts == ["1", "2", "1"]


async def test_key_isolation_gives_each_key_its_own_connection(rig):
    spec = rig.server(isolation="key")

    assert [await rig.text(spec, "count", owner=key) for key in "aab"] == ["1", "2", "1"]


async def test_an_idle_child_stops_but_never_during_a_call(rig):
    rig.configure(idle_seconds=0.05)
    spec = rig.server()

    assert await rig.text(spec, "sleep", seconds=0.3) == "slept"

    await until(lambda: rig.pool.children == 0)
    assert not is_running(rig.received(spec, "started")[0]["pid"])
    assert (await rig.text(spec, "count"), rig.failures) == ("1", [])


async def test_a_child_is_not_stopped_to_make_room_until_its_tasks_outcome_is_fetched(rig):
    rig.configure(max_children=1)
    jobs, other = rig.server("stdio-stateless", "--jobs"), rig.server()
    caller = SimpleNamespace(capabilities=mcp_tasks.declaring({}), log_level=None)
    task = {"taskId": (await rig.call(jobs, "hold", caller))["taskId"]}

    for status in ("working", "completed"):
        with pytest.raises(NoRoomError):
            await rig.text(other, "count")
        assert (await rig.pool.request(AccountSpec(jobs), mcp_tasks.GET, task, caller))["status"] == status
        await rig.call(jobs, "release")

    assert await rig.text(other, "count") == "1"


async def test_retain_closes_what_was_removed_changed_or_revoked_and_nothing_else(rig):
    kept, removed, changed, isolated = rig.server(), rig.server(), rig.server(), rig.server(isolation="key")
    staying = [(kept, "gone"), (isolated, "here"), (replace(removed, tenant="globex"), "")]
    leaving = [(removed, ""), (changed, ""), (isolated, "gone")]
    pids = [await rig.text(spec, "pid", owner=owner) for spec, owner in staying + leaving]

    rig.pool.retain("acme", {kept.id: "1", changed.id: "2", isolated.id: "1"}, {"here"}.__contains__)

    await until(lambda: rig.pool.children == 3)
    assert list(map(is_running, pids)) == [True] * 3 + [False] * 3


@pytest.mark.parametrize("kind", HANDSHAKE_KINDS)
async def test_a_call_in_flight_finishes_on_a_connection_that_is_no_longer_retained(rig, kind):
    call = await rig.started(rig.server(kind), "sleep", seconds=0.3)

    rig.pool.retain("acme", {})

    assert text_of(await call) == "slept"
    await until(lambda: rig.pool.open_connections == 0)


async def test_at_the_bound_the_longest_idle_child_makes_room(rig):
    rig.configure(max_children=2)
    first, second, third = rig.server(), rig.server(), rig.server()

    pids = [await rig.text(spec, "pid") for spec in (first, second, first, third)]

    assert list(map(is_running, pids)) == [True, False, True, True]


async def test_at_the_bound_a_tenants_many_callers_stop_only_its_own_children(rig):
    rig.configure(max_children=3)
    neighbour, crowded = rig.server(tenant="globex"), rig.server(isolation="key")
    pid = await rig.text(neighbour, "pid")

    for person in "abc":
        await rig.call(crowded, "pid", owner=person)

    assert (await rig.text(neighbour, "pid"), rig.pool.children) == (pid, 3)


async def test_at_the_bound_with_every_child_busy_a_call_is_refused_and_no_status_changes(rig):
    rig.configure(max_children=1)
    waiting = rig.server()
    busy = await rig.started(rig.server(), "sleep", seconds=600)

    with pytest.raises(NoRoomError, match="TOOLCRIB_MAX_CHILDREN"):
        await rig.call(waiting, "echo", text="hi")

    busy.cancel()
    await asyncio.wait([busy])
    assert (await rig.text(waiting, "echo", text="hi"), rig.failures) == ("hi", [])


@pytest.mark.parametrize("kind", MAIN_KINDS)
async def test_closing_the_pool_fails_calls_in_flight_and_takes_no_more(rig, kind):
    spec = rig.server(kind)
    call = await rig.started(spec, "sleep", seconds=600)

    await rig.pool.close()

    with pytest.raises(UpstreamError):
        await asyncio.wait_for(call, 30)
    with pytest.raises(UpstreamError, match="shutting down"):
        await rig.call(spec, "echo", text="hi")
    assert rig.failures == []


@pytest.mark.parametrize("kind", ["stdio-stateless", "stream-handshake", "json-stateless"])
async def test_calls_cancelled_at_any_moment_leave_no_task_or_open_file(rig, kind):
    spec = rig.server(kind)
    files = psutil.Process().num_fds()
    await rig.pool.listing(AccountSpec(spec))

    for turns in range(40):
        call = asyncio.create_task(rig.call(spec, "sleep", seconds=600))
        for _ in range(turns):
            await asyncio.sleep(0)
        call.cancel()
        await asyncio.wait([call], timeout=30)
        assert call.cancelled()
    await rig.pool.close()

    await until(lambda: psutil.Process().num_fds() <= files)
