from dataclasses import replace
from ipaddress import IPv6Address, ip_address, ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.upstream.errors import AddressRefusedError, UpstreamError
from routerapp.upstream.network.addresses import is_permitted
from routerapp.upstream.network.as_httpx import open_client
from routerapp.upstream.spec import AccountSpec, Host

LOOPBACK = (ip_network("127.0.0.0/8"),)
NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.255.0.1 168.63.129.16 169.254.169.254 172.16.0.1
    192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 ::7f00:1 ::ffff:127.0.0.1 ::ffff:0:7f00:1 64:ff9b::a00:1 64:ff9b:1::808:808 100::1 2001::1 2001:db8::1
    2002:7f00:1:: fc00::1 fd00:ec2::254 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused(address):
    assert not is_permitted(ip_address(address), ())


@pytest.mark.parametrize("address", ["1.1.1.1", "100.128.0.1", "172.32.0.1", "2606:4700::1111", "64:ff9b::808:808"])
def test_a_public_address_is_permitted(address):
    assert is_permitted(ip_address(address), ())


def test_an_allowed_network_opens_only_itself():
    allowed = [ip_network("10.1.0.0/16"), ip_network("fd00::/64")]
    addresses = ["10.1.2.3", "::ffff:10.1.2.3", "fd00::1", "10.2.0.1", "fd00:1::1"]

    assert [is_permitted(ip_address(address), allowed) for address in addresses] == [True, True, True, False, False]


@settings(derandomize=True, deadline=None, database=None)
@given(st.ip_addresses(v=4))
def test_wrapping_an_ipv4_address_in_ipv6_changes_nothing(address):
    wrapped = [f"::ffff:{address}", f"64:ff9b::{address}", 0x2002 << 112 | int(address) << 80]

    assert {is_permitted(IPv6Address(form), ()) for form in wrapped} == {is_permitted(address, ())}


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("kind", "name"),
    [("json-handshake", "127.0.0.1"), ("json-stateless", "localhost"), ("sse-handshake", "[::ffff:127.0.0.1]")],
)
async def test_without_host_access_loopback_is_refused_before_anything_is_sent(rig, kind, name):
    spec = rig.server(kind, host_access=False)

    with pytest.raises(AddressRefusedError, match=r"TOOLCRIB_ALLOWED_NETWORKS, or give the server host access"):
        await rig.pool.listing(AccountSpec(replace(spec, url=spec.url.replace("127.0.0.1", name))))

    assert [message["method"] for message in rig.received(spec)] == ["started"]


@pytest.mark.anyio
async def test_an_address_that_is_written_as_one_number_is_refused(rig):
    spec = rig.server("json-handshake", host_access=False)
    with pytest.raises(UpstreamError, match="canonical"):
        await rig.pool.listing(AccountSpec(replace(spec, url=spec.url.replace("127.0.0.1", "2130706433"))))
    assert [message["method"] for message in rig.received(spec)] == ["started"]


@pytest.mark.anyio
async def test_an_allowed_network_is_reached_directly_under_its_name_whatever_the_proxy_variables_say(rig, monkeypatch):
    proxy, spec = rig.server("json-handshake"), rig.server("json-handshake", host_access=False)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/mcp"))
    rig.configure(allowed_networks=LOOPBACK)

    await rig.call(replace(spec, url=spec.url.replace("127.0.0.1", "localhost")), "echo", text="hi")

    assert rig.received(spec, "tools/call")[0]["headers"]["host"].startswith("localhost:")
    assert rig.received(proxy, "initialize") == []


@pytest.mark.anyio
async def test_with_host_access_the_proxy_variables_apply(rig, monkeypatch):
    proxy, target = rig.server("json-handshake"), rig.server("json-handshake")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/mcp"))

    async with open_client(Host(), host_access=True) as client:
        await client.get(target.url)

    assert [message["path"] for message in rig.received(proxy, "GET")] == [target.url]


@pytest.mark.anyio
async def test_a_redirect_is_checked_like_any_other_request(rig):
    target = rig.server("json-handshake")
    first = rig.server("json-handshake", "--fault", f"redirect-to={target.url.replace('127.0.0.1', '[::1]')}")

    async with open_client(Host(allowed_networks=LOOPBACK), host_access=False, follow_redirects=True) as client:
        with pytest.raises(AddressRefusedError, match="::1"):
            await client.get(first.url)
