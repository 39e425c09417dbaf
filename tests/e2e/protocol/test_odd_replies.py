"""Replies that a client would take from the server itself, but not as they are from the gateway."""

import asyncio
import json
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.harness.client import RpcError
from tests.harness.npm import node_modules
from tests.servers.launch import http_server, text_of

LINK = {"mode": "url", "url": "https://example.com/connect?code=4711", "message": "Connect your account."}
OPENS_LINKS = {"elicitation": {"url": {}}}


def failing_with(code, **data):
    """Arguments for the tool `raw`."""
    error = json.dumps({"code": code, "message": "No.", "data": data})
    return {"text": '{"jsonrpc":"2.0","id":$ID,"error":' + error + "}"}


NEEDS_LINK = failing_with(-32042, elicitations=[LINK | {"elicitationId": "1"}])


def test_a_handshake_client_gets_none_of_a_stateless_servers_envelope(tenant):
    tenant.add_sample(sample=["--era", "stateless"])
    content = [{"type": "text", "text": "hi"}]
    hop = {"io.modelcontextprotocol/serverInfo": {"name": "s", "icons": [{"src": "x" * 8000}]}}

    seen = tenant.client("handshake").invoke("result", {"result": {"content": content, "_meta": hop, "ttlMs": 5}})

    assert seen == {"content": content}


@pytest.mark.parametrize("transport", ["stdio", "http", "http --answers sse", "sse"])
def test_a_result_with_latin_1_half_an_emoji_or_nan_arrives_as_valid_json(tenant, transport):
    result = r'{"content":[{"type":"text","text":"caf$E9\ud83d"}],"structuredContent":{"n":[NaN,-Infinity,1e999,0.5]}}'

    def call():
        return tenant.client().invoke("raw", {"text": '{"jsonrpc":"2.0","id":$ID,"result":' + result + "}"})

    if transport == "stdio":
        tenant.add_sample()
        seen = call()
    else:
        with http_server("--transport", *transport.split()) as server:
            tenant.change("add", "sample", server.url)
            seen = call()

    assert (text_of(seen), seen["structuredContent"]) == ("caf\ufffd\ufffd", {"n": [None, None, None, 0.5]})
    assert tenant.last_call()["status"] == "ok"


def test_structured_content_is_made_an_object_for_handshake_clients_alone(tenant):
    tenant.add_sample()
    old, new = tenant.client("handshake"), tenant.client()
    said = [{"type": "text", "text": "said"}]

    def seen_by(client, **result):
        return client.invoke("result", {"result": result})

    for value in ([1], "text", 0, False):
        assert seen_by(new, content=said, structuredContent=value)["structuredContent"] == value
        wrapped = {"content": said, "structuredContent": {"result": value}}
        assert seen_by(old, content=said, structuredContent=value) == wrapped
    assert seen_by(old, content=said, structuredContent=None) == {"content": said}
    assert text_of(seen_by(old, content=[], structuredContent=[1])) == "[1]"


def test_the_official_handshake_clients_list_and_call_a_tool_that_returns_an_array(tenant, monkeypatch):
    tenant.add_listing("sample", [{"name": "result", "outputSchema": {"type": "array"}}], sample=["--era", "stateless"])
    key = tenant.add_key("flat", "--view", "flat")
    arguments = {"result": {"content": [], "structuredContent": [1, 2]}}

    async def call():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(tenant.url, http_client=http), mode="legacy") as client,
        ):
            await client.list_tools()
            return await client.call_tool("sample_result", arguments)

    monkeypatch.setenv("NODE_PATH", str(node_modules()))
    script = Path(__file__).parents[1] / "typescript_client.cjs"
    printed = subprocess.check_output(["node", script, tenant.url, key, "sample_result", json.dumps(arguments)])

    assert asyncio.run(call()).structured_content == {"result": [1, 2]}
    assert json.loads(printed)["result"]["structuredContent"] == {"result": [1, 2]}


def test_a_stateless_client_is_asked_to_open_the_link_that_a_server_requires(tenant):
    tenant.add_sample()
    client = tenant.client(capabilities=OPENS_LINKS)
    params = {"name": "invoke_tool", "arguments": {"server": "sample", "tool": "raw", "arguments": NEEDS_LINK}}

    asked = client.round("tools/call", params)

    ((name, question),) = asked["inputRequests"].items()
    assert question == {"method": "elicitation/create", "params": LINK}

    def answer(action):
        answers = {"inputResponses": {name: {"action": action}}, "requestState": asked["requestState"]}
        return client.round("tools/call", params | answers)

    assert "declined" in text_of(answer("decline"))
    assert len(tenant.received()) == 1
    assert answer("accept")["resultType"] == "input_required"
    first, repeated = tenant.received()
    assert repeated["params"] == first["params"]


def test_a_required_link_reaches_every_other_caller_and_no_audit_row(tenant):
    tenant.add_sample()

    with pytest.raises(RpcError) as relayed:
        tenant.client("handshake").invoke("raw", NEEDS_LINK)
    as_text = tenant.client().invoke("raw", NEEDS_LINK)

    assert (relayed.value.code, relayed.value.data["elicitations"][0]["url"]) == (-32042, LINK["url"])
    assert as_text["isError"]
    assert LINK["url"] in text_of(as_text)
    assert not any("4711" in row["error"] for row in tenant.audit())


def test_a_stateless_client_gets_no_code_that_its_revision_forbids(tenant):
    tenant.add_sample()
    for sent, expected in {-32042: -32603, -32002: -32602, -32000: -32000}.items():
        with pytest.raises(RpcError) as caught:
            tenant.client().invoke("raw", failing_with(sent))
        assert caught.value.code == expected
