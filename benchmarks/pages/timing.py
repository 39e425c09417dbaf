import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

import click
import httpx

from benchmarks.report import table
from tests.harness.installation import Gateway, Installation

_MOST_TIMES_SLOWER = 3


@dataclass(frozen=True)
class Site:
    gateway: Gateway
    cookies: dict[str, dict[str, str]]
    pages: dict[str, str]

    def get(self, role: str, page: str) -> httpx.Response:
        self.gateway.http.cookies = httpx.Cookies(self.cookies[role])
        response = self.gateway.http.get(self.pages[page])
        if response.is_server_error:
            raise click.ClickException(f"{response.url} failed:\n{self.gateway.log}")
        return response

    def milliseconds(self, role: str, page: str) -> float:
        start = time.perf_counter()
        self.get(role, page).raise_for_status()
        return (time.perf_counter() - start) * 1000


@click.command()
@click.option("--tenants", type=click.IntRange(10), default=1_000, show_default=True)
@click.option("--rows", type=click.IntRange(1_000), default=1_000_000, show_default=True, help="In the audit log.")
@click.option("--rounds", type=click.IntRange(1), default=11, show_default=True)
def main(tenants: int, rows: int, rounds: int) -> None:
    """Time every admin page at this size, and at 10 tenants and 1,000 rows. Fail if one takes over 3 times as long."""
    with _site(10, 1_000) as small, _site(tenants, rows) as large:
        ratios = [ratio for role in small.cookies for ratio in _compare(small, large, role, rounds)]
    print(f"{len(ratios)} pages. Median ratio {median(ratios):.2f}, highest {max(ratios):.2f}.")
    sys.exit(max(ratios) > _MOST_TIMES_SLOWER)


@contextmanager
def _site(tenants: int, rows: int) -> Iterator[Site]:
    click.echo(f"Adding {tenants:,} tenants and {rows:,} audit rows.", err=True)
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as installation:
        filled, _ = installation.start([sys.executable, "-m", "benchmarks.pages", tenants, rows]).communicate()
        yield Site(installation.serve(), **json.loads(filled))


def _compare(small: Site, large: Site, role: str, rounds: int) -> list[float]:
    # Leaves out actions, redirects and what the role may not open.
    pages = [page for page in small.pages if small.get(role, page).is_success]
    if "index" not in pages:
        raise click.ClickException(f"{role} is not logged in.")
    times = {page: _medians(small, large, role, page, rounds) for page in pages}
    ratios = {page: slow / quick for page, (quick, slow) in times.items()}
    worst_first = sorted(pages, key=ratios.__getitem__, reverse=True)
    rows = ([page, *(f"{ms:.0f}" for ms in times[page]), f"{ratios[page]:.2f}"] for page in worst_first)
    table([role, "Small, ms", "Large, ms", "Ratio"], rows)
    return list(ratios.values())


def _medians(small: Site, large: Site, role: str, page: str, rounds: int) -> list[float]:
    """The sites take turns, so that a busy machine slows both."""
    pairs = [[site.milliseconds(role, page) for site in (small, large)] for _ in range(rounds)]
    return [median(times) for times in zip(*pairs, strict=True)]
