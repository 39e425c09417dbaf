"""Runs the official suite's server scenarios through a real gateway: `python -m tests.conformance.server`."""

import os
import sys
import tempfile

from tests.conformance.suite import optional_scenarios, passed, required_scenarios, run
from tests.harness.installation import Installation
from tests.servers.launch import http_server

# The client's revision, and the upstream's era. The stateless scenarios expect the names that a stateless upstream
# gives its questions, so they have no run against a handshake-era one.
RUNS = [("2026-07-28", "stateless"), ("2025-11-25", "handshake"), ("2025-11-25", "stateless")]
# It checks nothing yet, whatever the server does.
SKIPPED_BY_THE_SUITE = {"tasks-status-notifications"}


def run_suite(gateway, revision, era, results):
    tenant = gateway.new_tenant("--view", "flat")
    with http_server("--conformance", "--era", era) as fixture:
        tenant.change("add", "fixture", "--prefix", "", fixture.url)
        tenant.client().tools()
        env = os.environ | {"CONFORMANCE_ORIGIN": gateway.url, "CONFORMANCE_KEY": tenant.key}
        return run("server", "--url", tenant.url, "--requirements", revision, results=results, env=env)


def conforms(gateway, revision, era):
    results = gateway.installation.folder / f"{revision}-{era}"
    status = run_suite(gateway, revision, era, results)
    outcomes = [passed(f"server-{scenario}", results) for scenario in required_scenarios("server", revision)]
    print(f"{revision} server scenarios, {era} upstream: {sum(outcomes)} of {len(outcomes)}", flush=True)
    return status == 0 and all(outcomes)


def carries_tasks(gateway):
    tenant, results = gateway.new_tenant("--view", "flat"), gateway.installation.folder / "tasks"
    scenarios = [name for name in optional_scenarios("2026-07-28", "tasks-") if name not in SKIPPED_BY_THE_SUITE]
    with http_server("--jobs", "--era", "stateless") as fixture:
        tenant.change("add", "fixture", "--prefix", "", fixture.url)
        tenant.client().tools()
        env = os.environ | {"CONFORMANCE_ORIGIN": gateway.url, "CONFORMANCE_KEY": tenant.key}
        for scenario in scenarios:
            run("server", "--url", tenant.url, "--scenario", scenario, results=results, env=env)
    outcomes = [passed(f"server-{scenario}", results) for scenario in scenarios]
    print(f"Task scenarios: {sum(outcomes)} of {len(outcomes)}", flush=True)
    return bool(outcomes) and all(outcomes)


def main():
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as installation:
        gateway = installation.serve()
        outcomes = [conforms(gateway, revision, era) for revision, era in RUNS] + [carries_tasks(gateway)]
        if "Traceback" in gateway.log:
            sys.exit(gateway.log)
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
