"""What a script can do, and what its reply and its audit rows say."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from routerapp.core.limits import MAX_SCRIPT_SECONDS
from tests.harness.client import RpcError
from tests.harness.processes import named
from tests.harness.waiting import eventually
from tests.servers.launch import text_of

IMAGE = {"type": "image", "data": "AA==", "mimeType": "image/png"}
FILE = {"type": "resource", "resource": {"uri": "file:///a.pdf", "blob": "AA=="}}
LINK = {"type": "resource_link", "uri": "https://files.example/a", "name": "a"}
WORDS = {"type": "text", "text": "Here it is."}


def test_it_is_off_until_the_tenant_turns_it_on(tenant):
    assert "run_code" not in [tool["name"] for tool in tenant.client().tools()]
    with pytest.raises(RpcError, match="Unknown tool"):
        tenant.client().call("run_code", {"code": "1"})


def test_calls_are_chained_and_each_is_audited_under_the_script(coder, run, era):
    code = (
        "import asyncio\n"
        "sums = await asyncio.gather(*[invoke('sample', 'add', {'a': n, 'b': 1}) for n in range(3)])\n"
        "print(await invoke('sample', 'echo', {'text': 'password=hunter22'}))\n"
        "{'total': sum(sums), 'set': {1}}"
    )
    assert run(code, era=era) == 'password=hunter22\n{"total":6,"set":[1]}'

    *calls, script = coder.audit()
    assert (script["tool"], script["status"], script["parent"]) == ("run_code", "ok", None)
    assert script["arguments"] == {"code": code.replace("hunter22'}))", "***")}
    assert [(row["tool"], row["status"]) for row in calls] == [("echo", "ok")] + [("add", "ok")] * 3
    assert {(row["parent"], row["key"], row["client"]) for row in calls} == {(script["id"], "agent", script["client"])}


def test_it_works_alike_in_every_view(coder, run):
    for view in ("flat", "groups"):
        key = coder.add_key(view, "--view", view)
        assert "run_code" in [tool["name"] for tool in coder.client(key=key).tools()]
        assert run("await invoke('sample', 'echo', {'text': 'hi'})", key=key) == "hi"


def test_a_result_is_its_structured_content_or_its_json_or_its_text(run):
    for result, value in [
        ({"content": [{"type": "text", "text": "[1]"}], "structuredContent": {"a": 2**70}}, {"a": 2**70}),
        ({"content": [{"type": "text", "text": '["\\ud800"]'}]}, ["\ufffd"]),
        ({"content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]}, "one\ntwo"),
        ({"content": [{"type": "text", "text": "[{'id': 1, 'paid': None}]"}]}, [{"id": 1, "paid": None}]),
    ]:
        assert json.loads(run(f"[await invoke('sample', 'result', {{'result': {result!r}}})]")) == [value]


def test_a_script_reaches_the_blocks_beside_a_results_text(run):
    kinds = "[block['type'] for block in await invoke('sample', 'result', {{'result': {}}}{})]"
    content = {"content": [WORDS, IMAGE, LINK, FILE]}

    assert run(kinds.format(content, "")) == '["text","image","resource_link","resource"]'
    assert run(kinds.format(content | {"structuredContent": {}}, ", blocks=True")) == run(kinds.format(content, ""))


def test_an_image_or_a_file_that_a_script_returns_reaches_the_model_as_itself(coder):
    def content(code):
        return coder.client().call("run_code", {"code": code})["content"]

    lone = f"await invoke('sample', 'result', {{'result': {{'content': [{IMAGE}]}}}})"
    assert content(lone) == [{"type": "text", "text": '["[image 1]"]'}, IMAGE]
    assert content(f"{{'found': {FILE}, 'n': 1}}") == [{"type": "text", "text": '{"found":"[resource 1]","n":1}'}, FILE]


def test_a_forgotten_await_is_an_error_that_says_so(coder, run):
    call, waited = "invoke('sample', 'echo', {'text': 'hi'})", "await invoke('sample', 'pid')\n"
    for never_awaited in (call, f"x = {call}\n1", f"{waited}{call}\n1", f"async def f():\n  await {call}\nf()"):
        assert "Write `await`" in run(never_awaited, fails=True)
    assert coder.received() == []

    for use in ("x", "[x]", "print(x)", "x['text']", "await invoke('sample', 'fail', {'text': x})"):
        assert "Write `await`" in run(f"{waited}x = {call}\n{use}", fails=True)
    assert "fail" not in [message["params"]["name"] for message in coder.received()]


def test_results_are_whole_inside_and_limited_outside(coder, run):
    coder.set("--max-result-tokens", 300)
    assert run("len(await invoke('sample', 'big', {'size': 2_000_000}))") == "2000000"
    result = coder.client().call("run_code", {"code": "await invoke('sample', 'big', {'size': 50_000})"})
    assert "Call read_result with handle" in result["content"][1]["text"]


def test_a_failure_gives_its_line_and_the_calls_that_ran(coder, run):
    code = (
        "await invoke('sample', 'echo', {'text': 'read'})\n"
        "await invoke('sample', 'sleep', {'seconds': 0})\n"
        "print('halfway')\n"
        "await invoke('sample', 'fail', {'text': 'private words'})\n"
        "await invoke('sample', 'count')"
    )
    assert run(code, fails=True).splitlines() == [
        "The script failed. Line 4: RuntimeError: private words",
        "",
        "These calls already ran, so do not repeat them blindly:",
        'sample/sleep {"seconds":0}: ok',
        'sample/fail {"text":"private words"}: returned an error',
        "sample/echo: read-only, 1 call",
        "",
        "The end of what it printed:",
        "halfway",
    ]
    assert len(coder.received()) == 3
    assert (coder.audit()[-1]["status"], coder.audit()[-1]["error"]) == ("tool_error", "Line 4: RuntimeError")
    assert "Line 2: SyntaxError" in run("x = 1\nx = )", fails=True)
    assert "not JSON" in run("b'bytes'", fails=True)


def test_a_type_error_shows_the_start_of_what_the_tool_returned_to_the_model_alone(coder, run):
    result = "{'content': [], 'structuredContent': {'content': 'ab' * 9000, 'size': 1}}"
    reply = run(f"file = await invoke('sample', 'result', {{'result': {result}}})\nfile.splitlines()", fails=True)
    assert "sample/result returned dict {'content': 'abab" in reply
    assert "'size': 1}" in reply
    assert len(reply) < 1000
    assert coder.audit()[-1]["error"] == "Line 2: AttributeError"


def test_a_call_beside_one_that_fails_is_left_to_finish(run):
    code = "import asyncio\nawait asyncio.gather(invoke('sample', 'sleep', {'seconds': 0.5}), invoke('sample', 'fail'))"
    assert 'sample/sleep {"seconds":0.5}: ok' in run(code, fails=True)


def test_a_tenant_that_logs_no_arguments_logs_no_script(coder, run):
    coder.set("--no-log-arguments")
    run("raise ValueError(await invoke('sample', 'echo', {'text': 'private words'}))", fails=True)
    assert "private" not in json.dumps(coder.audit())


def test_cancelling_stops_the_script_and_its_calls(coder):
    client = coder.client("handshake")
    code = "await invoke('sample', 'sleep', {'seconds': 60})\nawait invoke('sample', 'count')"
    with ThreadPoolExecutor() as pool:
        pool.submit(client.request, "tools/call", {"name": "run_code", "arguments": {"code": code}}, "long")
        eventually(coder.received)
        client.notify("notifications/cancelled", {"requestId": "long"})
    assert [(row["tool"], row["status"]) for row in coder.audit()] == [
        ("sleep", "cancelled"),
        ("run_code", "cancelled"),
    ]
    eventually(lambda: coder.received(method="notifications/cancelled"))


def test_it_reaches_no_file_network_or_environment(coder, run):
    database = coder.installation.home / "encryption.keys"
    for code, refusal in [
        (f"open({str(database)!r}).read()", "PermissionError"),
        ("from pathlib import Path\nlist(Path('/').iterdir())", "PermissionError"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "ModuleNotFoundError"),
        ("import subprocess", "ModuleNotFoundError"),
    ]:
        assert refusal in run(code, fails=True)
    run("kept = 1")
    assert "NameError" in run("kept", fails=True)
    # Each worker ends with its script, and the next starts in the background.
    eventually(lambda: named("monty", psutil.Process(coder.gateway.process.pid).children()))


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("while True:\n  try:\n    while True: pass\n  except BaseException: pass", "5 seconds of CPU time"),
        ("kept = []\nwhile True: kept.append('x' * 1000 + str(len(kept)))", "128 MiB of memory"),
        ("while True:\n  try: await invoke('sample', 'pid')\n  except Exception: pass", "200 calls"),
        ("import asyncio\nawait asyncio.gather(*[invoke('sample', 'pid') for _ in range(99_999)])", "200 calls"),
        ("while True: print('x' * 100)", "1 MiB of printed text"),
        ("both = [1]\nfor _ in range(60): both = [both, both]\nboth", "16 MiB"),
        ("#" * 65_537, "64 KiB of code"),
    ],
    ids=["loop", "list", "calls", "gathered calls", "printing", "value", "code"],
)
def test_a_runaway_ends_with_its_limit_while_a_neighbour_goes_on(coder, run, code, limit, monkeypatch):
    # A script has a low priority, so on busy cores 5 seconds of CPU time can take minutes.
    monkeypatch.setattr("tests.harness.client.PATIENCE_SECONDS", MAX_SCRIPT_SECONDS)
    neighbour = coder.gateway.new_tenant()
    neighbour.add_sample()
    with ThreadPoolExecutor() as pool:
        runaway = pool.submit(run, code, fails=True)
        assert text_of(neighbour.client().invoke("echo", {"text": "here"})) == "here"
    assert f"limit of {limit}" in runaway.result()
    assert len(coder.received()) <= 200
    assert run("1 + 1") == "2"


def test_a_large_result_is_whole_inside_a_script(run):
    code = """
rows = {'rows': [{'n': n} for n in range(20000)], 'text': 'x' * 500000}
got = await invoke('sample', 'result', {'result': {'content': [], 'structuredContent': rows}})
[len(got['rows']), len(got['text']), got == rows]
"""
    assert run(code) == "[20000,500000,true]"


def test_a_wrong_name_gets_the_best_matches(run):
    assert "The best matches:\nsample/sleep(seconds" in run("await invoke('sample', 'sleep_for_seconds')", fails=True)
