"""Large messages pass whole, and each limit names itself. benchmarks/fairness measures the time and memory."""

import json
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import psutil
import pytest

from routerapp.core.limits import MAX_STREAMS
from tests.harness.client import RpcError
from tests.harness.installation import TOOLCRIB
from tests.harness.waiting import PATIENCE_SECONDS, eventually
from tests.servers.launch import text_of

UNIQUE = {"type": "object", "properties": {"items": {"type": "array", "uniqueItems": True}}, "required": ["items"]}
LISTEN = "subscriptions/listen", {"notifications": {"toolsListChanged": True}}


def unread_response(connections, tenant, client, message=None):
    """Its body stays unread, in a small buffer, until the test reads it."""
    connection = HTTPConnection("127.0.0.1", tenant.gateway.port, timeout=PATIENCE_SECONDS)
    connections.enter_context(closing(connection)).connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
    method, body = ("POST", json.dumps(message)) if message else ("GET", None)
    connection.request(method, f"/t/{tenant.slug}/mcp", body, client.headers(message))
    return connection.getresponse()


@pytest.fixture
def connections():
    with ExitStack() as stack:
        yield stack


def test_large_arguments_are_checked_in_outline_and_arrive_whole(tenant):
    tenant.add_listing("sample", [{"name": "take", "inputSchema": UNIQUE}])
    client = tenant.client()

    for items in (list(range(2**64 - 2000, 2**64 + 2000)), [{"n": n} for n in range(30_000)]):
        assert json.loads(text_of(client.invoke("take", {"items": items})))["arguments"] == {"items": items}
    for wrong in ({"items": [1, 1]}, {"items": "x" * 1_000_000}, {"others": [0] * 100_000}):
        assert client.invoke("take", wrong)["isError"]
    assert len(tenant.received()) == 2


def test_a_listing_past_the_limit_is_refused_by_name(tenant, tmp_path):
    tools = [{"name": f"tool_{n}", "description": "x" * 1_000_000, "inputSchema": {}} for n in range(70)]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    tenant.add_sample(sample=["--tools", tmp_path / "tools.json", "--page-size", 10])

    assert tenant.client().invoke("tool_0")["isError"]

    eventually(lambda: "larger than the limit of 64 MiB" in tenant.cli("get", "sample"))


def test_a_client_that_does_not_read_loses_notifications_past_the_limit_but_not_its_answer(tenant, connections):
    tenant.add_sample()
    client = tenant.client()
    invocation = {"server": "sample", "tool": "progress", "arguments": {"steps": 200}}
    call = {"name": "invoke_tool", "arguments": invocation, "_meta": {"progressToken": "x" * 200_000}}

    response = unread_response(connections, tenant, client, client.message("tools/call", call))
    assert tenant.last_call()["status"] == "ok"

    lines = response.read().splitlines()
    *progress, answer = (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))
    assert text_of(answer["result"]) == "done"
    assert 30 < len(progress) < 100
    assert sum(b"past the limit of 8 MiB" in line for line in lines) == 1


def test_a_key_has_a_limited_number_of_streams_and_another_key_has_its_own(tenant, connections):
    client, session = tenant.client(), tenant.client("handshake")
    for _ in range(MAX_STREAMS):
        assert unread_response(connections, tenant, client, client.message(*LISTEN)).status == 200

    with pytest.raises(RpcError, match=f"limit of {MAX_STREAMS} standing streams"):
        client.request(*LISTEN)
    refused = unread_response(connections, tenant, session)
    assert (refused.status, refused.getheader("retry-after")) == (429, "30")
    assert client.tools()
    with tenant.client(key=tenant.add_key("other")).listening():
        connections.close()
    eventually(lambda: unread_response(connections, tenant, session).status == 200)


def test_streams_are_refused_before_the_open_files_run_out(installation, connections):
    tenant = installation.serve().new_tenant()
    tenant.add_sample()
    psutil.Process(tenant.gateway.process.pid).rlimit(psutil.RLIMIT_NOFILE, (160, 160))

    streams = (unread_response(connections, tenant, tenant.client("handshake")) for _ in range(160))
    refused = next(response for response in streams if response.status != 200)

    assert refused.status == 503
    assert b"near its limit of 160 open files" in refused.read()
    assert "Raise ulimit -n" in tenant.gateway.log
    assert text_of(tenant.client().invoke("echo", {"text": "hi"})) == "hi"


def test_a_gateway_raises_its_own_limit_on_open_files(installation):
    limited = ["sh", "-c", 'ulimit -S -n 200 && exec "$0" "$@"', *TOOLCRIB]

    gateway = installation.serve(command=limited)

    assert psutil.Process(gateway.process.pid).rlimit(psutil.RLIMIT_NOFILE)[0] > 1000


def test_pipelined_and_head_requests_are_each_answered(gateway):
    """Responses are written in our own way on both servers."""
    request = "{} /healthz HTTP/1.1\r\nhost: 127.0.0.1\r\n{}\r\n"
    with socket.create_connection(("127.0.0.1", gateway.port), PATIENCE_SECONDS) as connection:
        connection.sendall(request.format("HEAD", "").encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        connection.sendall((request.format("GET", "") + request.format("GET", "connection: close\r\n")).encode())
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == 2
