"""A server puts a card number wherever it can put text. A key in the group `cashiers` shows that it is there."""

import asyncio
import base64
import json
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.e2e.data.office import new_key
from tests.harness.client import ERAS, META, RpcError
from tests.harness.npm import node_modules
from tests.servers.launch import http_server, text_of

CARD, MARKER = "4111111111111111", "[redacted card]"
STATEMENT = "ledger://statement"
LEDGER = ("--office", "--name", "ledger")
ANSWERS = {
    "elicitation/create": {"action": "decline"},
    "sampling/createMessage": {"role": "assistant", "content": {"type": "text", "text": "Hi"}, "model": "tiny"},
}
LISTENS = {"_meta": {"progressToken": 1, f"{META}logLevel": "info"}}
RESULTS = ("payment", "blocks", "history", "failure")


@pytest.fixture(scope="module")
def bank(gateway):
    """It has a ledger of each era, named after it."""
    tenant = gateway.new_tenant("--code-mode")
    with ExitStack() as servers:
        for era in ERAS:
            tenant.cli("add", era, servers.enter_context(http_server(*LEDGER, "--era", era)).url)
        tenant.add_sample("broken", sample=[*LEDGER, "--fault", "unlisted"])
        tenant.add_sample()
        tenant.change(
            "rule", "add", "cards", "--effect", "redact", "--kinds", "card,email", "--unless-group", "cashiers"
        )
        yield tenant
        gateway.installation.cli("tenant", "remove", tenant.slug, "--yes")


@pytest.fixture(scope="module")
def cashier(bank):
    return new_key(bank, "--group", "cashiers")


def all_heard(client, method, params):
    """All that one request brings to the client, with its blobs decoded."""
    client.heard, client.asked = [], []
    try:
        answer = client.request(method, params)
    except RpcError as error:
        answer = error.args[0]
    text = json.dumps([answer, client.heard, client.asked])
    return re.sub(r'(?<="blob": ")[^"]+', lambda blob: base64.b64decode(blob[0]).decode(), text)


def requests_to(server):
    def call(name, **arguments):
        return "tools/call", {"name": name, "arguments": arguments, **LISTENS}

    prompt = {"type": "ref/prompt", "name": f"{server}_greet"}
    failures = ("error", "http_error")
    for tool in (*RESULTS, *failures, "link_first", "chatter", "elicit", "sample"):
        yield call("invoke_tool", server=server, tool=tool)
    for tool in (*RESULTS, *failures):
        yield call("run_code", code=f"print(await invoke({server!r}, {tool!r}, blocks={tool == 'blocks'}))")
    for typed in ("", *failures):
        yield "completion/complete", {"ref": prompt, "argument": {"name": "name", "value": typed}}
    yield "prompts/get", {"name": prompt["name"], "arguments": {"name": "Ada"}}
    yield "resources/read", {"uri": f"toolcrib://{server}/{STATEMENT}"}
    yield call("get_tool_schema", server="broken")
    yield call("invoke_tool", server="broken", tool="payment")


@pytest.mark.parametrize("server", ERAS)
def test_it_reaches_no_client_from_any_place(bank, cashier, era, server):
    exempt, bound = (bank.client(era, key, answers=ANSWERS) for key in (cashier, bank.key))
    if era == "handshake":
        for client in (exempt, bound):
            client.request("logging/setLevel", {"level": "info"})

    for request in requests_to(server):
        plain, redacted = all_heard(exempt, *request), all_heard(bound, *request)

        markers = redacted.count(MARKER) + redacted.count("%5Bredacted%20card%5D")
        assert (CARD in redacted, markers) == (False, plain.count(CARD)), request
        assert markers, request


def test_long_progress_and_log_lines_are_redacted_too_and_keep_their_order(bank):
    client = bank.client()

    assert text_of(client.invoke("chatter", {"times": 400}, server="stateless", **LISTENS)) == "done"

    assert [json.dumps(each).count(MARKER) for each in client.heard] == [1, 2, 400, 401, 1, 2]
    assert bank.last_call()["redactions"] == 807


