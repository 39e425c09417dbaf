import os
import platform
import tempfile
from pathlib import Path

import click

from benchmarks.speed import comparison, growth, overheads, peers, rules

_PARTS = {
    "stdio": comparison.over_stdio,
    "http": comparison.over_http,
    "bare": comparison.beside_bare_relay,
    "apps": comparison.key_and_app,
    "sandbox": overheads.of_sandbox,
    "script": overheads.of_script,
    "rules": rules.of_rules,
    "redaction": rules.of_redaction,
    "replay": rules.of_replay,
    "tenants": growth.many_tenants,
    "memory": growth.many_calls,
    "large": growth.large_results,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
@click.option("--rounds", type=click.IntRange(1, 100), default=5, show_default=True)
@click.option("--seconds", type=click.FloatRange(0.5, 60), default=3.0, show_default=True, help="Of each round.")
def main(parts: tuple[str, ...], rounds: int, seconds: float) -> None:
    """Measure the call path. Without PARTS, run them all."""
    versions = ", ".join(f"{name} {version}" for name, version in peers.VERSIONS.items())
    print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, {versions}\n")
    # Not the system's temporary folder, which may be in memory: the audit log must reach a disk.
    scratch = Path(__file__).parents[2] / ".cache"
    scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        for part in parts or _PARTS:
            _PARTS[part](Path(folder), rounds, seconds)
