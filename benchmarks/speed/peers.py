"""The other gateways, each from PyPI in an environment of its own, and our own bare relay."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.speed.client import Json, Target
from benchmarks.speed.processes import Server, free_port, listening

VERSIONS = {"fastmcp": "4.2.10", "mcp-proxy": "0.13.0", "mcp-compressor": "0.38.2"}

_ENVIRONMENTS = Path(__file__).parents[2] / ".cache" / "peers"
_ENV = {**os.environ, "FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_LOG_LEVEL": "WARNING"}


@contextmanager
def peer(name: str, upstream: list[str], folder: Path) -> Iterator[tuple[Server, Target]]:
    programs, port = _installed(name), free_port()
    arguments: dict[str, list[object]] = {
        "fastmcp": [programs / "python", Path(__file__).with_name("fastmcp_proxy.py"), port],
        "mcp-proxy": [programs / name, "--port", port, "--log-level", "WARNING", "--"],
        "mcp-compressor": [programs / name, "-n", "echo", "--transport", "streamable-http", "--port", port, "--"],
    }
    if name == "mcp-compressor" and upstream[0].startswith("http:"):
        upstream = [*upstream, "-H", "Authorization=Bearer none"]  # or it would insist on signing in
    with listening([*arguments[name], *upstream], port, folder, _ENV) as server:
        yield server, Target(port, "/mcp", _compressed if name == "mcp-compressor" else _direct)


@contextmanager
def bare_relay(upstream: list[str], folder: Path) -> Iterator[tuple[Server, Target]]:
    port, key = free_port(), secrets.token_hex()
    command = [sys.executable, Path(__file__).with_name("bare_relay.py"), port, key, *upstream]
    with listening(command, port, folder, _ENV) as server:
        yield server, Target(port, "/mcp", _direct, key)


def _installed(name: str) -> Path:
    environment = _ENVIRONMENTS / f"{name}-{VERSIONS[name]}"
    if not (environment / "bin" / name).exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        # With the same event loop and HTTP parser that toolcrib has.
        packages = [f"{name}=={VERSIONS[name]}", "uvicorn[standard]"]
        subprocess.run([environment / "bin" / "pip", "install", "-qq", *packages], check=True, stdout=sys.stderr)
    return environment / "bin"


def _direct(tool: str, arguments: Json) -> Json:
    return {"name": tool, "arguments": arguments}


def _compressed(tool: str, arguments: Json) -> Json:
    return {"name": "echo_invoke_tool", "arguments": {"tool_name": tool, "tool_input": arguments}}
