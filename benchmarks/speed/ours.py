"""toolcrib as shipped, in a new home folder: SQLite, key check, validation and durable audit."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.speed.client import Json, Target
from benchmarks.speed.processes import Server, free_port, listening

ROOT = Path(__file__).parents[2]
# With -P, the current folder cannot stand in for the source.
_TOOLCRIB = [sys.executable, "-P", "-m", "routerapp"]
# An installed package has its bytecode.
_NOT_INHERITED = ("TOOLCRIB_", "PYTHONDONTWRITEBYTECODE")


class Toolcrib:
    def __init__(self, folder: Path, source: Path = ROOT) -> None:
        self.home = Path(tempfile.mkdtemp(dir=folder))
        self.database = self.home / "toolcrib.sqlite3"
        self.port = free_port()
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self._env |= {"TOOLCRIB_HOME": str(self.home), "PYTHONPATH": str(source)}

    def add_tenant(self, slug: str, upstream: list[str], *options: str) -> Target:
        self.cli("tenant", "add", slug)
        self.cli("-t", slug, "add", "echo", "--no-sandbox", *options, "--", *upstream)
        return self._target(slug, self.cli("-t", slug, "key", "add", "relay").strip())

    def cli(self, *arguments: str) -> str:
        return self.run(*arguments).stdout

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self._run(*_TOOLCRIB, *arguments)

    def run_module(self, name: str, *arguments: str) -> str:
        return self._run(sys.executable, "-m", name, *arguments).stdout

    def add_app(self, slug: str) -> Target:
        return self._target(slug, self._run(sys.executable, "-m", "benchmarks.speed.consent", slug).stdout.strip())

    def add_crowd(self, tenants: int, tools_each: int) -> list[Target]:
        printed = self._run(sys.executable, "-m", "benchmarks.speed.crowd", str(tenants), str(tools_each)).stdout
        return [self._target(*line.split()) for line in printed.splitlines()]

    def add_month(self, slug: str, rows: int) -> None:
        self._run(sys.executable, "-m", "benchmarks.speed.month", slug, str(rows))

    @contextmanager
    def serving(self, server: str) -> Iterator[Server]:
        command = [*_TOOLCRIB, "serve", "--server", server, "--port", self.port]
        with listening(command, self.port, self.home, self._env) as running:
            yield running

    def audited_calls(self) -> int:
        with closing(sqlite3.connect(self.database)) as database:
            return int(database.execute("SELECT count(*) FROM tenants_auditrow WHERE status = 'ok'").fetchone()[0])

    def _target(self, slug: str, key: str) -> Target:
        return Target(self.port, f"/t/{slug}/mcp", _routed, key)

    def _run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, env=self._env, capture_output=True, text=True, check=True)


def _routed(tool: str, arguments: Json) -> Json:
    return {"name": "invoke_tool", "arguments": {"server": "echo", "tool": tool, "arguments": arguments}}
