"""MCP Apps, from the host's side."""

import json

import pytest

from tests.harness.client import RpcError
from tests.servers.launch import text_of

HOST = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}
PAGE = "ui://weather/page.html"


def add_app(tenant, name="sample", *options, era="handshake"):
    tenant.add_sample(name, *options, sample=["--apps", "--name", name, "--era", era])


def tools_of(client):
    return {tool["name"]: tool for tool in client.tools()}


def read(client, uri):
    (content,) = client.request("resources/read", {"uri": uri})["contents"]
    return content


def test_a_host_shows_a_tools_unlisted_page_and_relays_the_apps_calls(tenant, era, upstream_era):
    add_app(tenant, era=upstream_era)
    host = tenant.client(era, key=tenant.add_key("host", "--view", "flat"), capabilities=HOST)

    tools = tools_of(host)
    uri = tools["sample_forecast"]["_meta"]["ui"]["resourceUri"]

    assert uri.startswith("ui://")
    assert read(host, uri) == {"uri": uri, "mimeType": "text/html;profile=mcp-app", "text": "<p>sample</p>"}
    assert read(host, PAGE)["text"] == "<p>sample</p>"
    assert tools["refresh"]["_meta"]["ui"]["visibility"] == ["app"]
    assert host.call("forecast")["structuredContent"] == {"host": True}
    assert text_of(host.call("refresh")) == "refresh of sample"
    assert tenant.last_call().items() >= {"server": "sample", "tool": "refresh", "status": "ok"}.items()


def test_a_stateless_server_is_not_told_that_an_ordinary_client_shows_apps(tenant):
    add_app(tenant, era="stateless")
    assert tenant.client().invoke("forecast")["structuredContent"] == {"host": False}


def test_two_servers_with_the_same_page_each_show_their_own(tenant):
    for name in ("north", "south"):
        add_app(tenant, name)
    host = tenant.client(key=tenant.add_key("host", "--view", "flat"), capabilities=HOST)
    tools = tools_of(host)

    for name in ("north", "south"):
        assert read(host, tools[f"{name}_forecast"]["_meta"]["ui/resourceUri"])["text"] == f"<p>{name}</p>"
        assert text_of(host.call(f"{name}_refresh")) == f"refresh of {name}"
    with pytest.raises(RpcError, match="Resource not found"):
        read(host, PAGE)
    with pytest.raises(RpcError, match="Unknown tool"):
        host.call("refresh")


def test_an_apps_tool_is_kept_from_the_model_but_not_from_a_person(tenant):
    add_app(tenant)
    client = tenant.client()

    assert "refresh" not in json.dumps(client.tools())
    assert client.invoke("refresh")["isError"]
    assert tenant.last_call()["status"] == "denied"
    assert tenant.received() == []
    assert "refresh of sample" in tenant.cli("call", "sample", "refresh")


def test_an_apps_call_waits_for_approval_like_any_other(tenant):
    add_app(tenant, "sample", "--approval-tools", "refresh")
    assert tenant.client(capabilities=HOST).call("refresh")["isError"]
    assert (tenant.last_call()["status"], tenant.received()) == ("needs_approval", [])


def test_an_apps_result_is_not_cut_short(tenant):
    name = "word " * 500
    tenant.add_sample(sample=["--apps", "--name", name])
    tenant.set("--max-result-tokens", 200)
    host = tenant.client(capabilities=HOST)

    assert text_of(host.call("refresh")) == f"refresh of {name}"
    assert "Cut short" in json.dumps(host.invoke("forecast"))
