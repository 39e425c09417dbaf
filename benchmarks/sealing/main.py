"""Kills one of two workers under load, and then times a long log. Every verification must pass."""

import argparse
import json
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from benchmarks.report import table
from benchmarks.speed.load import Entrant, one_round
from benchmarks.speed.ours import Toolcrib
from benchmarks.speed.processes import ECHO, free_port


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        call_ms, survivors = _with_a_kill(Toolcrib(Path(folder)), options.calls)
        long_log = Toolcrib(Path(folder))
        long_log.cli("tenant", "list")
        figures = json.loads(long_log.run_module("benchmarks.sealing.filling", str(options.rows)))
        began = time.perf_counter()
        verified = json.loads(long_log.cli("audit", "--verify", "--json"))["calls"]
        seconds = time.perf_counter() - began
    sealing_ms = figures.pop("sealing_ms")
    rows = [
        ["Calls verified after a worker was killed", f"{survivors:,}"],
        ["CPU for a call, ms", f"{call_ms:.3f}"],
        ["CPU to stamp, seal and count it, ms", f"{sealing_ms:.3f} ({sealing_ms / call_ms:.1%})"],
        [f"Verifying {verified:,} rows, s", f"{seconds:.1f}"],
        *([f"{name}, s", f"{value:.2f}"] for name, value in figures.items()),
    ]
    table(["The record", ""], rows)


def _with_a_kill(toolcrib: Toolcrib, calls: int) -> tuple[float, int]:
    """The CPU of a call on one worker, and the rows that verify in the end."""
    target = toolcrib.add_tenant("load", ECHO)
    with toolcrib.serving("daphne") as first:
        kept = Entrant(first, target, "stateless")
        one_round(kept, calls=calls // 10)
        call_ms = one_round(kept, calls=calls // 2).cpu_ms
        toolcrib.port = free_port()
        with toolcrib.serving("daphne") as second:
            doomed = Entrant(second, replace(target, port=toolcrib.port), "stateless")
            one_round(doomed, calls=calls // 10)
            load = threading.Thread(target=_until_it_breaks, args=[doomed, calls * 10])
            load.start()
            one_round(kept, calls=calls // 4)
            second.process.kill()
            load.join()
            one_round(kept, calls=calls // 4)
    verdict = json.loads(toolcrib.cli("audit", "--verify", "--json"))
    used = json.loads(toolcrib.cli("usage", "--all-tenants", "--json"))["totals"]["calls"]
    if not used == verdict["calls"] >= calls:
        sys.exit(f"Usage counts {used} calls, and the log has {verdict['calls']}.")
    return call_ms, verdict["calls"]


def _until_it_breaks(entrant: Entrant, most_calls: int) -> None:
    with suppress(OSError, EOFError):
        one_round(entrant, calls=most_calls)
