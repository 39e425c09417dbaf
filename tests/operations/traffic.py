"""Clients for several workers, a bounded load, and readers for what a worker reports."""

import itertools
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.client import McpClient
from tests.harness.waiting import eventually
from tests.servers.launch import text_of

_THREADS = 4
_MAX_CALLS = 20_000
_MAX_SECONDS = 180


class RoundRobinClient(McpClient):
    """Sends each request to the worker after the one that took the last."""

    def __init__(self, workers, tenant, era, **options):
        self._urls = itertools.cycle(f"{worker.url}/t/{tenant.slug}/mcp" for worker in workers)
        super().__init__(workers[0].http, None, tenant.key, era, **options)

    url = property(lambda self: next(self._urls), lambda self, url: None)


def client_of(worker, tenant, key=None):
    return McpClient(worker.http, f"{worker.url}/t/{tenant.slug}/mcp", key or tenant.key)


class Load:
    """Echo calls from a few threads, each with a text of its own, until the block ends."""

    def __init__(self, client):
        self.answered, self.refused, self.broken = [], {}, []
        self._client = client
        self._numbers = iter(range(_MAX_CALLS))
        self._unanswered = set()
        self._done = threading.Event()

    def __enter__(self):
        self._threads = ThreadPoolExecutor(_THREADS)
        self._runs = [self._threads.submit(self._run) for _ in range(_THREADS)]
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self._done.set()
        self._threads.shutdown()
        for run in self._runs:
            run.result()

    def await_more(self, outcomes, count=20):
        wanted = len(outcomes) + count
        eventually(lambda: len(outcomes) >= wanted)

    def await_those_under_way(self):
        under_way = self._unanswered.copy()
        eventually(lambda: not under_way & self._unanswered)

    def _run(self):
        deadline = time.monotonic() + _MAX_SECONDS
        for text in map(str, self._numbers):
            if self._done.wait(0.01) or time.monotonic() > deadline:
                return
            self._unanswered.add(text)
            try:
                result = self._client.invoke("echo", {"text": text})
            except httpx.TransportError:
                self.broken.append(text)
                continue
            finally:
                self._unanswered.remove(text)
            if result.get("isError"):
                self.refused[text] = text_of(result)
            else:
                assert text_of(result) == text
                self.answered.append(text)


def texts_received(tenant):
    return [call["params"]["arguments"].get("text") for call in tenant.received()]


def statuses_by_text(tenant):
    return {row["arguments"].get("text"): row["status"] for row in tenant.audit()}


def readiness(worker):
    return worker.http.get("/readyz").json()


def admin_login(http, password):
    """The form's answer, which is a redirect if the password is right."""
    http.get("/admin/login/")
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": http.cookies["toolcrib_csrf"]}
    return http.post("/admin/login/", data=form, headers={"origin": str(http.base_url).rstrip("/")})


def operator_token(installation):
    return token_of_new_user(installation, "--superuser")


def token_of_new_user(installation, *options):
    name = f"user-{secrets.token_hex(4)}"
    installation.cli("user", "add", name, *options, "--password-stdin", input="a-long-password\n")
    return installation.cli("token", "add", name)


def scrape(worker, token):
    """Each sample's value, by its name and then its labels' values. Every scrape makes a new connection."""
    response = worker.http.get("/metrics", headers={"authorization": f"Bearer {token}", "connection": "close"})
    assert response.status_code == 200, response.text
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }
