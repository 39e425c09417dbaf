"""A worker, the database and Redis each go away under load. Nothing runs unrecorded, and nothing needs a restart."""

import json
import time

import pytest

from routerapp.gateway.metrics import FLUSH_SECONDS
from tests.harness.client import RpcError
from tests.harness.waiting import eventually
from tests.operations.traffic import Load, RoundRobinClient, client_of, readiness, statuses_by_text, texts_received
from tests.servers.launch import text_of

HEALTHY = {"status": "ok", "database": "ok", "redis": "ok"}
ANSWER = {"action": "accept", "content": {"name": "Ada"}}


@pytest.fixture
def load(workers, team):
    team.add_sample()
    with Load(RoundRobinClient(workers, team, "stateless")) as running:
        running.await_more(running.answered)
        yield running


@pytest.fixture(autouse=True)
def _left_healthy(workers):
    yield
    await_readiness(workers, HEALTHY)


def await_readiness(workers, expected):
    for worker in workers:
        eventually(lambda worker=worker: readiness(worker) == expected)


def complaints(log, team):
    """The tenant's own set-up is logged a moment after it is done, and earlier tests' servers are found to be gone."""
    lines = [line for line in log.splitlines() if " INFO Change by " not in line]
    return [line for line in lines if " Server team-" not in line or team.slug in line]


def assert_all_recorded(team, load):
    load.stop()
    statuses, ran = statuses_by_text(team), texts_received(team)
    assert len(ran) == len(set(ran))
    assert set(load.answered) <= set(ran) <= set(statuses)
    assert set(ran).isdisjoint(load.refused)
    return statuses


def assert_a_question_crosses(workers, team):
    client = RoundRobinClient(workers, team, "handshake", answers={"elicitation/create": ANSWER})
    for _ in workers:
        assert json.loads(text_of(client.invoke("elicit"))) == ANSWER
        client.request("ping")


def test_killing_a_worker_loses_no_audit_row(workers, team):
    team.add_sample()
    client_of(workers[0], team).invoke("echo", {"text": "makes a survivor the holder"})
    doomed = team.installation.serve()
    slow = client_of(doomed, team)
    sleep = {"server": "sample", "tool": "progress", "arguments": {"delay": 600}}
    params = {"name": "invoke_tool", "arguments": sleep, "_meta": {"progressToken": 1}}

    with Load(RoundRobinClient([*workers, doomed], team, "stateless")) as load:
        load.await_more(load.answered, 60)
        with slow.stream(slow.message("tools/call", params)):
            doomed.kill()
        load.await_more(load.answered, 60)

    statuses = assert_all_recorded(team, load)
    assert load.broken
    assert not load.refused
    assert statuses[None] == "unknown"  # the slow call, which has no text
    assert set(statuses.values()) == {"ok", "unknown"}


@pytest.mark.parametrize("away", ["stopped", "frozen"])
def test_while_the_database_is_away_calls_are_refused_and_none_runs(workers, team, postgres, load, away):
    logged = [len(worker.log) for worker in workers]

    with getattr(postgres, away)():
        await_readiness(workers, HEALTHY | {"status": "unavailable", "database": "away"})
        if away == "stopped":  # this is noticed at once, while a call that has its row may still be on its way
            load.await_those_under_way()
        ran = len(team.received())
        load.await_more(load.refused, 40 if away == "stopped" else 1)
        assert len(team.received()) == ran
        for worker in workers:
            assert worker.http.get("/healthz").status_code == 200
            assert worker.http.get("/readyz").status_code == 503
            assert client_of(worker, team).tools()
    await_readiness(workers, HEALTHY)
    load.await_more(load.answered)

    statuses = assert_all_recorded(team, load)
    assert {statuses[text] for text in load.answered} == {"ok"}
    assert all(reason.startswith("The call was not made") for reason in load.refused.values())
    assert not load.broken
    for worker, start in zip(workers, logged, strict=True):
        assert len(complaints(worker.log[start:], team)) <= 15, worker.log[start:]


