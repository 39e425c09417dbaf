"""The guard rails hold across two real workers, and no call waits for a Redis that is away."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.e2e.data.office import COLLEAGUE, add_person, link_in, mail, new_key, read_both, set_up_office
from tests.harness.agent import Agent, at_once
from tests.harness.people import Browser
from tests.harness.waiting import eventually
from tests.operations.traffic import RoundRobinClient, operator_token
from tests.servers.launch import http_server


def agents(team, workers):
    """One at each worker, with a new key so that both have seen every change."""
    key = team.add_key("both")
    return [Agent(team, key=key, gateway=worker) for worker in workers]


def race(pair):
    return at_once([partial(agent.says, "echo", text="ran") for agent in pair] * 8)


def test_two_workers_share_one_rate_limit(workers, team):
    team.add_sample()
    team.set("--rate-limit", "5/hour")

    assert race(agents(team, workers)).count("ran") == len(team.received()) == 5


def test_calls_racing_at_two_workers_use_one_approval_once(workers, team):
    team.add_sample("sample", "--approval-tools", "echo")
    pair = agents(team, workers)
    race(pair)
    (approval,) = team.json("approvals", "list")
    team.cli("approvals", "approve", approval["id"])

    assert race(pair).count("ran") == len(team.received()) == 1


def test_an_approval_decided_at_one_worker_is_used_at_the_other(workers, team):
    team.add_sample("sample", "--approval-tools", "echo")
    pair = agents(team, workers)
    operator = {"authorization": f"Bearer {operator_token(team.installation)}"}

    def decide(worker, approval, decision):
        url = f"/api/v1/tenants/{team.slug}/approvals/{approval}/{decision}"
        worker.http.post(url, headers=operator).raise_for_status()

    for asking, using in ((0, 1), (1, 0)):
        text = f"asked at {asking}"
        approval = pair[asking].ask_for("echo", text=text)
        assert pair[using].ask_for("echo", text=text) == approval
        decide(workers[asking], approval, "approve")

        assert pair[using].says("echo", text=text) == text

        again = pair[asking].ask_for("echo", text=text)
        assert again != approval
        decide(workers[asking], again, "deny")
        assert "denied" in pair[using].says("echo", text=text)

    assert [call["params"]["arguments"]["text"] for call in team.received()] == ["asked at 0", "asked at 1"]


def test_labels_left_at_one_worker_hold_the_next_call_at_the_other(workers, team, era):
    set_up_office(team)
    ann = add_person(team)
    team.key = new_key(team, "--user", ann)
    client = RoundRobinClient(workers, team, era)
    assert [mail(client) for _ in workers] == ["sent", "sent"]

    read_both(client)

    (page,) = {link_in(mail(client)).partition("/me/")[2] for _ in workers}
    assert mail(client, COLLEAGUE) == "sent"
    with Browser(workers[1].url) as browser:
        browser.log_in(ann)
        browser.press(f"/me/{page}", "confirm")
    assert [mail(client) == "sent" for _ in workers] == [True, False]
    assert len(team.received("mail")) == 4


def test_a_result_stored_by_one_worker_is_read_at_the_other(workers, team):
    team.add_sample()
    team.set("--max-result-tokens", 200)
    first, second = agents(team, workers)

    note = first.use("echo", text="word " * 1000 + "needle")["content"][1]["text"]

    assert "needle" in str(second.read(note.split('"')[1], search="needle"))


def test_the_cap_in_flight_is_shared_and_a_killed_worker_gives_its_places_back(workers, team):
    team.add_sample()
    team.set("--max-in-flight", 1)
    doomed = team.installation.serve()
    slow, other = agents(team, [doomed, workers[0]])

    with ThreadPoolExecutor() as pool:
        pool.submit(slow.use, "sleep", seconds=60)
        try:
            eventually(team.received)
            assert "in flight" in other.says("echo", text="ran")
        finally:
            doomed.kill()

    eventually(lambda: other.says("echo", text="ran") == "ran")


@pytest.fixture
def stateless_server():
    """Every worker can call it without Redis."""
    with http_server("--era", "stateless") as server:
        yield server


@pytest.mark.parametrize("away", ["stopped", "frozen"])
def test_while_redis_is_away_each_worker_counts_alone(workers, team, redis, away, stateless_server):
    team.cli("add", "sample", stateless_server.url, "--protocol", "stateless")
    team.set("--rate-limit", "3/hour", "--max-in-flight", 100)
    pair = agents(team, workers)
    starts = [len(worker.log) for worker in workers]
    assert pair[0].says("echo", text="ran") == "ran"

    with getattr(redis, away)():
        ran = [[agent.says("echo", text="ran") for _ in range(4)].count("ran") for agent in pair]

    assert ran == [2, 3]
    for worker, start in zip(workers, starts, strict=True):
        eventually(lambda worker=worker, start=start: "the limits hold across workers again" in worker.log[start:])
    team.set("--rate-limit", "5/day")
    again = [Agent(team, key=key, gateway=worker) for key in [team.add_key("later")] for worker in workers]
    assert race(again).count("ran") == 5