def test_an_update_of_a_part_names_only_the_resource_that_is_followed(bank, cashier):
    uri = f"toolcrib://handshake/{STATEMENT}"
    for key, named in ((cashier, f"{uri}?card={CARD}"), (bank.key, uri)):
        client = bank.client(key=key)
        with client.listening(uri) as messages:
            client.invoke("touch", server="handshake")
            update = next(each for each in messages if each["method"] == "notifications/resources/updated")
        assert update["params"]["uri"] == named


def test_neither_paging_nor_a_script_nor_the_audit_row_has_it(tenant):
    tenant.cli("tenant", "set", tenant.slug, "--code-mode", "--max-result-tokens", 200)
    tenant.cli("rule", "add", "cards", "--effect", "redact", "--kinds", "card", "--pattern", "charged")
    tenant.add_sample(sample=LEDGER)
    client = tenant.client()

    def read(**request):
        return text_of(client.call("read_result", {"handle": handle, **request}))

    start, note = (block["text"] for block in client.invoke("history")["content"])
    handle = note.split('"')[1]
    spelled_out = client.call("run_code", {"code": "'-'.join((await invoke('sample', 'payment'))['card'])"})
    client.invoke("failure")

    for shown in (start, read(offset=5000), read(search="card"), read(query="[299].card")):
        assert (MARKER in shown, "1111" in shown) == (True, False)
    assert text_of(spelled_out) == "-".join(MARKER)
    rows = {row["tool"]: row for row in tenant.audit()}
    assert [rows[tool]["redactions"] for tool in ("history", "payment", "failure")] == [300, 6, 4]
    assert rows["failure"]["error"] == f"Card {MARKER} was [redacted pattern]."


def test_a_marker_is_not_written_back_directly_or_by_a_script(bank):
    client, before = bank.client(), len(bank.received())
    read = text_of(client.invoke("payment", server="stateless"))
    copy = "await invoke('sample', 'result', {'result': await invoke('stateless', 'payment')})"

    for refused in (client.invoke("stderr", {"text": read}), client.call("run_code", {"code": copy})):
        assert "marker and the tool writes" in text_of(refused)

    assert len(bank.received()) == before
    assert [row["tool"] for row in bank.audit() if row["status"] == "denied"] == ["result", "stderr"]
    assert text_of(client.invoke("echo", {"text": read})) == read


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_python_sdk_accepts_each_result_against_the_schema_that_it_was_shown(bank, mode):
    headers = {"Authorization": f"Bearer {new_key(bank, '--view', 'flat')}"}

    async def use():
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(bank.url, http_client=http), mode=mode) as client,
        ):
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools["stateless_payment"].output_schema["required"]
            return [
                *[await client.call_tool(f"stateless_{tool}", {}) for tool in RESULTS],
                await client.get_prompt("stateless_greet", {"name": "Ada"}),
                await client.read_resource(f"toolcrib://stateless/{STATEMENT}"),
            ]

    results = asyncio.run(use())

    assert all(MARKER in result.model_dump_json() for result in results)
    payment = {"card": MARKER, "number": MARKER, "payer": "[redacted email]", "balances": {MARKER: 5}}
    assert results[0].structured_content == json.loads(results[0].content[0].text) == payment


def test_so_does_the_typescript_sdk(bank, monkeypatch):
    monkeypatch.setenv("NODE_PATH", str(node_modules()))
    script, key = Path(__file__).with_name("typescript_client.cjs"), new_key(bank, "--view", "flat")
    tools = [f"stateless_{tool}" for tool in RESULTS]

    printed = subprocess.check_output(
        ["node", script, bank.url, key, "stateless_greet", f"toolcrib://stateless/{STATEMENT}", *tools], text=True
    )

    assert [(MARKER in result, CARD in result) for result in printed.splitlines()] == [(True, False)] * 6
