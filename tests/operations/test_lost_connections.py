"""The network drops one database connection in silence, at the worst moments."""

import pytest

from tests.harness.waiting import PATIENCE_SECONDS, eventually
from tests.operations.relay import Relay
from tests.operations.traffic import client_of, readiness, statuses_by_text, texts_received
from tests.servers.launch import text_of


@pytest.fixture
def relay(postgres):
    with Relay(postgres.port) as running:
        yield running


@pytest.fixture
def client(team, postgres, relay):
    team.add_sample()
    url = team.installation.env["TOOLCRIB_DATABASE_URL"].replace(f":{postgres.port}/", f":{relay.port}/")
    worker = team.installation.serve(DATABASE_URL=url)
    client = client_of(worker, team)
    client.invoke("echo", {"text": "before"})
    yield client
    eventually(lambda: readiness(worker)["status"] == "ok")
    assert worker.stop() == 0


def test_a_call_whose_row_was_stored_but_never_confirmed_is_refused_and_says_so(team, relay, client):
    team.audit()  # with no outcome left to store, the next row is one statement, which commits itself
    relay.lose_after(b"in doubt")

    assert "The call was not made" in text_of(client.invoke("echo", {"text": "in doubt"}))
    assert text_of(client.invoke("echo", {"text": "after"})) == "after"

    assert texts_received(team) == ["before", "after"]
    assert statuses_by_text(team) == {"before": "ok", "in doubt": "failed", "after": "ok"}


def test_the_locks_of_a_lost_connection_do_not_stall_its_worker(team, postgres, relay, client):
    relay.lose_after(b'UPDATE "tenants_worker"')
    assert relay.has_lost.wait(PATIENCE_SECONDS)

    eventually(lambda: not client.invoke("echo", {"text": "after"}).get("isError"))

    abandoned = "SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'"
    eventually(lambda: not postgres.query(abandoned))
