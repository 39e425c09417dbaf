"""What a client sees on stdio, which is the same from a local tenant and through the bridge."""

import json
import signal

import anyio
import psutil
import pytest
from mcp import Client, StdioServerParameters

from routerapp.core.limits import MAX_BODY_BYTES
from tests.harness.installation import TOOLCRIB
from tests.harness.piped import PipedClient
from tests.harness.waiting import eventually
from tests.servers.launch import text_of

ACCEPTING = {"elicitation/create": {"action": "accept", "content": {"name": "Ada"}}}


@pytest.fixture(params=["local", "bridge"])
def arguments(request, tenant):
    tenant.add_sample()
    return ["stdio", "-t", tenant.slug] if request.param == "local" else ["stdio", "--url", tenant.url]


@pytest.fixture
def start(tenant, arguments):
    clients = []

    def started(**options):
        clients.append(PipedClient(tenant.installation, *arguments, env={"TOOLCRIB_KEY": tenant.key}, **options))
        return clients[-1]

    yield started
    assert [client.close() for client in clients] == [0] * len(clients)


def test_a_call_brings_its_progress_its_question_and_its_result_and_is_audited(start, tenant, era):
    client = start(era=era, answers=ACCEPTING)
    assert [tool["name"] for tool in client.tools()] == ["get_tool_schema", "invoke_tool"]

    client.invoke("progress", {"steps": 2}, _meta={"progressToken": "p"})
    progress = [message["params"] for message in client.heard if message["method"] == "notifications/progress"]
    assert [(step["progressToken"], step["progress"]) for step in progress] == [("p", 1), ("p", 2)]
    assert "Ada" in text_of(client.invoke("elicit", {"message": "Who?"}))
    text = "naïve \u2028 \n" * 50_000
    assert text_of(client.invoke("echo", {"text": text})) == text

    rows = [(row["tool"], row["status"], row["client"]) for row in tenant.audit()]
    assert (rows[0], rows[-1]) == (("echo", "ok", "tests 1"), ("progress", "ok", "tests 1"))


def test_a_cancelled_call_stops_upstream_and_gets_no_answer(start, tenant, era):
    client = start(era=era)
    slow = client.begin_call("sleep", {"seconds": 600})
    eventually(tenant.received)
    assert text_of(client.invoke("echo", {"text": "meanwhile"})) == "meanwhile"

    client.notify("notifications/cancelled", {"requestId": slow})

    eventually(lambda: tenant.received(method="stopped"))
    assert tenant.audit()[-1]["status"] == "cancelled"
    client.close()
    assert [message for message in client.messages() if "id" in message] == []


def test_a_client_hears_that_the_tools_changed(start, tenant, era):
    client = start(era=era)
    client.tools()
    if era == "stateless":
        client.post(client.message("subscriptions/listen", {"notifications": {"toolsListChanged": True}}))
        client.wait_for("notifications/subscriptions/acknowledged")
    client.invoke("echo", {"text": "by now the stream is open"})

    tenant.cli("set", "sample", "--description", "Freshly described.")

    client.wait_for("notifications/tools/list_changed")
    eventually(lambda: "Freshly described." in client.tools()[0]["description"])


def test_calls_sent_before_the_end_of_input_are_answered(start):
    client = start(era="handshake", version="2025-03-26")
    call = client.begin_call("sleep", {"seconds": 0.3})
    client.write(json.dumps([client.message("ping", id="a"), client.message("ping", id="b")]).encode())

    assert client.close() == 0

    replies = [message for message in client.messages() if "method" not in message]
    assert [[reply["id"] for reply in batch] for batch in replies if isinstance(batch, list)] == [["a", "b"]]
    assert [(reply["id"], "result" in reply) for reply in replies if isinstance(reply, dict)] == [(call, True)]


def test_the_end_of_input_cancels_a_call_that_awaits_an_answer(start, tenant):
    client = start(era="handshake", answers=ACCEPTING)
    client.begin_call("elicit", {"message": "Who?"})
    client.wait_for("elicitation/create")

    assert client.close() == 0
    assert tenant.last_call()["status"] == "cancelled"


def test_sigterm_cancels_the_calls_in_flight_and_leaves_no_process(start, tenant, era):
    client = start(era=era)
    client.begin_call("sleep", {"seconds": 600})
    eventually(tenant.received)
    children = psutil.Process(client.process.pid).children(recursive=True)

    client.process.send_signal(signal.SIGTERM)

    assert client.wait() == 0
    assert tenant.last_call()["status"] == "cancelled"
    eventually(lambda: not any(child.is_running() for child in children))


def test_a_bad_line_gets_an_error_and_the_next_one_is_served(start):
    client = start()
    lines = {
        b"{broken": -32700,
        b"\xff\xfe": -32700,
        b"null": -32600,
        b"42": -32600,
        b"{}": -32600,
        b"[]": -32600,
        b'{"jsonrpc":"2.0","id":1,"method":7}': -32600,
        b'{"jsonrpc":"2.0","id":1,"method":"ping","params":3}': -32600,
        b'{"jsonrpc":"2.0","id":1,"method":"nonsense"}': -32601,
        b'"' + b"x" * 2 * MAX_BODY_BYTES + b'"': -32600,
    }
    for line, code in lines.items():
        client.write(b"\n \r\n" + line + b"\r\n")
        assert client.next_reply()["error"]["code"] == code, line[:60]
    assert text_of(client.invoke("echo", {"text": "still here"})) == "still here"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_lists_and_calls(tenant, arguments, mode):
    env = tenant.installation.env | {"TOOLCRIB_KEY": tenant.key}
    server = StdioServerParameters(command=TOOLCRIB[0], args=[*TOOLCRIB[1:], *arguments], env=env)

    async def talk():
        async with Client(server, mode=mode) as client:
            listed = await client.list_tools()
            call = {"server": "sample", "tool": "echo", "arguments": {"text": "hello"}}
            return [tool.name for tool in listed.tools], (await client.call_tool("invoke_tool", call)).content[0].text

    assert anyio.run(talk) == (["get_tool_schema", "invoke_tool"], "hello")
