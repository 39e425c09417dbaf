"""The endpoint's HTTP and JSON-RPC, on both servers."""

import json
import socket

import pytest

from routerapp.core.limits import MAX_BODY_BYTES, MAX_NESTING
from tests.harness.client import messages_in
from tests.harness.installation import Installation
from tests.servers.launch import http_server, text_of


@pytest.fixture(scope="module", params=["daphne", "uvicorn"])
def gateway(request, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp(request.param)) as installation:
        running = installation.serve("--server", request.param)
        yield running
    assert "Traceback" not in running.log, running.log


def post(tenant, body):
    return tenant.gateway.http.post(tenant.url, content=body, headers={"authorization": f"Bearer {tenant.key}"})


def invocation(client, tool, arguments):
    params = {"name": "invoke_tool", "arguments": {"server": "sample", "tool": tool, "arguments": arguments}}
    return client.message("tools/call", params)


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_every_handshake_revision_is_spoken(tenant, version):
    client = tenant.client("handshake", version=version)

    assert client.introduction["protocolVersion"] == version
    assert client.request("ping") == {}


def test_an_unknown_revision_gets_ours(tenant):
    stateless = tenant.client(version="2030-01-01")

    assert tenant.client().request("server/discover")["supportedVersions"] == ["2026-07-28"]
    assert stateless.post(stateless.message("tools/list")).json()["error"]["data"]["supported"] == ["2026-07-28"]


def test_a_trailing_slash_is_served_without_a_redirect(tenant):
    client = tenant.client()
    client.url += "/"

    assert client.post(client.message("tools/list")).status_code == 200


def test_malformed_messages_get_the_specified_errors(tenant):
    expected = {
        b"": -32700,
        b"{": -32700,
        b"\xff\xfe": -32700,
        b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":NaN}}': -32700,
        b"1": -32600,
        b"[]": -32600,
        b'{"id":1,"method":"ping"}': -32600,
        b'{"jsonrpc":"2.0","id":1}': -32600,
        b'{"jsonrpc":"2.0","id":null,"method":"ping"}': -32600,
        b'{"jsonrpc":"2.0","id":true,"method":"ping"}': -32600,
        b'{"jsonrpc":"2.0","id":1,"method":7}': -32600,
        b'{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}': -32600,
        b'{"jsonrpc":"2.0","id":1,"method":"nothing"}': -32601,
        b'{"jsonrpc":"2.0","id":1,"method":"initialize"}': -32602,
        b'{"jsonrpc":"2.0","id":1,"method":"tools/call"}': -32602,
        b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"nothing"}}': -32602,
    }

    assert {body: post(tenant, body).json()["error"]["code"] for body in expected} == expected


def test_only_the_revision_with_batches_takes_one(tenant):
    old, new = tenant.client("handshake", version="2025-03-26"), tenant.client("handshake")
    batch = [old.message("ping", id="a"), {"jsonrpc": "2.0", "method": "notifications/x"}, old.message("ping", id="b")]

    assert [response["id"] for response in old.post(batch).json()] == ["a", "b"]
    assert new.post(batch).json()["error"]["code"] == -32600


@pytest.mark.parametrize("depth", [MAX_NESTING, 1_000_000])
def test_nesting_past_the_limit_is_refused_by_name(tenant, depth):
    response = post(tenant, b'{"jsonrpc":"2.0","id":1,"method":"ping","params":' + b"[" * depth + b"]" * depth + b"}")

    assert response.status_code == 400
    assert str(MAX_NESTING) in response.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/t/{slug}/mcp", "/api/v1/tenants"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused_before_it_ends(gateway, tenant, path, chunked):
    head = f"POST {path.format(slug=tenant.slug)} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {tenant.key}\r\n"
    size = MAX_BODY_BYTES + 1
    declared = f"content-length: {size}\r\n\r\n".encode()
    begun = b"transfer-encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (size, b" " * size)

    with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as connection:
        connection.sendall(head.encode() + (begun if chunked else declared))
        with connection.makefile("rb") as answer:
            assert b" 413 " in answer.readline()
            assert b"16 MiB" in b"".join(iter(lambda: answer.read(1), b"}"))


def test_a_body_at_the_limit_is_served(tenant):
    assert post(tenant, b'{"jsonrpc":"2.0","id":1,"method":"ping"}'.ljust(MAX_BODY_BYTES)).json()["result"] == {}


@pytest.mark.parametrize("accept", [None, "*/*", "application/json"])
def test_a_client_that_takes_no_stream_gets_plain_json(tenant, era, accept):
    tenant.add_sample()
    client = tenant.client(era)

    response = client.post(invocation(client, "log", {}), {"accept": accept})

    assert response.headers["content-type"] == "application/json"
    assert text_of(response.json()["result"]) == "logged"


def test_a_client_that_takes_only_a_stream_gets_one(tenant):
    client = tenant.client()

    response = client.post(client.message("tools/list"), {"accept": "text/event-stream"})

    assert response.headers["content-type"] == "text/event-stream"
    assert "tools" in next(messages_in(response))["result"]


def test_get_is_a_stream_for_a_session_and_otherwise_not_allowed(gateway, tenant):
    with gateway.http.stream("GET", tenant.url, headers=tenant.client("handshake").headers()) as response:
        assert (response.status_code, response.headers["content-type"]) == (200, "text/event-stream")
    assert gateway.http.get(tenant.url, headers=tenant.client().headers()).status_code == 405
    assert gateway.http.get(tenant.url, headers={"authorization": f"Bearer {tenant.key}"}).status_code == 405


def test_a_slow_call_sends_keep_alives_that_a_proxy_will_not_hold_back(gateway, tenant):
    tenant.add_sample()
    client = tenant.client()
    message = invocation(client, "sleep", {"seconds": 600})
    headers = client.headers(message) | {"accept-encoding": "gzip, br"}

    with gateway.http.stream("POST", tenant.url, json=message, headers=headers, timeout=15) as response:
        assert next(response.iter_lines()).startswith(":")
        assert response.headers["x-accel-buffering"] == "no"
        assert "content-encoding" not in response.headers


def test_none_of_a_clients_headers_reach_an_upstream(tenant, era):
    with http_server("--record", tenant.record_of()) as server:
        tenant.change("add", "sample", server.url)
        client = tenant.client(era)
        private = {"cookie": "session=private", "x-team": "private", "user-agent": "private"}

        response = client.post(invocation(client, "headers", {}), private)

    assert "content-length" in json.loads(text_of(response.json()["result"]))
    heard = tenant.record_of().read_text()
    assert not [secret for secret in ("private", tenant.key, client.session or tenant.key) if secret in heard]


@pytest.mark.parametrize(
    ("name", "sent", "status"),
    [("Team_Id", "blue", 200), ("Team_Id", None, 200), ("Team_Id", "red", 400), ("Team-Id", None, 400)],
)
def test_a_param_header_with_an_underscore_is_checked_and_may_be_lost_on_the_way(tenant, name, sent, status):
    schema = {"type": "object", "properties": {"text": {"type": "string", "x-mcp-header": name}}}
    tenant.add_listing("sample", [{"name": "echo", "inputSchema": schema}], "--prefix", "")
    tenant.set("--view", "flat")
    client = tenant.client()
    call = client.message("tools/call", {"name": "echo", "arguments": {"text": "blue"}})

    assert client.post(call, {f"Mcp-Param-{name}": sent}).status_code == status
    assert len(tenant.received()) == (status == 200)
