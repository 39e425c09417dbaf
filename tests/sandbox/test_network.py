"""What a sandbox reaches. Every name and address here leads to the test's own listeners, or nowhere."""

import random
import socket
import sys
from ipaddress import ip_network
from types import SimpleNamespace

import dns.message
import pytest

from routerapp.control.servers.named_paths import NamedPaths
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.probe import probe
from routerapp.upstream.sandbox.network.contacts import MOST_CONTACTS, ContactLog, Outcome, read_contacts
from routerapp.upstream.sandbox.network.names import NameServer
from routerapp.upstream.spec import AccountSpec
from tests.harness.npm import node_modules
from tests.sandbox.listeners import Listener, Resolver
from tests.sandbox.shell import need
from tests.servers.launch import text_of
from tests.servers.proxy import Proxy, forget_proxy_variables

pytestmark = pytest.mark.anyio

AIOHTTP = """import asyncio, aiohttp
async def get():
    async with aiohttp.request('GET', 'http://$at/') as response: print(await response.text())
asyncio.run(get())"""
CLIENTS = {
    "curl": "curl -sS http://$at/",
    "node": "node -e \"fetch('http://$at/').then(r => r.text()).then(console.log, () => {})\"",
    "aiohttp": f'{sys.executable} -c "{AIOHTTP}"',
    "psql": 'psql "postgres://me@$at/db?sslmode=disable&gssencmode=disable"',
}


@pytest.fixture
def world(monkeypatch):
    """Two hosts that listen on one port, and the first one's other port."""
    forget_proxy_variables(monkeypatch)
    resolver = Resolver(monkeypatch, {"api.vendor.test": "127.0.0.2", "other.test": "127.0.0.3"})
    with (
        Listener("from-vendor", "127.0.0.2") as vendor,
        Listener("from-other", "127.0.0.3", vendor.port) as other,
        Listener("from-side-door", "127.0.0.2") as side,
        Listener("from-loopback") as local,
    ):
        yield SimpleNamespace(resolver=resolver, vendor=vendor, other=other, side=side, local=local, port=vendor.port)


def contacts(spec):
    return {contact.host: contact.outcome for contact in read_contacts(spec.homes)}


async def get(boxes, spec, *places):
    return (
        await boxes.run(spec, f"for at in {' '.join(places)}; do curl -gs http://$at/ || printf no; echo; done")
    ).split()


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_client_reaches_an_allowed_host_and_no_other(boxes, world, client):
    shown = [sys.prefix] if client == "aiohttp" else [need(client)]
    spec = boxes.server(read=shown, allow_hosts=(f"api.vendor.test:{world.port}",))
    others = [f"other.test:{world.port}", f"127.0.0.3:{world.port}", f"localhost:{world.local.port}"]

    assert "from-vendor" in await boxes.run(spec, f"at=api.vendor.test:{world.port}; {CLIENTS[client]}")
    assert "from-" not in await boxes.run(spec, f"for at in {' '.join(others)}; do {CLIENTS[client]} & done; wait")

    assert world.other.requests == world.local.requests == []
    assert set(world.resolver.asked) == {"api.vendor.test"}
    refused = dict.fromkeys(["other.test", *others[1:]], "refused")
    assert contacts(spec) == {f"api.vendor.test:{world.port}": "reached", **refused}


async def test_wildcards_addresses_and_localhost_are_allowed_on_their_ports_only(boxes, world):
    allowed = (f"*.vendor.test:{world.port}", f"127.0.0.3:{world.port}", f"localhost:{world.local.port}")
    spec = boxes.server(allow_hosts=allowed, host_network=True)
    side_door, gone = f"api.vendor.test:{world.side.port}", f"gone.vendor.test:{world.port}"

    reached = await get(boxes, spec, f"API.vendor.test:{world.port}", *allowed[1:], f"127.0.0.1:{world.local.port}")
    assert reached == ["from-vendor", "from-other", "from-loopback", "from-loopback"]
    assert await get(boxes, spec, side_door, gone, f"vendor.test:{world.port}") == ["no"] * 3
    assert (contacts(spec)[side_door], contacts(spec)[gone]) == ("refused", "unreachable")


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="This host has no IPv6.")
async def test_ipv6_is_filtered_too(boxes, world):
    spec = boxes.server(allow_hosts=(f"localhost:{world.local.port}",))
    places = [f"[::1]:{world.local.port}", f"[::ffff:127.0.0.3]:{world.local.port}"]
    assert await get(boxes, spec, *places) == ["from-loopback", "no"]


@pytest.mark.parametrize(
    ("settings", "answer"),
    [({}, "no"), ({"host_network": True}, "from-loopback"), ({"host_network": True, "network": False}, "no")],
)
async def test_the_hosts_loopback_is_reached_only_with_the_hosts_network(boxes, world, settings, answer):
    assert await get(boxes, boxes.server(**settings), f"127.0.0.1:{world.local.port}") == [answer]


async def test_no_network_looks_nothing_up(boxes, world):
    spec = boxes.server(network=False, allow_hosts=(f"api.vendor.test:{world.port}",))
    assert await get(boxes, spec, *spec.allow_hosts) == ["no"]
    assert world.resolver.asked == []


async def test_by_default_the_web_ports_are_open_but_not_to_private_addresses(boxes, world):
    spec = boxes.server()
    places = ["other.test:80", "other.test:443", "127.0.0.3:80", "localhost:443", f"other.test:{world.port}"]

    assert await get(boxes, spec, *places) == ["no"] * 5

    assert contacts(spec) == dict.fromkeys((place.removesuffix(":443") for place in places), "refused")
    assert world.resolver.asked == ["other.test"] * 2


