"""What is particular to `toolcrib stdio`: the bridge's way to its gateway, and the local command's tenant."""

import json

import pytest

from tests.harness.client import RpcError
from tests.harness.piped import PipedClient
from tests.harness.waiting import eventually
from tests.servers.launch import text_of
from tests.servers.proxy import Proxy


def bridge_to(tenant, key=None, url=None, variables=(), **options):
    env = {"TOOLCRIB_KEY": key or tenant.key, "TOOLCRIB_HOME": str(tenant.installation.folder / "never-made")}
    return PipedClient(tenant.installation, "stdio", "--url", url or tenant.url, env=env | dict(variables), **options)


def test_another_tenants_key_is_refused_with_advice_that_does_not_repeat_it(tenant, gateway):
    key = gateway.new_tenant().key
    client = bridge_to(tenant, key)

    with pytest.raises(RpcError, match="TOOLCRIB_KEY is wrong"):
        client.tools()

    assert client.close() == 1
    assert key not in client.log
    assert not (tenant.installation.folder / "never-made").exists()


def test_a_proxy_variable_matters_only_if_it_applies_to_the_gateway(tenant):
    proxy = {"http_proxy": "", "all_proxy": "socks://127.0.0.1:1080"}
    client = bridge_to(tenant, variables=proxy | {"no_proxy": "127.0.0.1"})
    assert client.tools()
    assert client.close() == 0

    client = bridge_to(tenant, variables=proxy | {"no_proxy": ""})
    assert client.close() == 1
    assert "The proxy in all_proxy cannot be used" in client.log


def test_the_bridge_goes_through_a_proxy(tenant):
    with Proxy("127.0.0.1") as proxy:
        client = bridge_to(tenant, variables={"http_proxy": proxy.url, "no_proxy": ""})
        assert client.tools()
        assert client.close() == 0
    assert ("POST", "127.0.0.1") in proxy.asked


def test_arguments_that_a_tool_mirrors_in_headers_get_them(tenant):
    tenant.add_sample()
    client = bridge_to(tenant, tenant.add_key("flat", "--view", "flat"))
    eventually(lambda: "sample_region" in json.dumps(client.tools()))

    assert not client.call("sample_region", {"region": "Zürich"}).get("isError")
    assert client.close() == 0


def test_a_session_outlives_a_restart_of_the_gateway(installation):
    gateway = installation.serve()
    tenant = gateway.new_tenant()
    tenant.add_sample()
    client = bridge_to(tenant, era="handshake")
    gateway.stop()
    with pytest.raises(RpcError, match="Cannot reach the gateway"):
        client.tools()

    installation.serve(port=gateway.port, SECRET_KEY="a new one, under which no earlier session is known")

    assert text_of(client.invoke("echo", {"text": "again"})) == "again"
    assert len(tenant.received()) == 1
    client.invoke("add_tool", {"name": "novel"})
    eventually(lambda: "novel" in client.tools()[0]["description"])
    assert client.close() == 0


def test_a_local_tenant_takes_a_view_and_serves_nothing_once_it_is_removed(gateway):
    tenant = gateway.new_tenant()
    tenant.add_sample()
    client = PipedClient(tenant.installation, "stdio", "--view", "flat", "-t", tenant.slug)
    assert text_of(client.call("sample_echo", {"text": "hi"})) == "hi"

    tenant.installation.cli("tenant", "remove", tenant.slug, "--yes")

    def refused():
        client.post(client.message("tools/list"))
        return client.next_reply().get("error")

    assert "is gone" in eventually(refused)["message"]
    assert client.close() == 0
