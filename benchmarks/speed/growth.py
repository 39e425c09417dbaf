"""toolcrib alone, as tenants, calls and results grow."""

import asyncio
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import uvloop

from benchmarks.report import figures_table, table
from benchmarks.speed.client import VERSIONS as ERAS
from benchmarks.speed.client import Client, Target
from benchmarks.speed.echo import rows
from benchmarks.speed.load import Entrant, interleaved, one_round
from benchmarks.speed.ours import Toolcrib
from benchmarks.speed.processes import ECHO

_TENANTS, _TOOLS_EACH = 1000, 10
_STEPS, _CALLS_A_STEP = 5, 20_000
_MEGABYTE = 1_000_000


def many_tenants(folder: Path, rounds: int, seconds: float) -> None:
    alone, crowded = Toolcrib(folder), Toolcrib(folder)
    crowd = crowded.add_crowd(_TENANTS, _TOOLS_EACH)
    with ExitStack() as running:
        entrants = {}
        for name, toolcrib in (("one tenant", alone), (f"beside {_TENANTS:,}", crowded)):
            target = toolcrib.add_tenant("team", ECHO)
            server = running.enter_context(toolcrib.serving("daphne"))
            entrants |= {f"{name}, {era}": Entrant(server, target, era) for era in ERAS}
        uvloop.run(_list_tools(crowd))
        idle_children = len(server.upstreams())
        figures_table("daphne, stdio upstream", interleaved(entrants, rounds, seconds))
    print(f"{len(crowd):,} other tenants listed {_TOOLS_EACH} tools each, and started {idle_children} processes.\n")


def many_calls(folder: Path, rounds: int, seconds: float) -> None:
    lines = []
    for name in ("daphne", "uvicorn"):
        for era in ERAS:
            toolcrib = Toolcrib(folder)
            target = toolcrib.add_tenant("team", ECHO)
            with toolcrib.serving(name) as server:
                sizes = [one_round(Entrant(server, target, era), calls=_CALLS_A_STEP).megabytes for _ in range(_STEPS)]
            lines.append([f"{name}, {era}", *(f"{size:.1f}" for size in sizes), f"{toolcrib.audited_calls():,}"])
    table(["MB after calls", *(f"{_CALLS_A_STEP * (step + 1):,}" for step in range(_STEPS)), "Audit rows"], lines)


def large_results(folder: Path, rounds: int, seconds: float) -> None:
    lines = []
    for name in ("daphne", "uvicorn"):
        toolcrib = Toolcrib(folder)
        heavy, neighbour = toolcrib.add_tenant("heavy", ECHO), toolcrib.add_tenant("neighbour", ECHO)
        with toolcrib.serving(name):
            for era in ERAS:
                lines.append([f"{name}, {era}", *uvloop.run(_time_results(heavy, neighbour, era, 5 * rounds))])
    header = ["Large results", "1 MB, ms", "10 MB, ms", "Ratio", "Neighbour's calls/s", "Its slowest, ms"]
    table(header, lines)


async def _list_tools(targets: list[Target]) -> None:
    for target in targets:
        (await Client.connect(target, "stateless")).close()


async def _time_results(heavy: Target, neighbour: Target, era: str, times: int) -> list[str]:
    client, other = await Client.connect(heavy, era), await Client.connect(neighbour, era)
    small, large = rows(_MEGABYTE), rows(10 * _MEGABYTE)
    pairs = [[await _timed(client, "rows", text) for text in (small, large)] for _ in range(times)]
    quick, slow = map(statistics.median, zip(*pairs, strict=True))

    async def fetch_large() -> None:
        for _ in range(times):
            await _timed(client, "rows", large)

    await _timed(other, "echo", "Warm")
    fetching, waits = asyncio.create_task(fetch_large()), []
    while not fetching.done():
        waits.append(await _timed(other, "echo", "Still here"))
    await fetching
    rate = 1000 / statistics.mean(waits)
    return [f"{quick:.0f}", f"{slow:.0f}", f"{slow / quick:.1f}", f"{rate:,.0f}", f"{max(waits):.0f}"]


async def _timed(client: Client, tool: str, expected: str) -> float:
    began = time.perf_counter()
    await client.call(tool, {"text": expected} if tool == "echo" else {"size": len(expected)}, expected)
    return (time.perf_counter() - began) * 1000