def test_usage_that_was_counted_during_an_outage_is_stored_after_it(workers, team, postgres):
    client = client_of(workers[0], team)
    client.tools()
    # A crash between this count's commit and its confirmation would have it stored twice.
    eventually(lambda: team.json("usage")["totals"]["listings"] == 1)

    with postgres.stopped():
        await_readiness(workers, HEALTHY | {"status": "unavailable", "database": "away"})
        for _ in range(4):
            client.tools()
            time.sleep(FLUSH_SECONDS / 2)

    eventually(lambda: team.json("usage")["totals"]["listings"] == 5)


def test_a_restart_of_the_database_between_requests_fails_none(workers, team, postgres):
    team.add_sample()
    clients = [RoundRobinClient([worker], team, "handshake") for worker in workers]
    subscription = {"uri": "toolcrib://sample/sample://greeting"}
    for client in clients:
        client.request("resources/subscribe", subscription)

    with postgres.stopped():
        pass

    for client in clients:
        assert client.request("resources/unsubscribe", subscription) == {}
        assert text_of(client.invoke("echo", {"text": "hi"})) == "hi"


def test_a_key_revoked_while_a_worker_cannot_read_revisions_makes_no_call(workers, team, postgres):
    team.add_sample()
    client, url = client_of(workers[0], team), team.installation.env["TOOLCRIB_DATABASE_URL"]
    client.invoke("echo", {"text": "before"})

    # Polls now fail while audit rows can still be written, as when one of a worker's connections recovers first.
    postgres.query("ALTER TABLE tenants_tenant RENAME revision TO hidden", url)
    try:
        revoke = """
            UPDATE tenants_key SET revoked_at = now();
            INSERT INTO tenants_rosterchange (tenant_id, revision, time, kind, row_id, principal_id)
            SELECT tenant_id, gen_random_uuid(), now(), 'key', id, '' FROM tenants_key
        """
        postgres.query(revoke, url)
        eventually(lambda: client.invoke("echo", {"text": "meanwhile"}).get("isError"))
    finally:
        postgres.query("ALTER TABLE tenants_tenant RENAME hidden TO revision", url)

    def is_shut_out():
        try:
            client.invoke("echo", {"text": "after"})
        except (RpcError, EOFError) as error:
            return "Send a valid key" in str(error)

    eventually(is_shut_out)
    assert "after" not in texts_received(team)


@pytest.mark.parametrize("away", ["stopped", "frozen"])
def test_while_redis_is_away_the_holder_serves_and_no_second_process_starts(workers, team, redis, load, away):
    logged = [len(worker.log) for worker in workers]

    with getattr(redis, away)():
        await_readiness(workers, HEALTHY | {"redis": "away"})
        load.await_more(load.answered)
        newcomer = team.installation.serve()
        assert readiness(newcomer) == HEALTHY | {"redis": "away"}
        session = RoundRobinClient([*workers, newcomer], team, "handshake")
        answers = [text_of(session.invoke("echo", {"text": text})) for text in "abc"]
        assert sum("The call was not made" in answer for answer in answers) == 2
    await_readiness([*workers, newcomer], HEALTHY)

    load.stop()
    ran = texts_received(team)
    assert len(ran) == len(set(ran))
    assert set(load.answered) <= set(ran) <= set(statuses_by_text(team))
    assert all("may have run" in reason for text, reason in load.refused.items() if text in ran)
    assert not load.broken
    assert len(team.received(method="initialize")) == 1
    assert_a_question_crosses([workers[0], newcomer], team)
    assert_a_question_crosses(workers, team)
    assert newcomer.stop() == 0
    for worker, start in zip(workers, logged, strict=True):
        assert len(complaints(worker.log[start:], team)) <= 4, worker.log[start:]
        assert "Redis is back" in worker.log[start:]
