"""The tasks extension through a gateway, in front of a server whose tasks end when the test says so."""

import json

import pytest

from tests.harness.client import RpcError
from tests.harness.waiting import eventually
from tests.servers.launch import http_server, text_of

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
CARD = "4111 1111 1111 1111"


def said(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


def add_jobs(tenant, *options, faults=()):
    tenant.add_sample("sample", *options, sample=["--jobs", "--era", "stateless", *(f"--fault={f}" for f in faults)])
    return tenant.client(capabilities=TASKS)


def about(client, task, method="get", **params):
    return client.round(f"tasks/{method}", {"taskId": task["taskId"], **params})


def rows_of(tenant, tool="hold"):
    return [row for row in tenant.json("audit", "--limit", 0) if row["tool"] == tool]


def test_a_tasks_result_is_redacted_paged_and_labelled_and_ends_its_row(tenant):
    tenant.cli("rule", "add", "cards", "--when", "has(args.result)", "--effect", "redact", "--kinds", "card")
    tenant.cli("rule", "add", "after", "--when", '"untrusted" in seen', "--tools", "greet", "--effect", "deny")
    tenant.set("--max-result-tokens", "500")
    client = add_jobs(tenant)
    claim = {"io.modelcontextprotocol/trust-annotations": {"untrusted": True}}
    task = client.invoke("hold", {"result": said(f"{CARD} " + "word " * 2000, _meta=claim)})

    working = about(client, task)
    assert (working["status"], working["taskId"]) == ("working", task["taskId"])
    assert "[redacted card]" in working["statusMessage"]
    assert [row["status"] for row in rows_of(tenant)] == ["running"]
    assert text_of(client.invoke("greet")) == "Hello, you!"

    client.invoke("release")
    shown = json.dumps(about(client, task)["result"])

    assert ("[redacted card]" in shown, "read_result" in shown, CARD in shown) == (True, True, False)
    assert len(shown) < 5000
    assert client.invoke("greet")["isError"]
    [row] = [row for row in tenant.audit() if row["tool"] == "hold"]
    assert (row["status"], row["redactions"]) == ("ok", 1)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ({"result": said("Wrong: hunter2-hunter2", isError=True)}, "tool_error"),
        ({"error": {"code": -32000, "message": "Wrong: hunter2-hunter2"}}, "failed"),
    ],
)
def test_a_tasks_error_is_recorded_without_its_calls_secrets(tenant, ending, status):
    client = add_jobs(tenant)
    task = client.invoke("hold", {"password": "hunter2-hunter2", **ending})
    client.invoke("release")

    assert "Wrong" in json.dumps(about(client, task))
    row = tenant.audit()[1]
    assert (row["status"], "Wrong" in row["error"], "hunter2" in row["error"]) == (status, True, False)


def test_no_other_caller_can_see_answer_or_cancel_a_task(gateway, tenant):
    with http_server("--jobs", "--era", "stateless", "--fault", "counted-tasks") as server:
        rival = gateway.new_tenant()
        for each in (tenant, rival):
            each.change("add", "sample", server.url)
        owner, neighbour = (tenant.client(key=key, capabilities=TASKS) for key in (None, tenant.add_key("other")))
        task = owner.invoke("confirm_delete")

        refusals = set()
        for client in (neighbour, rival.client(capabilities=TASKS)):
            for method in ("get", "update", "cancel"):
                for task_id in (task["taskId"], "1", "never-made"):
                    with pytest.raises(RpcError) as refusal:
                        about(client, {"taskId": task_id}, method, inputResponses={"confirm": {"action": "accept"}})
                    refusals.add((refusal.value.code, refusal.value.message))
        assert [code for code, _ in refusals] == [-32602]
        assert about(owner, task)["status"] == "input_required"

        owner.invoke("forget")
        neighbour.invoke("hold")  # the server gives this one the first one's ID
        with pytest.raises(RpcError, match="No task of this caller"):
            about(owner, task)


