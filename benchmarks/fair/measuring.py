"""Runs each case on a new gateway, while a neighbour makes a call every 10 ms from a process of its own."""

import asyncio
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import click
import psutil
import uvloop

from benchmarks.fair.cases import CASES, GROWTH, Case
from benchmarks.fair.tenant import HeavyTenant
from benchmarks.report import table
from benchmarks.speed.client import Client, Target
from benchmarks.speed.ours import Toolcrib
from benchmarks.speed.processes import ECHO

_SERVERS = ("daphne", "uvicorn")
_SLOWEST_MS, _MOST_MEGABYTES, _MOST_GROWTH = 250, 100, 12
_PAUSE_SECONDS = 0.01
_SETTLE_SECONDS = 3
# What most systems start a process with. The gateway has to raise it.
_USUAL_OPEN_FILES = 1024


class Effect(NamedTuple):
    seconds: float
    slowest_ms: float
    # Over what the gateway held before the load.
    peak_megabytes: float
    kept_megabytes: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.1f}", *(f"{figure:.0f}" for figure in self[1:])]


@click.command()
@click.option("--only", default="", help="Run the cases whose names have this text.")
def main(only: str) -> None:
    """Exits with an error if a figure is past its target."""
    scratch = Path(__file__).parents[2] / ".cache"
    scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        verdicts = [_beside_a_neighbour(Path(folder), only), _growth(Path(folder), only)]
    sys.exit(None if all(verdicts) else "A figure is past its target.")


def _beside_a_neighbour(folder: Path, only: str) -> bool:
    effects = {name: [_effect(folder, each, case) for each in _SERVERS] for name, case in CASES.items() if only in name}
    rows = [[name, *map(" / ".join, zip(*map(Effect.cells, both), strict=True))] for name, both in effects.items()]
    table([" / ".join(_SERVERS), "Takes, s", "Neighbour's slowest, ms", "Peak, MB", "Afterwards, MB"], rows)
    measured = [effect for both in effects.values() for effect in both]
    return all(each.slowest_ms < _SLOWEST_MS and each.kept_megabytes < _MOST_MEGABYTES for each in measured)


def _growth(folder: Path, only: str) -> bool:
    costs = {name: [_cpu_seconds(folder, case) for case in pair] for name, pair in GROWTH.items() if only in name}
    rows = [[name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"] for name, (small, large) in costs.items()]
    table(["CPU on daphne", "Small, s", "Large, s", "Ratio"], rows)
    return all(large <= small * _MOST_GROWTH for small, large in costs.values())


def _effect(folder: Path, server: str, case: Case) -> Effect:
    toolcrib = _new_installation(folder)
    neighbour = toolcrib.add_tenant("neighbour", ECHO)
    with _serving(toolcrib, server) as gateway, HeavyTenant(toolcrib) as tenant:
        load = case(tenant)
        ours, theirs = multiprocessing.Pipe()
        caller = multiprocessing.get_context("spawn").Process(target=_call_on, args=[neighbour, gateway.pid, theirs])
        caller.daemon = True
        caller.start()
        idle, began = ours.recv(), time.perf_counter()
        load()
        seconds = time.perf_counter() - began
        tenant.close()
        time.sleep(_SETTLE_SECONDS)
        ours.send("stop")
        slowest, peak = ours.recv()
        return Effect(seconds, slowest * 1000, (peak - idle) / 1e6, (gateway.memory_info().rss - idle) / 1e6)


def _cpu_seconds(folder: Path, case: Case) -> float:
    toolcrib = _new_installation(folder)
    with _serving(toolcrib, "daphne") as gateway, HeavyTenant(toolcrib) as tenant:
        load = case(tenant)
        before = sum(gateway.cpu_times()[:2])
        load()
        return float(sum(gateway.cpu_times()[:2]) - before)


def _new_installation(folder: Path) -> Toolcrib:
    """A copy, since migrating would take longer than most cases."""
    toolcrib = Toolcrib(folder)
    shutil.copytree(_migrated(folder).home, toolcrib.home, dirs_exist_ok=True)
    return toolcrib


@cache
def _migrated(folder: Path) -> Toolcrib:
    toolcrib = Toolcrib(folder)
    toolcrib.cli("list")
    return toolcrib


@contextmanager
def _serving(toolcrib: Toolcrib, server: str) -> Iterator[psutil.Process]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (_USUAL_OPEN_FILES, most))
    with toolcrib.serving(server) as running:
        resource.setrlimit(resource.RLIMIT_NOFILE, (4 * _USUAL_OPEN_FILES, most))
        yield running.process


def _call_on(target: Target, gateway_pid: int, parent: Connection) -> None:
    """Sends the gateway's memory once it is warm, and when told to stop, the slowest call and the most memory."""

    async def run() -> None:
        gateway, client = psutil.Process(gateway_pid), await Client.connect(target, "stateless")
        await client.call("echo", {"text": "warm"}, "warm")
        slowest, peak = 0.0, gateway.memory_info().rss
        parent.send(peak)
        while not parent.poll():
            began = time.perf_counter()
            await client.call("echo", {"text": "still here"}, "still here")
            slowest, peak = max(slowest, time.perf_counter() - began), max(peak, gateway.memory_info().rss)
            await asyncio.sleep(_PAUSE_SECONDS)
        parent.send((slowest, peak))

    uvloop.run(run())
