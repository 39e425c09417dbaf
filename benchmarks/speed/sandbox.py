"""The same stdio server with and without a sandbox."""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import uvloop

from benchmarks.speed.load import Entrant, interleaved
from benchmarks.speed.ours import Toolcrib
from benchmarks.speed.processes import ECHO
from benchmarks.speed.report import figures_table, table
from routerapp.upstream.probe import probe
from routerapp.upstream.spec import Host, ServerSpec

_STARTS_A_ROUND = 6


def starts_and_calls(folder: Path, rounds: int, seconds: float) -> None:
    medians = uvloop.run(_time_starts(folder, rounds * _STARTS_A_ROUND))
    table(["Start, list and stop", "ms"], [[name, f"{median:.0f}"] for name, median in medians.items()])

    toolcrib = Toolcrib(folder)
    targets = {
        "Unconfined": toolcrib.add_tenant("plain", ECHO),
        "Sandboxed": toolcrib.add_tenant("boxed", ECHO, "--sandbox", "--read-path", ECHO[1]),
    }
    with toolcrib.serving("daphne") as server:
        entrants = {name: Entrant(server, target, "stateless") for name, target in targets.items()}
        figures_table("Calls", interleaved(entrants, rounds, seconds))


async def _time_starts(folder: Path, times: int) -> dict[str, float]:
    plain = ServerSpec(1, "team", "echo", "1", "stdio", ECHO[0], (ECHO[1],), host_access=True)
    specs = {
        "Unconfined": plain,
        "Sandboxed": replace(plain, sandbox=True, read_paths=(ECHO[1],), homes=folder / "sandboxes"),
    }
    taken: dict[str, list[float]] = {name: [] for name in specs}
    for _ in range(times):
        for name, spec in specs.items():
            began = time.perf_counter()
            await probe(spec, Host())
            taken[name].append((time.perf_counter() - began) * 1000)
    return {name: statistics.median(each) for name, each in taken.items()}