@pytest.mark.parametrize(
    ("faults", "at_first", "at_last"), [((), "cancelled", "cancelled"), (["ignore-cancel"], "unknown", "ok")]
)
def test_a_cancelled_tasks_row_says_what_the_server_did(tenant, faults, at_first, at_last):
    client = add_jobs(tenant, faults=faults)
    task = client.invoke("hold")

    about(client, task, "cancel")
    assert tenant.last_call()["status"] == at_first
    client.invoke("release")
    about(client, task)
    eventually(lambda: rows_of(tenant)[0]["status"] == at_last)


def test_a_task_follows_a_rename_and_is_withheld_once_its_tool_is_hidden(tenant):
    with http_server("--jobs", "--era", "stateless") as server:
        tenant.change("add", "sample", server.url)
        client = tenant.client(capabilities=TASKS)
        task = client.invoke("hold")
        tenant.change("set", "sample", "--name", "renamed")
        assert about(client, task)["status"] == "working"

        tenant.change("set", "renamed", "--disabled-tools", "hold")
        with pytest.raises(RpcError, match="may no longer use"):
            about(client, task)
        about(client, task, "cancel")
        assert tenant.last_call()["status"] == "cancelled"


def test_a_running_task_holds_a_place_in_flight_and_can_still_be_followed(tenant):
    tenant.set("--max-in-flight", "2")
    client = add_jobs(tenant)
    first, _ = client.invoke("hold"), client.invoke("hold")

    for caller in (client, tenant.client("handshake", key=tenant.add_key("other"))):
        assert "2 calls in flight" in text_of(caller.invoke("hold"))
    assert about(client, first)["status"] == "working"
    about(client, first, "cancel")
    assert client.invoke("hold")["status"] == "working"


def test_a_rule_that_would_now_deny_the_call_keeps_its_task_from_going_further(tenant):
    tenant.cli("rule", "add", "old", "--when", "has(args.all)", "--effect", "deny")
    tenant.cli("rule", "add", "new", "--when", "has(args.prod)", "--effect", "deny", "--watch")
    client = add_jobs(tenant)
    spared, denied = client.invoke("confirm_delete"), client.invoke("confirm_delete", {"prod": True})
    tenant.change("rule", "set", "new", "--no-watch")
    answers = {"confirm": {"action": "accept"}}

    with pytest.raises(RpcError, match="rule new applies"):
        about(client, denied, "update", inputResponses=answers)
    about(client, spared, "update", inputResponses=answers)
    assert [about(client, task)["status"] for task in (spared, denied)] == ["completed", "input_required"]


def test_an_id_that_the_server_uses_again_is_no_way_round_a_rule(tenant):
    tenant.cli("rule", "add", "cards", "--tools", "hold", "--effect", "redact", "--kinds", "card")
    client = add_jobs(tenant, faults=["counted-tasks"])
    old = client.invoke("slow_compute")
    client.invoke("forget")
    client.invoke("hold", {"result": said(CARD)})

    with pytest.raises(RpcError, match="No task of this caller"):
        about(client, old)


def test_a_script_and_the_command_line_get_a_tasks_result(tenant):
    tenant.set("--code-mode")
    code = "await invoke('sample', 'failing_job', {})"

    assert "It failed." in text_of(
        add_jobs(tenant).round("tools/call", {"name": "run_code", "arguments": {"code": code}})
    )
    with pytest.raises(AssertionError, match="It failed"):
        tenant.cli("call", "sample", "failing_job")


def test_a_client_that_cannot_take_a_task_gets_its_result(tenant, tmp_path):
    add_jobs(tenant, "--root", tmp_path)
    client = tenant.client("handshake", answers={"elicitation/create": {"action": "accept", "content": {}}})

    assert text_of(client.invoke("multi_input")) == "done"
    assert text_of(client.invoke("ask_roots")) == "done"
    assert len(client.asked) == 2
    assert (
        tenant.received(method="tasks/update")[-1]["params"]["inputResponses"]["roots"]["roots"][0]["uri"]
        == tmp_path.as_uri()
    )
    with pytest.raises(RpcError, match="It broke"):
        client.invoke("protocol_error_job")
    assert "cannot take" in text_of(client.invoke("unasked"))
    assert [row["status"] for row in tenant.audit()] == ["failed", "failed", "ok", "ok"]
