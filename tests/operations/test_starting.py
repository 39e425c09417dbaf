"""`--workers N`, and several processes that start at once on an empty database."""

import json

import httpx
import psutil

from tests.harness.client import McpClient
from tests.harness.installation import TOOLCRIB
from tests.harness.processes import ask_each
from tests.harness.waiting import PATIENCE_SECONDS, eventually
from tests.operations.services import suspended
from tests.operations.traffic import operator_token, scrape
from tests.servers.launch import is_running, text_of


def workers_of(supervisor):
    children = psutil.Process(supervisor.process.pid).children()
    answers = ask_each(children, lambda each: not is_running(each.pid) or "spawn_main" in str(each.cmdline()))
    return {each for each, is_worker in answers.items() if is_worker}


def worker_behind(response, supervisor):
    """The one that has the other end of the response's connection, which must still be open."""
    ours = response.extensions["network_stream"].get_extra_info("client_addr")
    connections = ask_each(workers_of(supervisor), psutil.Process.net_connections)
    return next((each for each, ends in connections.items() if any(end.raddr == ours for end in ends)), None)


def test_more_than_one_worker_is_refused_without_redis(sqlite_home):
    done = sqlite_home.run("serve", "--port", 0, "--workers", 2)

    assert done.returncode == 1
    assert "More than one worker needs TOOLCRIB_REDIS_URL" in done.stderr


def test_workers_share_a_port_and_their_metrics_and_dead_ones_are_replaced(team, postgres):
    team.add_sample()
    token, pool = operator_token(team.installation), team.installation.serve("--workers", 2)
    calls = []

    def worker_that_answers(while_suspended=()):
        with httpx.Client(timeout=PATIENCE_SECONDS, trust_env=False) as http:
            # Only the connecting needs them suspended. The call may be forwarded to one of them.
            with suspended(while_suspended):
                http.get(f"{pool.url}/healthz")
            client = McpClient(http, f"{pool.url}/t/{team.slug}/mcp", team.key)
            params = {"name": "invoke_tool", "arguments": {"server": "sample", "tool": "pid"}}
            response = client.post(client.message("tools/call", params))
            if (result := response.json()["result"]).get("isError"):
                return None
            calls.append(int(text_of(result)))
            worker = worker_behind(response, pool)
            return None if worker in while_suspended else worker

    def both_workers():
        first = eventually(worker_that_answers)
        # Left to itself, the kernel may hand every connection to the same one.
        return {first, eventually(lambda: worker_that_answers(while_suspended=[first]))}

    def totals():
        samples = scrape(pool, token)
        return samples["toolcrib_workers",], samples["toolcrib_calls_total", "sample", "ok", team.slug]

    killed = both_workers()
    assert len(set(calls)) == 1  # one process answered through both
    eventually(lambda: totals() == (2, len(calls)))
    assert {totals() for _ in range(10)} == {(2, len(calls))}

    with postgres.stopped():
        for worker in killed:
            worker.kill()
        eventually(lambda: not any(worker.is_running() for worker in killed))
        assert pool.http.get("/healthz").status_code == 200
    replacements = both_workers()
    assert len(replacements | killed) == 4
    eventually(lambda: totals() == (2, len(calls)))

    assert pool.stop() == 0
    assert not any(worker.is_running() for worker in replacements)
    assert "Traceback" not in pool.log


def test_workers_that_start_together_migrate_once(new_cluster, postgres):
    with new_cluster(migrated=False) as cluster:
        starting = [cluster.start([*TOOLCRIB, "serve", "--port", 0]) for _ in range(3)]
        assert all("listening on" in process.stdout.readline() for process in starting)
        for process in starting:
            process.terminate()
        greetings = "".join(process.stdout.read() for process in starting)

        assert [process.wait(PATIENCE_SECONDS) for process in starting] == [0, 0, 0]
        assert greetings.count("Password:") == 1
        url = cluster.env["TOOLCRIB_DATABASE_URL"]
        assert set(postgres.query("SELECT count(*) FROM django_migrations GROUP BY app, name", url)) == {(1,)}
        assert postgres.query("SELECT slug FROM tenants_tenant", url) == [("default",)]


def test_commands_that_start_together_on_sqlite_migrate_once(empty_sqlite_home):
    starting = [empty_sqlite_home.start([*TOOLCRIB, "tenant", "list", "--json"]) for _ in range(3)]

    for process in starting:
        assert [tenant["slug"] for tenant in json.load(process.stdout)] == ["default"]


def test_sqlite_flushes_each_commit_to_the_disk_on_macos_too(sqlite_home):
    ask = "print([connection.cursor().execute(f'PRAGMA {name}').fetchone() for name in ('synchronous', 'fullfsync')])"

    said = sqlite_home.run("manage", "shell", "--no-imports", "-c", f"from django.db import connection; {ask}")

    assert said.stdout == "[(2,), (1,)]\n"


def test_a_dead_worker_is_replaced_and_no_worker_outlives_a_killed_supervisor(team):
    pool = team.installation.serve("--workers", 2)
    dead, kept = eventually(lambda: len(found := workers_of(pool)) == 2 and found)

    dead.kill()
    # A missed ping would take 30 s.
    workers = eventually(lambda: dead not in (found := workers_of(pool)) and len(found) == 2 and found, seconds=20)
    assert kept in workers

    pool.kill()
    eventually(lambda: not any(is_running(worker.pid) for worker in workers))
