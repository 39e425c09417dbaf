"""One tenant with many people, beside a small one: what its changes cost a worker, and how long its pages take."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import click
import httpx
import psutil

from benchmarks.report import table
from tests.e2e.personal.upstream import Provider, Upstream
from tests.harness.client import McpClient
from tests.harness.installation import Gateway, Installation
from tests.harness.waiting import eventually

_TENANT = "/api/v1/tenants/crowd"
_KEYS = 10
# Long enough for a worker to have polled, and loaded a change.
_POLL_SECONDS, _SETTLE_SECONDS = 0.6, 2
_SLOWEST_PAGES = 5


class Figure(NamedTuple):
    name: str
    seconds: float
    target: float


@click.command()
@click.option("--people", type=click.IntRange(2), default=10_000, show_default=True)
def main(people: int) -> None:
    """Exits with an error if a figure is past its target."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider() as provider,
        Upstream(provider) as upstream,
        Installation(folder, WATCH_SECONDS="") as installation,
    ):
        filled, errors = installation.start(
            [sys.executable, "-m", "benchmarks.crowd", people, upstream.url]
        ).communicate()
        if not filled:
            raise click.ClickException(f"The tenant could not be filled. {errors or ''}")
        crowd = Crowd(installation.serve(), **json.loads(filled))
        figures = [crowd.first_call(), *crowd.pages(), crowd.adding_keys(), crowd.revoking(), *crowd.editing()]
    rows = ([name, f"{seconds * 1000:,.0f}", f"{target * 1000:,.0f}"] for name, seconds, target in figures)
    table([f"With {people:,} people", "ms", "Target"], rows)
    sys.exit(None if all(each.seconds < each.target for each in figures) else "A figure is past its target.")


class Crowd:
    def __init__(self, gateway: Gateway, cookies: dict[str, dict[str, str]], pages: dict[str, str], token: str) -> None:
        self._gateway, self._cookies, self._pages = gateway, cookies, pages
        self._api = {"Authorization": f"Bearer {token}"}
        neighbour = gateway.new_tenant()
        neighbour.add_sample()
        self._neighbour = neighbour.client()
        self._call_as_neighbour()

    def first_call(self) -> Figure:
        slowest = self._slowest_beside(self._client("person-0").tools)
        return Figure("A neighbour's slowest call while a worker first loads them", slowest, 2)

    def pages(self) -> list[Figure]:
        figures = []
        for role, cookies in self._cookies.items():
            self._gateway.http.cookies = httpx.Cookies(cookies)
            for name, url in self._pages.items():
                if not url.startswith("/api/") or role == "operator":
                    figures.append(Figure(f"{name}, as {role}", self._page_seconds(url), 1))
        self._gateway.http.cookies.clear()
        return sorted(figures, key=lambda each: -each.seconds)[:_SLOWEST_PAGES]

    def adding_keys(self) -> Figure:
        """From a command, so that the worker only learns of each. What it spends while nothing changes is included."""
        worker, spent = psutil.Process(self._gateway.process.pid), 0.0
        for number in range(_KEYS):
            before = sum(worker.cpu_times()[:2])
            secret = self._gateway.installation.cli("key", "add", f"key-{number}", "--tenant", "crowd")
            time.sleep(_POLL_SECONDS)
            spent += sum(worker.cpu_times()[:2]) - before
        self._client(secret).tools()
        return Figure("A worker's CPU for a new key", spent / _KEYS, 0.02)

    def revoking(self) -> Figure:
        def is_refused() -> bool:
            headers = {"Authorization": "Bearer person-1"}
            return bool(self._gateway.http.post("/t/crowd/mcp", headers=headers).status_code == 401)

        if is_refused():
            raise click.ClickException("The key does not work.")
        began = time.perf_counter()
        self._send("DELETE", "/members/person-1")
        eventually(is_refused)
        return Figure("Until a leaver is refused", time.perf_counter() - began, 2)

    def editing(self) -> Iterator[Figure]:
        edits = {
            "their server's timeout is edited": {"call_timeout": 45},
            "an edit disconnects them all": {"headers": {"X-Token": "${personal:TOKEN}"}},
        }
        for name, edit in edits.items():
            slowest = self._slowest_beside(partial(self._send, "PATCH", "/servers/crm", json=edit))
            yield Figure(f"A neighbour's slowest call while {name}", slowest, 0.25)

    def _page_seconds(self, url: str) -> float:
        """A slow one is tried again, since the first try compiles its templates."""
        seconds = _seconds(self._get, url)
        return seconds if seconds < 0.25 else min(seconds, _seconds(self._get, url))

    def _slowest_beside(self, work: Callable[[], object]) -> float:
        slowest = 0.0
        with ThreadPoolExecutor(1) as pool:
            working, settled = pool.submit(work), pool.submit(time.sleep, _SETTLE_SECONDS)
            while not settled.done():
                slowest = max(slowest, _seconds(self._call_as_neighbour))
                time.sleep(0.01)
        working.result()
        return slowest

    def _call_as_neighbour(self) -> None:
        if (result := self._neighbour.invoke("echo", {"text": "hi"})).get("isError"):
            raise click.ClickException(f"The neighbour's call failed: {result}")

    def _client(self, secret: str) -> McpClient:
        return McpClient(self._gateway.http, f"{self._gateway.url}/t/crowd/mcp", secret)

    def _get(self, url: str) -> None:
        response = self._gateway.http.get(url, headers=self._api if url.startswith("/api/") else {})
        if response.is_server_error or (url.startswith("/api/") and response.is_error):
            raise click.ClickException(f"{url} failed with {response.status_code}:\n{self._gateway.log}")

    def _send(self, method: str, path: str, **body: Any) -> None:
        self._gateway.http.request(method, _TENANT + path, headers=self._api, **body).raise_for_status()


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began