async def test_any_host_that_the_address_guard_permits_is_reached(boxes, world):
    boxes.configure(allowed_networks=(ip_network("127.0.0.2/32"),))
    spec = boxes.server(allow_hosts=(f"*:{world.port}",))
    places = [f"{host}:{world.port}" for host in ("api.vendor.test", "127.0.0.2", "other.test", "127.0.0.3")]

    assert await get(boxes, spec, *places) == ["from-vendor", "from-vendor", "no", "no"]
    world.resolver.names["api.vendor.test"] = "127.0.0.3"
    assert await get(boxes, spec, places[0]) == ["no"]
    assert world.other.requests == []


async def test_the_egress_proxy_carries_all_but_private_hosts(boxes, world):
    with Proxy("far.test", credentials="gateway:its-password") as proxy:
        boxes.configure(egress_proxy=proxy.url)
        port = world.local.port
        spec = boxes.server(allow_hosts=(f"*:{port}", f"api.vendor.test:{world.port}"))
        places = [f"far.test:{port}", f"denied.test:{port}", f"other.test:{port}", f"api.vendor.test:{world.port}"]

        assert await get(boxes, spec, *places) == ["from-loopback", "no", "no", "from-vendor"]
        assert proxy.asked == [("CONNECT", "far.test"), ("CONNECT", "denied.test")]
        assert "its-password" not in await boxes.run(spec, "env")


async def test_the_environments_proxy_carries_only_hosts_that_are_named(boxes, world, monkeypatch):
    with Proxy("far.test", "unnamed.test") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        port = world.local.port
        spec = boxes.server(allow_hosts=(f"*:{port}", f"far.test:{port}"))
        assert await get(boxes, spec, f"far.test:{port}", f"unnamed.test:{port}") == ["from-loopback", "no"]


async def test_a_long_exchange_arrives_whole_after_a_half_close(boxes, world):
    exchange = f"""import os, socket
sent = b'ECHO' + os.urandom(8_000_000)
link = socket.create_connection(('localhost', {world.local.port}))
link.sendall(sent)
link.shutdown(socket.SHUT_WR)
print(link.makefile('rb').read() == sent)"""
    spec = boxes.server(allow_hosts=(f"localhost:{world.local.port}",))
    assert await boxes.run(spec, f'{sys.executable} -Sc "{exchange}"') == "True"


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, "--allow-host '*:80' --allow-host '*' --allow-host {place}."),
        ({"allow_hosts": ("other.test",)}, "--allow-host other.test --allow-host {place}."),
        ({"network": False}, "--network --allow-host {place}."),
    ],
)
async def test_the_status_names_a_refused_host_and_how_to_allow_it(boxes, world, settings, options):
    place = f"localhost:{world.local.port}"
    with pytest.raises(UpstreamError) as failure:
        await probe(boxes.server(need("curl"), "-sS", f"http://{place}/", **settings), boxes.host)
    assert f"status 7. Its sandbox refused it {place}. An operator can" in str(failure.value)
    assert str(failure.value).endswith(options.format(place=place))


async def test_a_server_that_keeps_trying_a_refused_host_is_told_of_too(boxes, world):
    spec = boxes.server("sh", "-c", "curl -s other.test; sleep 60", allow_hosts=("a.test",), connect_timeout=6)
    with pytest.raises(UpstreamError, match=r"connect timeout of 6 s\. Its sandbox refused it other\.test\."):
        await probe(spec, boxes.host)


async def test_playwrights_server_drives_debians_chromium(boxes, world):
    args = [str(node_modules() / "@playwright/mcp/cli.js"), "--headless", "--executable-path", need("chromium")]
    allowed = (f"api.vendor.test:{world.port}",)
    granted_by_adding = [grant.path for grant in NamedPaths("node", args, {}, "").grants]
    spec = boxes.server("node", *args, read=granted_by_adding, allow_hosts=allowed)

    async def call(name, **arguments):
        params = {"name": name, "arguments": arguments}
        return text_of(await boxes.pool.request(AccountSpec(spec), "tools/call", params, None))

    opened = await call("browser_navigate", url=f"http://{allowed[0]}/")
    assert "from-vendor" in await call("browser_snapshot"), opened
    assert "net::ERR_" in await call("browser_navigate", url=f"http://other.test:{world.port}/")
    assert set(world.resolver.asked) == {"api.vendor.test"}


def test_the_name_server_survives_any_packet():
    names, rng = NameServer(lambda _: True), random.Random(1)
    query = dns.message.make_query("api.vendor.test", "A").to_wire()
    for _ in range(1000):
        packet = bytearray(query[: rng.choice([len(query), rng.randrange(1, len(query))])])
        packet[rng.randrange(len(packet))] = rng.randrange(256)
        if answer := names.answer(bytes(packet)):
            assert answer[:2] == packet[:2]

    [[record]] = dns.message.from_wire(names.answer(query)).answer
    assert names.host_at(record.address) == "api.vendor.test"


def test_a_server_cannot_fill_the_disk_with_hosts(tmp_path):
    for run in range(2):
        log = ContactLog(tmp_path)
        for number in range(2 * MOST_CONTACTS):
            log.note(f"host-{run}-{number}.test", Outcome.REFUSED)
    assert len(read_contacts(tmp_path)) == len(log.latest) == MOST_CONTACTS
