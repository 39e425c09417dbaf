import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import pytest

from tests.harness.agent import Agent, at_once
from tests.harness.client import RpcError
from tests.harness.waiting import eventually
from tests.servers.launch import text_of


@pytest.fixture(autouse=True)
def _sample(tenant):
    tenant.add_sample()


@pytest.mark.parametrize("holder", ["tenant", "key"])
def test_a_call_past_the_rate_limit_is_refused_and_told_when_to_retry(tenant, agent, holder):
    tenant.change(holder, "set", tenant.slug if holder == "tenant" else "agent", "--rate-limit", "2/hour")

    results = [agent.use("echo", text=text) for text in "abc"]

    assert [result.get("isError", False) for result in results] == [False, False, True]
    assert 3400 < int(re.search(r"Try again in (\d+) seconds", text_of(results[2]))[1]) <= 3600
    assert [call["params"]["arguments"]["text"] for call in tenant.received()] == ["a", "b"]
    row = tenant.last_call()
    assert row["status"] == "rate_limited"
    assert f"{holder}'s rate limit of 2/hour" in row["error"]


def test_a_key_that_is_refused_does_not_use_up_the_tenants_rate(tenant):
    tenant.set("--rate-limit", "3/hour")
    greedy = Agent(tenant, key=tenant.add_key("greedy", "--rate-limit", "1/hour"))

    assert [greedy.says("echo", text="ran") == "ran" for _ in range(5)] == [True, False, False, False, False]
    assert [Agent(tenant).says("echo", text="ran") == "ran" for _ in range(3)] == [True, True, False]


def test_racing_calls_get_exactly_the_rate(tenant):
    tenant.set("--rate-limit", "5/hour")

    said = at_once([partial(Agent(tenant).says, "echo", text="ran")] * 16)

    assert said.count("ran") == len(tenant.received()) == 5


def test_the_limit_lifts_as_time_passes(tenant):
    tenant.set("--rate-limit", "1/second")
    says = partial(Agent(tenant).says, "echo", text="ran")

    eventually(lambda: "Try again in 1 second." in "".join(at_once([says] * 4)))
    eventually(lambda: says() == "ran")


def test_prompts_and_resources_count_too_but_look_ups_do_not(tenant):
    tenant.set("--rate-limit", "1/hour")
    client = tenant.client()
    client.request("prompts/get", {"name": "sample_greet", "arguments": {"name": "Ada"}})

    with pytest.raises(RpcError, match="rate limit"):
        client.request("resources/read", {"uri": "toolcrib://sample/sample://greeting"})
    assert "echo" in text_of(client.call("get_tool_schema", {"server": "sample"}))


def test_completions_and_subscriptions_count_too(tenant, era):
    tenant.set("--rate-limit", "2/hour")
    client, uri = tenant.client(era), "toolcrib://sample/sample://greeting"
    completion = {"ref": {"type": "ref/prompt", "name": "sample_greet"}, "argument": {"name": "name", "value": "A"}}
    subscription = {
        "handshake": ("resources/subscribe", {"uri": uri}),
        "stateless": ("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}}),
    }
    client.request("completion/complete", completion)
    with client.listening(uri):
        pass

    for request in (("completion/complete", completion), subscription[era]):
        with pytest.raises(RpcError, match="rate limit"):
            client.request(*request)
    assert len(tenant.received(method="completion/complete")) == 1


def test_a_call_past_the_cap_in_flight_is_refused_until_another_ends(tenant, agent, gateway):
    tenant.set("--max-in-flight", "1")
    neighbour = gateway.new_tenant("--max-in-flight", "1")
    neighbour.add_sample()
    asked, answer = Event(), Event()

    def hold(_):
        asked.set()
        answer.wait()
        return {"action": "decline"}

    slow = Agent(tenant, agent.view, era="handshake", answers={"elicitation/create": hold})
    with ThreadPoolExecutor() as pool:
        running = pool.submit(slow.use, "elicit")
        try:
            eventually(asked.is_set)
            refused = agent.says("echo", text="second")
            assert Agent(neighbour).says("echo", text="unaffected") == "unaffected"
        finally:
            answer.set()
        running.result()

    assert "Try again" in refused
    assert [call["params"]["name"] for call in tenant.received()] == ["elicit"]
    row = tenant.last_call()
    assert row["status"] == "rate_limited"
    assert "1 call in flight" in row["error"]
    assert agent.says("echo", text="third") == "third"


def test_a_call_frees_its_place_however_it_ends(tenant):
    tenant.set("--max-in-flight", "1")
    agent = Agent(tenant)

    with agent.client.stream(
        agent.client.message(
            "tools/call",
            {
                "name": "invoke_tool",
                "arguments": {"server": "sample", "tool": "progress", "arguments": {"delay": 60}},
                "_meta": {"progressToken": 1},
            },
        )
    ) as messages:
        next(messages)
    assert tenant.last_call()["status"] == "cancelled"
    eventually(lambda: agent.says("echo", text="free") == "free")
    for tool in ("fail", "error", "crash"):
        agent.use(tool)

    assert [row["status"] for row in tenant.audit()[:3]] == ["failed", "failed", "tool_error"]
    assert eventually(lambda: agent.says("echo", text="free") == "free")
