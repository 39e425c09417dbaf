"""Two real workers on PostgreSQL and Redis, behind a balancer that never sends two requests in a row to one."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.client import ERAS, RpcError
from tests.harness.waiting import PROMISED_SECONDS, eventually
from tests.operations.traffic import RoundRobinClient, client_of
from tests.servers.launch import http_server, recorded, text_of

ANSWER = {"action": "accept", "content": {"name": "Ada-in-confidence"}}
ELICITS = {"elicitation/create": ANSWER}
GREETING = "toolcrib://sample/sample://greeting"


def invocation(tool, arguments):
    return {"name": "invoke_tool", "arguments": {"server": "sample", "tool": tool, "arguments": arguments}}


def add_shared_sample(team, workers, server):
    team.cli("add", "sample", server.url)
    for worker in workers:
        assert text_of(client_of(worker, team).invoke("echo", {"text": "hi"})) == "hi"


def first_update(notifications, toucher):
    """The server records a subscription before it is in force, and an update in between reaches nobody."""
    with ThreadPoolExecutor(1) as thread:
        heard = thread.submit(next, notifications)
        eventually(lambda: heard.done() or toucher.invoke("touch").get("isError"))
    return heard.result()


def test_one_session_alternates_between_workers_through_a_question_and_a_cancellation(workers, team):
    team.add_sample()
    client = RoundRobinClient(workers, team, "handshake", answers=ELICITS)

    assert [tool["name"] for tool in client.tools()] == ["get_tool_schema", "invoke_tool"]
    assert text_of(client.invoke("add", {"a": 2, "b": 3})) == "5"
    assert json.loads(text_of(client.invoke("elicit"))) == ANSWER
    with client.stream(client.message("tools/call", invocation("sleep", {"seconds": 600}), id="slow")) as messages:
        client.notify("notifications/cancelled", {"requestId": "slow"})
        assert list(messages) == []
    assert client.http.delete(client.url, headers=client.headers()).status_code == 200

    eventually(lambda: client.post(client.message("ping")).status_code == 404)
    assert eventually(lambda: team.received(method="stopped"))
    outcomes = [(row["tool"], row["status"]) for row in team.audit()]
    assert outcomes == [("sleep", "cancelled"), ("elicit", "ok"), ("add", "ok")]


@pytest.mark.parametrize("upstream_era", ERAS)
def test_a_question_is_answered_through_the_other_worker(workers, team, era, upstream_era):
    team.add_sample(sample=["--era", upstream_era])
    client = RoundRobinClient(workers, team, era, answers=ELICITS)

    assert json.loads(text_of(client.invoke("elicit"))) == ANSWER
    assert len(client.asked) == 1
    assert {row["status"] for row in team.audit()} == {"ok"}


def test_a_parked_call_resumes_once_and_never_runs_twice(workers, team):
    team.add_sample()
    client = RoundRobinClient(workers, team, "stateless", answers=ELICITS)
    params = invocation("elicit", {})
    first = client.round("tools/call", params)
    params |= {"requestState": first["requestState"], "inputResponses": dict.fromkeys(first["inputRequests"], ANSWER)}

    assert json.loads(text_of(client.round("tools/call", params))) == ANSWER
    for _ in range(2):  # once at each worker
        with pytest.raises(RpcError, match="requestState has expired"):
            client.round("tools/call", params)
    assert len(team.received()) == 1
    assert [row["status"] for row in team.audit()] == ["invalid", "invalid", "ok"]


def test_a_cancellation_spares_another_sessions_request_with_the_same_id(workers, team):
    team.add_sample()
    client, other = (RoundRobinClient(workers, team, "handshake") for _ in range(2))
    params = invocation("progress", {"steps": 2, "delay": 0.5}) | {"_meta": {"progressToken": 1}}

    with client.stream(client.message("tools/call", params, id=7)) as messages:
        for _ in workers:
            other.notify("notifications/cancelled", {"requestId": 7})
        assert text_of(list(messages)[-1]["result"]) == "done"


def test_a_log_level_set_at_one_worker_holds_at_both(workers, team):
    team.add_sample()
    client = RoundRobinClient(workers, team, "handshake")

    client.request("logging/setLevel", {"level": "error"})
    for level in ("error", "error", "info", "info"):
        client.invoke("log", {"level": level})

    assert [message["params"]["level"] for message in client.heard] == ["error", "error"]


def test_a_tool_added_at_one_workers_child_is_announced_by_the_other(workers, team, era):
    team.add_sample()
    caller, listener = client_of(workers[0], team), RoundRobinClient(workers[1:], team, era)
    caller.invoke("echo", {"text": "starts the child"})
    listener.tools()

    with listener.listening() as notifications:
        caller.invoke("add_tool", {"name": "brand_new"})

        assert next(notifications)["method"] == "notifications/tools/list_changed"
    assert "brand_new" in listener.tools()[0]["description"]


def test_an_edit_is_announced_by_every_worker(workers, team, era):
    team.add_sample()
    client_of(workers[0], team).invoke("echo", {"text": "waits for the listing, however long it takes"})
    first, second = (RoundRobinClient([worker], team, era) for worker in workers)
    assert all("add(a, b)" in client.tools()[0]["description"] for client in (first, second))

    with first.listening() as from_first, second.listening() as from_second:
        team.cli("set", "sample", "--disabled-tools", "add")

        for client, notifications in ((first, from_first), (second, from_second)):
            assert next(notifications)["method"] == "notifications/tools/list_changed"
            assert "add(a, b)" not in client.tools()[0]["description"]


def test_a_subscription_made_at_one_worker_reaches_the_stream_at_the_other(workers, team, tmp_path):
    record = tmp_path / "received.jsonl"
    with http_server("--record", record) as server:
        add_shared_sample(team, workers, server)
        client = RoundRobinClient(workers, team, "handshake")

        def subscribers():
            return len(recorded(record, "resources/subscribe")) - len(recorded(record, "resources/unsubscribe"))

        with client.listening(GREETING) as notifications:
            eventually(lambda: subscribers() == 1)
            assert first_update(notifications, client_of(workers[0], team))["params"] == {"uri": GREETING}
            client.invoke("echo", {"text": "takes the stream's turn"})

            client.request("resources/unsubscribe", {"uri": GREETING})
            eventually(lambda: subscribers() == 0)


def test_a_subscription_follows_the_sessions_stream_to_another_worker(workers, team, tmp_path):
    record = tmp_path / "received.jsonl"
    with http_server("--record", record) as server:
        add_shared_sample(team, workers, server)
        client = RoundRobinClient(workers, team, "handshake")
        client.request("resources/subscribe", {"uri": GREETING})

        with client.listening() as notifications:
            eventually(lambda: len(recorded(record, "resources/subscribe")) == 2)

            assert first_update(notifications, client_of(workers[0], team))["params"] == {"uri": GREETING}


def test_an_answer_crosses_redis_encrypted(workers, team, redis):
    from redis import Redis

    team.add_sample()
    with Redis.from_url(redis.url) as connection, connection.pubsub() as tap:
        tap.psubscribe("*workers." + "?" * 16)
        assert tap.get_message(timeout=10)["type"] == "psubscribe"

        RoundRobinClient(workers, team, "handshake", answers=ELICITS).invoke("elicit")

        crossed = tap.get_message(timeout=10)["data"]
    assert crossed.startswith(b"gAAAA"), "not a Fernet token"
    assert b"Ada" not in crossed


def test_a_rule_for_all_tenants_stops_a_tool_at_every_worker_within_2_seconds(workers, team):
    teams = [team, workers[0].new_tenant()]
    for each in teams:
        each.add_sample("stoppable")
    clients = [client_of(worker, each) for worker in workers for each in teams]

    def answers():
        return [text_of(client.invoke("echo", {"text": "ran"}, "stoppable")) for client in clients]

    eventually(lambda: answers() == ["ran"] * 4)
    team.installation.cli("rule", "add", "stop", "--all-tenants", "--tools", "stoppable/echo", "--effect", "deny")
    time.sleep(PROMISED_SECONDS)

    assert "ran" not in answers()
    assert "ran" not in answers()  # a call that met the change itself may have been told to try again
    assert [(row["status"], row["rules"]) for each in teams for row in each.audit()[:2]] == [("denied", ["stop"])] * 4
    team.installation.cli("rule", "remove", "stop")
    eventually(lambda: answers() == ["ran"] * 4)
