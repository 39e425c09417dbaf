import asyncio
from dataclasses import replace

import pytest

from routerapp.core.errors import ToolcribError
from routerapp.upstream.errors import UpstreamError, UpstreamTimeoutError
from routerapp.upstream.probe import probe
from routerapp.upstream.spec import AccountSpec, Host
from tests.servers.launch import http_server, is_running
from tests.upstream.rig import until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("fault", ["discover=exit", "discover=ignore", "discover=hang", "slow-start=1.2"])
async def test_a_child_that_cannot_take_discover_is_reached_by_initialize_and_the_era_is_remembered(
    rig, skip_ahead, fault
):
    spec = rig.server("stdio-handshake", "--fault", fault)
    crash = asyncio.create_task(rig.call(spec, "crash"))
    if "hang" in fault:
        await until(lambda: rig.received(spec, "server/discover"))
        skip_ahead(spec.connect_timeout)

    with pytest.raises(UpstreamError, match="status 3"):
        await crash

    assert await rig.text(spec, "echo", text="hi") == "hi"
    assert [era for _, era, _ in rig.listings] == ["handshake", "handshake"]
    assert len(rig.received(spec, "server/discover")) == 1


async def test_a_stateless_child_that_starts_slowly_is_still_found_to_be_stateless(rig):
    spec = rig.server("stdio-stateless", "--fault", "slow-start=1.2")

    assert (await probe(spec, Host())).era == "stateless"
    [started] = rig.received(spec, "started")
    assert not is_running(started["pid"])


@pytest.mark.parametrize("kind", ["stdio-handshake", "json-handshake"])
async def test_a_server_of_both_eras_is_stateless_unless_the_protocol_is_set(rig, kind):
    spec = rig.server(kind, "--era", "both")

    assert (await probe(spec, Host())).era == "stateless"
    assert (await probe(replace(spec, protocol="handshake"), Host())).era == "handshake"


@pytest.mark.parametrize(("kind", "protocol"), [("stdio-handshake", "stateless"), ("stdio-stateless", "handshake")])
async def test_a_protocol_that_was_set_has_no_fallback(rig, kind, protocol):
    with pytest.raises(UpstreamError, match=f"its protocol is set to {protocol}"):
        await probe(rig.server(kind, protocol=protocol), Host())


@pytest.mark.parametrize("kind", ["stdio-handshake", "json-handshake"])
async def test_a_stored_era_spares_the_probe(rig, kind):
    spec = rig.server(kind, detected_era="handshake")

    await rig.pool.listing(AccountSpec(spec))

    assert rig.received(spec, "server/discover") == []


@pytest.mark.parametrize(
    ("kind", "stored", "found"),
    [
        ("stdio-stateless", {"detected_era": "handshake"}, ("stateless", "stdio")),
        ("stdio-handshake", {"detected_era": "stateless"}, ("handshake", "stdio")),
        ("json-stateless", {"detected_era": "handshake", "detected_transport": "sse"}, ("stateless", "http")),
        ("json-stateless", {"detected_era": "handshake"}, ("stateless", "http")),
        ("json-handshake", {"detected_era": "stateless"}, ("handshake", "http")),
        ("json-handshake", {"transport": "sse"}, ("handshake", "http")),
        ("sse-handshake", {"transport": "http"}, ("handshake", "sse")),
    ],
)
async def test_an_era_or_transport_that_turns_out_wrong_is_detected_again(rig, kind, stored, found):
    result = await probe(rig.server(kind, **stored), Host())

    assert (result.era, result.transport) == found


async def test_a_server_that_changes_era_while_connected_is_followed(rig):
    spec = rig.server("json-stateless")
    await rig.pool.listing(AccountSpec(spec))
    rig.servers[spec.id].stop()

    with http_server("--era", "handshake", "--port", rig.servers[spec.id].port):
        with pytest.raises(ToolcribError):
            await rig.call(spec, "echo", text="lost")
        await until(lambda: rig.pool.open_connections == 0)

        assert await rig.text(spec, "echo", text="found") == "found"
    assert rig.listings[-1][1] == "handshake"


async def test_a_child_that_never_answers_times_out_and_is_ended(rig):
    spec = rig.server("stdio-handshake", "--fault", "hang", connect_timeout=0.5)

    with pytest.raises(UpstreamTimeoutError, match=r"connect timeout of 0\.5 s"):
        await rig.pool.listing(AccountSpec(spec))

    assert len(rig.failures) == 1
    assert not any(is_running(started["pid"]) for started in rig.received(spec, "started"))
