"""What real clients send and refuse, played by our own client. `scripts/clients` runs the real ones."""

import json
import re
from contextlib import suppress

import pytest

from tests.harness.client import META
from tests.servers.launch import text_of

GEMINI = {"name": "gemini-cli-mcp-client", "version": "0.72.0"}
WAIT = {"wait_for_previous": True}


def call_as_gemini(client, name, arguments):
    """The result, which must pass Gemini CLI's check."""
    result = client.call(name, arguments, _meta={f"{META}clientInfo": GEMINI})
    if "structuredContent" in result:
        assert isinstance(result["structuredContent"], dict)
    else:
        with suppress(json.JSONDecodeError):
            assert isinstance(json.loads(result["content"][0]["text"]), dict)
    return result


def test_gemini_can_read_schemas_pages_and_a_servers_arrays_and_others_get_them_as_before(tenant):
    tenant.add_sample()
    tenant.set("--max-result-tokens", 200)
    client = tenant.client()
    note = client.invoke("echo", {"text": json.dumps([{"id": number} for number in range(500)])})["content"][1]["text"]
    calls = [
        ("get_tool_schema", {"server": "sample", "tools": ["echo"]}),
        ("read_result", {"handle": re.search(r'handle "(.+?)"', note)[1], "query": "length(@)"}),
        ("invoke_tool", {"server": "sample", "tool": "echo", "arguments": {"text": "[1, 2]"}}),
    ]

    for name, arguments in calls:
        plain = client.call(name, arguments)

        assert isinstance(json.loads(plain["content"][0]["text"]), list | int)
        assert "structuredContent" not in plain
        assert call_as_gemini(client, name, arguments | WAIT)["content"] == plain["content"]


def test_gemini_is_known_throughout_its_session(tenant, monkeypatch):
    tenant.add_sample()
    monkeypatch.setattr("tests.harness.client.INFO", GEMINI)

    assert tenant.client("handshake").invoke("echo", {"text": "42"})["structuredContent"] == {"result": "42"}


def test_wait_for_previous_reaches_only_a_tool_that_declares_it(tenant):
    closed = {"type": "object", "properties": {"path": {"type": "string"}}, "additionalProperties": False}
    declaring = {"type": "object", "properties": {"wait_for_previous": {"type": "boolean"}}}
    tenant.add_listing("disk", [{"name": "read", "inputSchema": closed}, {"name": "queue", "inputSchema": declaring}])
    groups, flat = (tenant.client(key=tenant.add_key(view, "--view", view)) for view in ("groups", "flat"))
    path = {"path": "a"}

    call_as_gemini(tenant.client(), "invoke_tool", {"server": "disk", "tool": "read", "arguments": path | WAIT} | WAIT)
    call_as_gemini(groups, "disk", {"command": "read", "params": path} | WAIT)
    call_as_gemini(flat, "disk_read", path | WAIT)
    call_as_gemini(flat, "disk_queue", WAIT)

    assert [call["params"]["arguments"] for call in tenant.received("disk")] == [path, path, path, WAIT]
    assert "wait_for_previous" in text_of(flat.call("disk_read", path | WAIT))
    assert call_as_gemini(flat, "disk_read", {"paht": "a"} | WAIT)["isError"]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/register"),
        ("GET", "/authorize?response_type=code"),
        ("POST", "/token"),
        ("GET", "/.well-known/oauth-protected-resource/t/default/mcp"),
        ("GET", "/.well-known/oauth-authorization-server"),
        ("GET", "/.well-known/openid-configuration"),
        ("GET", "/t/default/mcp/.well-known/openid-configuration"),
    ],
)
def test_a_client_that_tries_oauth_finds_none_and_is_told_to_use_a_key(gateway, method, path):
    response = gateway.http.request(method, path, json={"client_name": "keyless"} if method == "POST" else None)

    assert (response.status_code, response.headers["content-type"]) == (404, "application/json")
    assert response.json().keys() == {"error", "error_description"}
    assert "Authorization: Bearer KEY" in response.json()["error_description"]
    assert len(response.content) < 200
