"""What a sandbox and a script add."""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import uvloop

from benchmarks.report import figures_table, table
from benchmarks.speed.client import Client, Target
from benchmarks.speed.load import Entrant, interleaved
from benchmarks.speed.ours import Toolcrib
from benchmarks.speed.processes import ECHO
from routerapp.upstream.probe import probe
from routerapp.upstream.spec import Host, ServerSpec

_STARTS_A_ROUND = 6
_SCRIPTS_A_ROUND = 60


def of_sandbox(folder: Path, rounds: int, seconds: float) -> None:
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


def of_script(folder: Path, rounds: int, seconds: float) -> None:
    toolcrib = Toolcrib(folder)
    target = toolcrib.add_tenant("team", ECHO)
    toolcrib.cli("tenant", "set", "team", "--code-mode")
    with toolcrib.serving("daphne"):
        table(
            ["One client, on daphne", "p50 ms", "p99 ms"], uvloop.run(_time_scripts(target, rounds * _SCRIPTS_A_ROUND))
        )


async def _time_scripts(target: Target, times: int) -> list[list[str]]:
    client = await Client.connect(target, "stateless")
    asked = {
        "A call": target.wrap("echo", {"text": "2"}),
        "A trivial script": {"name": "run_code", "arguments": {"code": "1 + 1"}},
        "A script of one call": {
            "name": "run_code",
            "arguments": {"code": "await invoke('echo', 'echo', {'text': '2'})"},
        },
    }
    lines = []
    for name, params in asked.items():
        taken = []
        for _ in range(times):
            began = time.perf_counter()
            if (result := await client.request("tools/call", params))["content"][0]["text"] != "2":
                raise ValueError(f"A wrong reply: {result}")
            taken.append((time.perf_counter() - began) * 1000)
        percentiles = statistics.quantiles(taken[1:], n=100)
        lines.append([name, f"{percentiles[49]:.1f}", f"{percentiles[98]:.1f}"])
    return lines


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
