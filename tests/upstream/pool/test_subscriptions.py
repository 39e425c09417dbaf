import asyncio

import pytest

from routerapp.core.errors import RpcError
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import AccountSpec
from tests.servers.launch import http_server
from tests.upstream.rig import MAIN_KINDS, account_for, until

pytestmark = pytest.mark.anyio
URI = "sample://greeting"


@pytest.mark.parametrize("kind", MAIN_KINDS)
async def test_a_subscription_is_counted_and_ends_with_its_last_subscriber(rig, kind):
    spec = rig.server(kind)
    await asyncio.gather(
        rig.pool.subscribe(account_for(spec, "a"), URI), rig.pool.subscribe(account_for(spec, "b"), URI)
    )
    await rig.pool.unsubscribe(account_for(spec, "a"), URI)

    await rig.call(spec, "touch", uri=URI)
    assert await until(lambda: rig.updates) == [("", URI)]

    await rig.pool.unsubscribe(account_for(spec, "b"), URI)
    await until(lambda: rig.received(spec, "resources/unsubscribe") or rig.received(spec, "stopped"))


@pytest.mark.parametrize("kind", ["stdio-handshake", "stdio-stateless"])
async def test_a_subscription_restarts_a_dead_child_and_is_restored(rig, kind):
    spec = rig.server(kind, isolation="key")
    await rig.pool.subscribe(account_for(spec, "a"), URI)

    with pytest.raises(UpstreamError):
        await rig.call(spec, "crash", owner="a")
    await until(lambda: len(rig.listings) == 2)
    await rig.call(spec, "touch", owner="a", uri=URI)

    assert await until(lambda: rig.updates) == [("a", URI)]


@pytest.mark.parametrize(("transport", "era"), [("http", "handshake"), ("http", "stateless"), ("sse", "handshake")])
async def test_a_subscription_is_restored_when_an_http_server_comes_back(rig, transport, era):
    spec = rig.server(f"{'json' if transport == 'http' else 'sse'}-{era}")
    await rig.pool.subscribe(AccountSpec(spec), URI)
    rig.servers[spec.id].stop()
    await until(lambda: rig.failures)

    with http_server("--transport", transport, "--era", era, "--port", rig.servers[spec.id].port):
        await until(lambda: len(rig.listings) > 1)
        async with asyncio.timeout(30):
            while not rig.updates:
                await rig.call(spec, "touch", uri=URI)

    assert rig.updates[0] == ("", URI)


async def test_a_subscription_keeps_the_connection_from_idling(rig):
    rig.configure(idle_seconds=0.05)
    subscribed, control = rig.server(), rig.server()
    await rig.pool.subscribe(AccountSpec(subscribed), URI)
    await rig.pool.listing(AccountSpec(control))

    await until(lambda: rig.pool.children == 1)
    await rig.call(subscribed, "echo", text="hi")
    assert len(rig.received(subscribed, "started")) == 1

    await rig.pool.unsubscribe(AccountSpec(subscribed), URI)
    await until(lambda: rig.pool.children == 0)


async def test_a_refused_subscription_is_not_counted(rig):
    rig.configure(idle_seconds=0.05)

    with pytest.raises(RpcError, match="Method not found"):
        await rig.pool.subscribe(AccountSpec(rig.server("stdio-handshake", "--fault", "no-resources")), URI)

    await until(lambda: rig.pool.children == 0)


async def test_unsubscribing_from_nothing_starts_no_server(rig):
    await rig.pool.unsubscribe(AccountSpec(rig.server()), URI)

    assert rig.pool.children == 0
