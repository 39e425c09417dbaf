"""One worker holds each stateful connection. The others forward to it, and take over when it goes."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import psutil
import pytest

from tests.e2e.personal.team import PASTED, Team, open_desk, whoami
from tests.e2e.personal.upstream import Provider, Upstream
from tests.harness.client import META, McpClient, RpcError
from tests.harness.npm import node_modules
from tests.harness.waiting import eventually
from tests.operations.services import suspended
from tests.operations.test_workers import GREETING, invocation
from tests.operations.traffic import Load, RoundRobinClient, client_of, readiness
from tests.servers.launch import environment_of, http_server, is_running, stdio_command, text_of

MIB = 1024 * 1024
SLOW = invocation("progress", {"delay": 600}) | {"_meta": {"progressToken": 1}}


@pytest.fixture(scope="module")
def desk(workers):
    return open_desk(workers[0].installation)


def held_at(worker, team, *options):
    """Adds the sample server. No other worker has loaded the tenant, so this one holds it. Returns its pid."""
    team.cli("add", "sample", *options, "--", *stdio_command("--record", team.record_of()))
    return pid_at(worker, team)


def pid_at(worker, team, key=None):
    return int(text_of(client_of(worker, team, key).invoke("pid")))


def test_two_workers_give_one_answer_from_server_memory(workers, team, tmp_path):
    # A file for each process, as on two machines. A second process would otherwise read the first one's.
    program = node_modules() / "@modelcontextprotocol/server-memory/dist/index.js"
    script = tmp_path / "memory.sh"
    script.write_text(f'MEMORY_FILE_PATH="{tmp_path}/$$.jsonl" exec node "{program}"')
    team.cli("add", "memory", "--", "sh", script)
    clients = [client_of(worker, team) for worker in workers]

    for number in range(500):
        writer, reader = clients if number % 2 else reversed(clients)
        entity = {"name": f"fact {number}", "entityType": "fact", "observations": []}
        writer.invoke("create_entities", {"entities": [entity]}, "memory")
        found = reader.invoke("open_nodes", {"names": [entity["name"]]}, "memory")
        assert json.loads(text_of(found))["entities"] == [entity]

    [file] = tmp_path.glob("*.jsonl")
    assert len(file.read_text().splitlines()) == 500


def test_forwarded_callers_each_get_their_own_progress_logs_and_questions(workers, team, era):
    held_at(workers[0], team, "--isolation", "key")
    keys = {name: team.add_key(name) for name in ("ann", "bob", "cy")}
    pids = {name: pid_at(workers[0], team, key) for name, key in keys.items()}

    def converse(name):
        answer = {"action": "accept", "content": {"name": name}}
        answers = {"elicitation/create": answer, "sampling/createMessage": {"model": name}}
        client = McpClient(workers[1].http, f"{workers[1].url}/t/{team.slug}/mcp", keys[name], era, answers)
        if era == "handshake":
            client.request("logging/setLevel", {"level": "info"})
        meta = {"progressToken": name, META + "logLevel": "info"}
        client.invoke("progress", {"steps": 3, "delay": 0.05}, _meta=meta)
        client.invoke("log", {"text": name}, _meta=meta)
        assert json.loads(text_of(client.invoke("elicit", {"message": name}))) == answer
        assert json.loads(text_of(client.invoke("sample"))) == {"model": name}
        heard = [message["params"] for message in client.heard]
        assert heard[:3] == [{"progressToken": name, "progress": step, "total": 3} for step in (1, 2, 3)]
        assert heard[3:] == [{"level": "info", "data": name}]
        assert client.asked[0]["params"]["message"] == name
        return int(text_of(client.invoke("pid")))

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(converse, keys)) == list(pids.values())
    assert len(set(pids.values())) == 3


def test_errors_cancellation_and_an_edit_reach_across(workers, team):
    pid = held_at(workers[0], team)
    client = RoundRobinClient(workers[1:], team, "handshake")

    with pytest.raises(RpcError) as raised:
        client.invoke("error")
    assert (raised.value.code, raised.value.data) == (-32000, {"detail": 1})

    with client.stream(client.message("tools/call", SLOW, id="slow")) as messages:
        next(messages)
        client.notify("notifications/cancelled", {"requestId": "slow"})
    eventually(lambda: team.received(method="stopped"))

    def share_a_process():
        # On a busy machine these calls can time out too.
        first, second = (text_of(client_of(worker, team).invoke("pid")) for worker in reversed(workers))
        return first.isdecimal() and first == second

    team.cli("set", "sample", "--call-timeout", 1)
    eventually(lambda: not is_running(pid) and share_a_process())
    client.invoke("sleep", {"seconds": 600})
    assert team.last_call()["status"] == "timeout"


def test_large_messages_cross_whole_and_nothing_in_redis_is_plain(workers, team, redis):
    from redis import Redis

    held_at(workers[0], team)
    client, text = client_of(workers[1], team), "confidential é " * 50_000

    with Redis.from_url(redis.url) as connection, connection.pubsub(ignore_subscribe_messages=True) as tap:
        tap.psubscribe("*")
        tap.get_message(timeout=10)
        assert text_of(client.invoke("echo", {"text": text})) == text
        crossed = b""
        while len(crossed) < 2 * len(text):
            crossed += tap.get_message(timeout=10)["data"]
    assert b"confidential" not in crossed
    # More than Redis keeps for a subscriber.
    assert text_of(client.invoke("big", {"size": 40 * MIB})) == "x" * (40 * MIB)


def test_each_person_has_one_process_with_their_latest_credential(workers, team, desk):
    team.cli("add", "sample", "-e", "KEY=${personal:TOKEN}", "--", *stdio_command())
    keys = {name: desk("join", team.slug, name) for name in ("ann", "bob")}

    def tokens(key):
        return {environment_of(client_of(worker, team, key))["KEY"] for worker in workers}

    for name, key in keys.items():
        desk("paste", team.slug, name, f"first of {name}")
        assert tokens(key) == {f"first of {name}"}
        assert pid_at(workers[0], team, key) == pid_at(workers[1], team, key)
    desk("paste", team.slug, "ann", "second of ann")
    eventually(lambda: tokens(keys["ann"]) == {"second of ann"})
    assert tokens(keys["bob"]) == {"first of bob"}


def test_a_rejected_account_that_is_connected_again_works_at_once_at_any_worker(workers, team, desk):
    with Provider() as provider, Upstream(provider) as upstream:
        people = Team(team, desk, upstream, "pasted")
        people.join("ann")
        people.add_server()
        people.connect("ann")
        clients = [client_of(worker, team, people.keys["ann"]) for worker in workers]

        for rejected, repeating in product(clients, clients):
            assert [whoami(client) for client in clients] == ["ann", "ann"]
            provider.end_sign_in("ann")
            assert "needs the user's own account" in whoami(rejected)
            people.connect("ann")
            assert whoami(repeating) == "ann"


@pytest.mark.parametrize("is_personal", [False, True])
def test_a_stateless_http_server_is_called_by_each_worker_itself(workers, team, redis, desk, is_personal):
    with http_server("--era", "stateless") as server:
        team.cli("add", "sample", server.url, *(PASTED if is_personal else ()))
        if is_personal:
            team.key = desk("join", team.slug, "ann")
            desk("paste", team.slug, "ann", "her token")
        client = RoundRobinClient(workers, team, "stateless")
        for _ in workers:
            client.invoke("echo", {"text": "finds the era"})

        with redis.frozen():
            assert [text_of(client.invoke("echo", {"text": text})) for text in "ab"] == ["a", "b"]
    for worker in workers:
        eventually(lambda worker=worker: readiness(worker)["redis"] == "ok")


def test_when_the_holder_is_killed_mid_call_another_takes_over_and_nothing_runs_twice(workers, team):
    doomed = team.installation.serve()
    first_pid = held_at(doomed, team)
    client = client_of(workers[0], team)

    with client_of(workers[1], team).listening(GREETING) as notifications:
        client.invoke("touch")
        assert next(notifications)["params"]["uri"] == GREETING
        with client.stream(client.message("tools/call", SLOW)) as messages:
            assert "progress" in next(messages).get("method", ""), team.last_call()
            doomed.kill()
            assert text_of(client.invoke("echo", {"text": "waits for the takeover"})) == "waits for the takeover"
            assert "may have run, and was not sent again" in text_of(next(messages)["result"])

        assert first_pid != pid_at(workers[0], team) == pid_at(workers[1], team)
        eventually(lambda: len(team.received(method="resources/subscribe")) == 2)
        client.invoke("touch")
        assert next(notifications)["params"]["uri"] == GREETING
    assert [call["params"]["name"] for call in team.received()].count("progress") == 1


def test_a_holder_that_was_taken_for_dead_ends_its_process_and_forwards(workers, team, postgres):
    frozen = team.installation.serve()
    first_pid = held_at(frozen, team)
    forget = f"DELETE FROM tenants_worker WHERE pid = {frozen.process.pid}"  # as after 30 s of silence

    with suspended([psutil.Process(frozen.process.pid)]):
        postgres.query(forget, team.installation.env["TOOLCRIB_DATABASE_URL"])
        second_pid = pid_at(workers[0], team)

    eventually(lambda: not is_running(first_pid))
    eventually(lambda: readiness(frozen)["redis"] == "ok")  # it may have been frozen in the middle of a ping
    assert pid_at(frozen, team) == second_pid
    assert len(team.received()) == 3
    assert frozen.stop() == 0


def test_a_holder_that_stops_finishes_forwarded_calls_and_hands_over(workers, team):
    leaving = team.installation.serve()
    first_pid = held_at(leaving, team)
    client = client_of(workers[0], team)
    slow = invocation("progress", {"steps": 1, "delay": 2}) | {"_meta": {"progressToken": 1}}

    with Load(RoundRobinClient(workers, team, "stateless")) as load:
        load.await_more(load.answered)
        with client.stream(client.message("tools/call", slow)) as messages:
            next(messages)
            assert leaving.stop() == 0
            assert text_of(next(messages)["result"]) == "done"
        load.await_more(load.answered)

    assert (load.refused, load.broken) == ({}, [])
    assert [call["params"]["name"] for call in team.received()].count("echo") == len(load.answered)
    assert not is_running(first_pid)
    assert "Traceback" not in leaving.log
