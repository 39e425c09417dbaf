"""How much of the source someone must read to follow one call."""

import json
import signal
import sys
from collections import Counter
from pathlib import Path

from tests.harness.client import ERAS
from tests.harness.installation import ROOT
from tests.harness.waiting import eventually
from tests.servers.launch import text_of

MOST_FILES = 25
# Periodic jobs run a few times a second, so only a function that every call runs is counted this often.
CALLS = 100
SOURCE = [ROOT / package for package in ("config", "routerapp", "tenants")]


def counts_of(gateway):
    report = gateway.installation.folder / "counts.json"
    report.unlink(missing_ok=True)
    gateway.process.send_signal(signal.SIGUSR1)
    eventually(report.exists)
    return Counter({tuple(function): count for function, count in json.loads(report.read_text())})


def files_crossed(gateway, client):
    assert text_of(client.invoke("echo", {"text": "warm"})) == "warm"
    before = counts_of(gateway)
    for _ in range(CALLS):
        client.invoke("echo", {"text": "hi"})
    files = {Path(file) for (file, _), count in (counts_of(gateway) - before).items() if count >= CALLS}
    return {str(file.relative_to(ROOT)) for file in files if any(map(file.is_relative_to, SOURCE))}


def test_a_warm_call_crosses_few_files(installation):
    gateway = installation.serve(command=[sys.executable, "-m", "tests.gateway.profiled"])
    tenant = gateway.new_tenant()
    tenant.add_sample()
    gateway.process.send_signal(signal.SIGUSR2)

    files = sorted(set().union(*(files_crossed(gateway, tenant.client(era)) for era in ERAS)))

    print(*files, sep="\n")
    assert {"routerapp/cli/hosting/on_daphne.py", "routerapp/store/audit.py"} <= set(files)
    assert len(files) <= MOST_FILES, "\n".join(files)
