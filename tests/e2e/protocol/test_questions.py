"""Elicitation, sampling and roots, in all four pairs of eras."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.client import RpcError
from tests.harness.waiting import PATIENCE_SECONDS, eventually
from tests.servers.launch import text_of

ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"name": "Ada"}},
    "sampling/createMessage": {"role": "assistant", "model": "test", "content": {"type": "text", "text": "Hi"}},
    "roots/list": {"roots": [{"uri": "file:///project"}]},
}
TOOLS = dict(zip(("elicit", "sample", "roots"), ANSWERS, strict=True))
ELICIT = {"name": "invoke_tool", "arguments": {"server": "sample", "tool": "elicit", "arguments": {}}}


def second_round(first):
    answers = dict.fromkeys(first["inputRequests"], ANSWERS["elicitation/create"])
    return ELICIT | {"inputResponses": answers, "requestState": first["requestState"]}


def test_each_kind_of_question_is_asked_and_its_answer_comes_back(tenant, era, any_upstream):
    tenant.change("set", "sample", "--isolation", "key")  # or the server may not have a client's roots
    client = tenant.client(era, answers=ANSWERS)

    for tool, method in TOOLS.items():
        assert json.loads(text_of(client.invoke(tool))) == ANSWERS[method]

    assert [question["method"] for question in client.asked] == list(ANSWERS)
    assert {row["status"] for row in tenant.audit()} == {"ok"}


def test_a_link_to_open_is_asked_only_of_a_client_that_takes_links(tenant, era, upstream_era, connect):
    connect("stdio", upstream_era)
    client = tenant.client(era, answers=ANSWERS, capabilities={"elicitation": {"url": {}}})
    forms_only = tenant.client("handshake", answers=ANSWERS)

    assert json.loads(text_of(client.invoke("elicit", {"mode": "url"})))["action"] == "accept"
    assert "does not support url elicitation" in text_of(forms_only.invoke("elicit", {"mode": "url"}))
    assert (client.asked[0]["params"]["mode"], forms_only.asked) == ("url", [])


def test_questions_that_are_open_together_each_reach_their_own_caller(tenant, era, upstream_era, connect):
    connect("http", upstream_era)
    names = ["ada", "bob", "cy"]
    everyone_is_asked = threading.Barrier(len(names), timeout=PATIENCE_SECONDS)

    def call(name):
        def answer(params):
            everyone_is_asked.wait()
            return {"action": "accept", "content": {"name": f"{name} heard {params['message']}"}}

        client = tenant.client(era, tenant.add_key(name), answers={"elicitation/create": answer})
        return json.loads(text_of(client.invoke("elicit", {"message": name})))["content"]["name"]

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(call, names)) == [f"{name} heard {name}" for name in names]


def test_a_question_that_could_belong_to_either_of_two_calls_is_asked_of_neither(tenant, era):
    tenant.add_sample()
    client, other = tenant.client(era, answers=ANSWERS), tenant.client("handshake", answers=ANSWERS)

    with other.stream(other.message("tools/call", ELICIT)) as messages:
        assert next(messages)["method"] == "elicitation/create"
        assert "cannot tell which client" in text_of(client.invoke("elicit"))

    assert client.asked == []


def test_a_question_that_the_client_cannot_answer_is_refused_at_once(tenant, era, any_upstream):
    client = tenant.client(era, answers={"roots/list": ANSWERS["roots/list"]})

    try:
        refusal = text_of(client.invoke("elicit"))
    except RpcError as error:  # a stateless server refuses the call itself
        refusal = error.message

    assert refusal == "The client lacks elicitation" or "The client does not support elicitation" in refusal
    assert client.asked == []
    assert tenant.last_call()["status"] in ("tool_error", "failed")


def test_a_session_that_takes_no_stream_is_asked_nothing(tenant):
    tenant.add_sample()
    client = tenant.client("handshake", answers=ANSWERS)

    response = client.post(client.message("tools/call", ELICIT), {"accept": "application/json"})

    assert "does not support elicitation" in text_of(response.json()["result"])


def test_only_the_session_that_was_asked_can_answer_and_it_may_refuse(tenant, upstream_era, connect):
    connect("stdio", upstream_era)
    client, other = tenant.client("handshake", answers=ANSWERS), tenant.client("handshake", answers=ANSWERS)

    with client.stream(client.message("tools/call", ELICIT)) as messages:
        reply = {"jsonrpc": "2.0", "id": next(messages)["id"]}
        other.post(reply | {"result": ANSWERS["elicitation/create"]})
        client.post(reply | {"error": {"code": -1, "message": "The user said no"}})
        result = next(messages)["result"]

    assert result["isError"]
    assert "The user said no" in text_of(result)


def test_a_session_that_leaves_a_question_open_has_its_call_cancelled(tenant, upstream_era, connect):
    connect("stdio", upstream_era)
    client = tenant.client("handshake", answers=ANSWERS)

    with client.stream(client.message("tools/call", ELICIT)) as messages:
        next(messages)

    assert tenant.last_call()["status"] == "cancelled"


def test_an_unanswered_question_is_withdrawn_at_the_call_timeout(tenant, upstream_era):
    tenant.add_sample("sample", "--call-timeout", 2, sample=["--era", upstream_era])
    client = tenant.client("handshake", answers=ANSWERS)

    with client.stream(client.message("tools/call", ELICIT)) as messages:
        question, withdrawal, response = messages

    assert (withdrawal["method"], withdrawal["params"]) == ("notifications/cancelled", {"requestId": question["id"]})
    assert "timed out" in text_of(response["result"])
    assert tenant.last_call()["status"] == "timeout"


def test_a_request_state_works_only_for_its_own_key_and_call(tenant, upstream_era, connect):
    connect("stdio", upstream_era)
    client, other = tenant.client(answers=ANSWERS), tenant.client(key=tenant.add_key("other"), answers=ANSWERS)
    retry = second_round(client.round("tools/call", ELICIT))
    another_call = retry | {"arguments": ELICIT["arguments"] | {"tool": "roots"}}
    altered = [retry | {"requestState": state} for state in (retry["requestState"] + "x", "", 5, {"a": "\ud800"})]

    for sender, params in [(other, retry), (client, another_call), *((client, each) for each in altered)]:
        with pytest.raises(RpcError, match="requestState"):
            sender.round("tools/call", params)

    assert json.loads(text_of(client.round("tools/call", retry)))["action"] == "accept"


def test_a_parked_call_runs_once_and_repeats_its_question_until_it_is_answered(tenant):
    tenant.add_sample()
    client = tenant.client(answers=ANSWERS)
    first = client.round("tools/call", ELICIT)

    again = client.round("tools/call", second_round(first) | {"inputResponses": {"unasked": {}}})
    result = client.round("tools/call", second_round(again))

    assert again["inputRequests"] == first["inputRequests"]
    assert result["resultType"] == "complete"
    assert [row["status"] for row in tenant.audit()] == ["ok"]
    with pytest.raises(RpcError, match="requestState"):
        client.round("tools/call", second_round(again))
    assert len(tenant.received()) == 1


def test_a_parked_call_that_timed_out_says_so_when_its_client_returns(tenant):
    tenant.add_sample("sample", "--call-timeout", 2)
    client = tenant.client(answers=ANSWERS)
    first = client.round("tools/call", ELICIT)

    assert tenant.last_call()["status"] == "timeout"
    assert "timed out" in text_of(client.round("tools/call", second_round(first)))


def test_revoking_a_key_ends_its_parked_call(tenant):
    tenant.add_sample()
    tenant.client(answers=ANSWERS).round("tools/call", ELICIT)

    tenant.cli("key", "revoke", "agent")

    assert tenant.last_call()["status"] == "cancelled"
    assert eventually(lambda: tenant.received(method="notifications/cancelled"))


def test_a_server_that_is_disabled_while_its_question_is_open_is_not_started_for_the_answer(tenant, connect):
    connect("stdio", "stateless")
    client = tenant.client("handshake", answers=ANSWERS)

    with client.stream(client.message("tools/call", ELICIT)) as messages:
        question = next(messages)
        tenant.change("disable", "sample")
        client.post({"jsonrpc": "2.0", "id": question["id"], "result": ANSWERS["elicitation/create"]})
        assert "has just been disabled" in text_of(next(messages)["result"])

    assert len(tenant.received()) == 1
    assert tenant.last_call()["status"] == "failed"
