"""toolcrib and its peers, in front of the same upstream."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks.report import figures_table
from benchmarks.speed.client import VERSIONS as ERAS
from benchmarks.speed.load import Entrant, interleaved
from benchmarks.speed.ours import Toolcrib
from benchmarks.speed.peers import bare_relay, peer
from benchmarks.speed.processes import ECHO, free_port, listening

# It has only the handshake era, and serves HTTP only in front of a command.
_YARDSTICK = "mcp-proxy, handshake, stdio upstream"


def over_stdio(folder: Path, rounds: int, seconds: float) -> None:
    with ExitStack() as running:
        entrants = _common_entrants(running, folder, ECHO)
        figures_table("Stdio upstream", interleaved(entrants, rounds, seconds), _YARDSTICK)


def over_http(folder: Path, rounds: int, seconds: float) -> None:
    with ExitStack() as running:
        port = free_port()
        running.enter_context(listening([*ECHO, port], port, folder, os.environ))
        entrants = _common_entrants(running, folder, [f"http://127.0.0.1:{port}/mcp"])
        figures_table("HTTP upstream", interleaved(entrants, rounds, seconds), _YARDSTICK)


def beside_bare_relay(folder: Path, rounds: int, seconds: float) -> None:
    """toolcrib on uvicorn, and the least that an audited gateway must do."""
    with ExitStack() as running:
        port = free_port()
        running.enter_context(listening([*ECHO, port], port, folder, os.environ))
        for kind, upstream in (("Stdio", ECHO), ("HTTP", [f"http://127.0.0.1:{port}/mcp"])):
            toolcrib = Toolcrib(folder)
            target = toolcrib.add_tenant("team", upstream)
            with bare_relay(upstream, folder) as bare, toolcrib.serving("uvicorn") as server:
                entrants = {"The bare relay": Entrant(*bare, "handshake")}
                entrants |= {f"toolcrib on uvicorn, {era}": Entrant(server, target, era) for era in ERAS}
                figures_table(f"{kind} upstream", interleaved(entrants, rounds, seconds))


def key_and_app(folder: Path, rounds: int, seconds: float) -> None:
    """One gateway and one tenant, called with a key and with an app's access token in turn."""
    toolcrib = Toolcrib(folder)
    targets = {"Key": toolcrib.add_tenant("team", ECHO), "App's token": toolcrib.add_app("team")}
    with toolcrib.serving("daphne") as server:
        entrants = {f"{name}, {era}": Entrant(server, target, era) for era in ERAS for name, target in targets.items()}
        figures_table("Caller", interleaved(entrants, rounds, seconds))


def _common_entrants(running: ExitStack, folder: Path, upstream: list[str]) -> dict[str, Entrant]:
    gateways = {}
    for server in ("daphne", "uvicorn"):
        toolcrib = Toolcrib(folder)
        target = toolcrib.add_tenant("team", upstream)
        gateways[f"toolcrib on {server}"] = running.enter_context(toolcrib.serving(server)), target
    gateways["FastMCP"] = running.enter_context(peer("fastmcp", upstream, folder))
    entrants = {f"{name}, {era}": Entrant(*gateway, era) for name, gateway in gateways.items() for era in ERAS}
    compressor, target = running.enter_context(peer("mcp-compressor", upstream, folder))
    return entrants | {
        _YARDSTICK: Entrant(*running.enter_context(peer("mcp-proxy", ECHO, folder)), "handshake"),
        "mcp-compressor, handshake": Entrant(compressor, target, "handshake"),
        "mcp-compressor, handshake, TCP_QUICKACK": Entrant(compressor, replace(target, quick_ack=True), "handshake"),
    }
