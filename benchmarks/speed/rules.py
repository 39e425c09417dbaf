"""What rules add to a call, and how long a replay of the audit log takes."""

import asyncio
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess, run

import uvloop

from benchmarks.report import figures_table, table
from benchmarks.speed.client import Client, Json, Target
from benchmarks.speed.load import Entrant, interleaved
from benchmarks.speed.ours import ROOT, Toolcrib
from benchmarks.speed.processes import ECHO

_BEFORE_REDACTION = "385e2ab"
_ROWS = 1_000_000
_PAUSE_SECONDS = 0.01
# Each reads an argument that differs from call to call, so that no verdict is remembered.
_CONDITIONAL = {
    "no-passwords": {"effect": "deny", "when": 'args.text.contains("password")'},
    "long": {"effect": "approve", "servers": ["echo"], "when": "size(args.text) > 1000"},
    "off-topic": {"effect": "confirm", "tools": ["echo"], "unless": 'args.text.startsWith("This")'},
}
_REPLAYED = {
    "A rule with no condition": ["--tools", "echo"],
    "A condition on the arguments": ["--when", 'args.text.endsWith("7.")'],
}


def of_rules(folder: Path, rounds: int, seconds: float) -> None:
    toolcrib = Toolcrib(folder)
    targets = {"No rules": toolcrib.add_tenant("plain", ECHO), "100 rules": toolcrib.add_tenant("ruled", ECHO)}
    file = folder / "rules.json"
    rules = _CONDITIONAL | {f"other-{number}": _for_other_calls(number) for number in range(97)}
    file.write_text(json.dumps({"mcpServers": {}, "toolcrib": {"rules": rules}}))
    toolcrib.cli("-t", "ruled", "import", str(file))
    with toolcrib.serving("daphne") as server:
        uvloop.run(_check_refusal(targets["100 rules"]))
        entrants = {name: Entrant(server, target, "stateless") for name, target in targets.items()}
        figures_table("Calls", interleaved(entrants, rounds, seconds))


def of_redaction(folder: Path, rounds: int, seconds: float) -> None:
    """Beside the last release that could not redact."""
    source = folder / "before"
    source.mkdir()
    archive = run(["git", "archive", _BEFORE_REDACTION], cwd=ROOT, check=True, capture_output=True).stdout
    run(["tar", "-x", "-C", source], input=archive, check=True)
    before, now = Toolcrib(folder, source), Toolcrib(folder)
    old, plain, ruled = before.add_tenant("plain", ECHO), now.add_tenant("plain", ECHO), now.add_tenant("ruled", ECHO)
    now.cli("-t", "ruled", "rule", "add", "private", "--effect", "redact", "--kinds", "secret,card,iban,ssn")
    with before.serving("daphne") as old_server, now.serving("daphne") as server:
        entrants = {
            "0.2.0": Entrant(old_server, old, "stateless"),
            "No redact rule": Entrant(server, plain, "stateless"),
            "A redact rule": Entrant(server, ruled, "stateless"),
        }
        figures_table("Calls", interleaved(entrants, rounds, seconds))


def of_replay(folder: Path, rounds: int, seconds: float) -> None:
    toolcrib = Toolcrib(folder)
    target = toolcrib.add_tenant("team", ECHO)
    toolcrib.cli("-t", "team", "tools", "echo")
    toolcrib.add_month("team", _ROWS)
    with toolcrib.serving("daphne"):
        _, idle = uvloop.run(_beside_calls(target, lambda: time.sleep(seconds)))
        lines = [["No replay", "", "", "", *idle]]
        lines += [[name, *_replay(toolcrib, target, options)] for name, options in _REPLAYED.items()]
    table(["Replay", "Rows", "Seconds", "Progress lines", "A caller's p50 ms", "p99 ms", "Slowest ms"], lines)


def _for_other_calls(number: int) -> Json:
    whom_or_what: list[Json] = [
        {"groups": [f"group-{number}"], "writes": True},
        {"servers": [f"server-{number}"], "unlessGroups": ["sre"]},
        {"tools": [f"echo/tool_{number}_*"], "when": f"args.amount > {number}"},
    ]
    return {"effect": ("deny", "approve", "confirm")[number // 3 % 3], **whom_or_what[number % 3]}


async def _check_refusal(target: Target) -> None:
    client = await Client.connect(target, "stateless")
    result = await client.request("tools/call", target.wrap("echo", {"text": "This is a password."}))
    if "no-passwords" not in result["content"][0]["text"]:
        raise ValueError(f"The rules are not in force: {result}")


def _replay(toolcrib: Toolcrib, target: Target, options: list[str]) -> list[str]:
    def dry_run() -> CompletedProcess[str]:
        return toolcrib.run("-t", "team", "rule", "add", "new", "--effect", "deny", *options, "--dry-run", "--json")

    began = time.perf_counter()
    done, latencies = uvloop.run(_beside_calls(target, dry_run))
    taken = time.perf_counter() - began
    assert done
    return [f"{json.loads(done.stdout)['checked']:,}", f"{taken:.1f}", str(done.stderr.count("Checked")), *latencies]


async def _beside_calls(
    target: Target, work: Callable[[], CompletedProcess[str] | None]
) -> tuple[CompletedProcess[str] | None, list[str]]:
    """What `work` returns, and the median, the 99th percentile and the slowest of one client's calls meanwhile."""
    client = await Client.connect(target, "stateless")
    await client.call("echo", {"text": "first"}, "first")
    working, taken = asyncio.create_task(asyncio.to_thread(work)), []
    while not working.done():
        began = time.perf_counter()
        await client.call("echo", {"text": "meanwhile"}, "meanwhile")
        taken.append((time.perf_counter() - began) * 1000)
        await asyncio.sleep(_PAUSE_SECONDS)
    percentiles = statistics.quantiles(taken, n=100, method="inclusive")
    return working.result(), [f"{each:.1f}" for each in (percentiles[49], percentiles[98], max(taken))]
