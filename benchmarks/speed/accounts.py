"""Many people on one personal server: whether calls keep their identity, and what the people cost in memory."""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.speed.echo import TOOLS
from benchmarks.speed.processes import Server
from tests.e2e.personal.team import Team, open_desk, whoami
from tests.e2e.personal.upstream import Provider, Upstream
from tests.harness.installation import Installation

_CALLERS, _CALLS_EACH, _TOKEN_SECONDS = 16, 313, 10
_CROWD, _TOOLS = 1000, 50
_MOST_MEGABYTES = 60


def main() -> None:
    runs = {"calls": _calls, "memory": _memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    runs[parser.parse_args().run]()


@contextmanager
def _team(people: int) -> Iterator[Team]:
    tools = [TOOLS[0] | {"name": f"tool_{number}", "description": "Does a thing. " * 30} for number in range(_TOOLS)]
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider() as provider,
        Upstream(provider, tools) as upstream,
        Installation(folder, WATCH_SECONDS="") as installation,
    ):
        team = Team(installation.serve().new_tenant(), open_desk(installation), upstream, "oauth")
        team.add_server()
        team.join(*(f"person-{number}" for number in range(people)))
        yield team


def _calls() -> None:
    if not (os.environ.get("TEST_POSTGRES_URL") and os.environ.get("TEST_REDIS_URL")):
        raise SystemExit("Set TEST_POSTGRES_URL and TEST_REDIS_URL, which the two workers share.")
    with _team(_CALLERS) as team:
        workers = [team.tenant.gateway, team.tenant.installation.serve("--server", "uvicorn")]
        team.provider.expires_in = _TOKEN_SECONDS
        team.connect(*team.keys)
        began = time.monotonic()
        answers = team.interleave(workers, _CALLS_EACH)
        wrong, refreshes = [pair for pair in answers if pair[0] != pair[1]], team.provider.refreshes
        repeated = refreshes.total() - len(refreshes)
        print(f"{len(answers):,} calls in {time.monotonic() - began:.0f} s; not answered as the caller: {len(wrong)}")
        print(f"{len(refreshes)} refreshes; repeated: {repeated}")
        print(f"Clients registered: {len(team.provider.sent_to('register'))}")
        if wrong or repeated or not refreshes:
            raise SystemExit(f"Failed. {wrong[:3]}")


def _memory() -> None:
    with _team(_CROWD + 1) as team:
        worker = Server(team.tenant.gateway.process.pid)
        *crowd, newcomer = team.keys

        def connect_and_call(*names: str) -> None:
            for name in names:
                team.connect(name)
                if (answer := whoami(team.client(name))) != name:
                    raise SystemExit(f"{name} was answered: {answer}")

        connect_and_call(crowd[0])
        alone = worker.megabytes()
        connect_and_call(*crowd[1:])
        more = worker.megabytes() - alone
        print(f"One person: {alone:.0f} MB. {_CROWD:,} people: {more:.1f} MB more")

        revision, highest = team.do("revisions")
        team.upstream.senders.clear()
        connect_and_call(newcomer)
        reloaded, loaded = team.do("revisions")[0] != revision, team.do("changed_since", highest)
        others = set(team.upstream.senders) - {newcomer, None}
        print(
            f"One more sign-in: tenant reloaded: {reloaded}; accounts loaded: {loaded}; others' requests: {len(others)}"
        )
        if more >= _MOST_MEGABYTES or reloaded or loaded != 1 or others:
            raise SystemExit("Failed.")
