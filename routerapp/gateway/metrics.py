"""What a worker counts: listings and look-ups, Prometheus metrics, and a log line for each call and change.

No label takes its value from a request. Under `--workers`, prometheus-client adds up every worker's files.
"""

import asyncio
import logging
import os
import time
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily

from routerapp.core.wire import Json
from routerapp.store.audit import AuditEntry, claim_changes, is_alive
from routerapp.store.snapshots import Principal
from routerapp.store.thread import DatabaseAwayError, StoreThread
from routerapp.store.usage import Counts, add_usage

FLUSH_SECONDS = 1
_LAST_USED_SECONDS = 60


class Usage:
    def __init__(self, writer: StoreThread) -> None:
        self._writer = writer
        self._counts = Counts()
        self._next_mark: dict[str, float] = {}

    def count_listing(self, tenant_id: int, saved_characters: int) -> None:
        totals = self._counts.by_tenant[tenant_id]
        totals["listings"] += 1
        totals["saved_characters"] += saved_characters

    def count_lookup(self, tenant_id: int, result: Json) -> None:
        totals = self._counts.by_tenant[tenant_id]
        totals["lookups"] += 1
        characters = sum(len(block["text"]) for block in result["content"])
        totals["lookup_characters"] += characters
        totals["saved_characters"] -= characters

    def mark_used(self, principal: Principal) -> None:
        if self._next_mark.get(principal.id, 0) <= (now := time.monotonic()):
            self._next_mark[principal.id] = now + _LAST_USED_SECONDS
            if principal.key_pk:
                self._counts.used_keys.add(principal.key_pk)
            elif principal.app_pk:
                self._counts.used_apps.add(principal.app_pk)

    async def flush(self) -> None:
        counts, self._counts = self._counts, Counts()
        if counts:
            # Cancelling a job that still waits for the thread would drop it, and these counts with it.
            try:
                await asyncio.shield(self._writer.run(add_usage, counts))
            except DatabaseAwayError:
                self._counts.add(counts)
                raise


logger = logging.getLogger("routerapp.calls")
_changes = logging.getLogger("routerapp.changes")

MAX_LABELLED_SERVERS = 2000
# Not a valid slug or server name.
_OTHER = ("(other)", "(other)")
_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
# Neither the arguments nor the error, which often quotes them.
_LOGGED = (
    *("key", "user", "client", "method", "server", "tool", "status", "duration_ms", "result_bytes", "trace_id"),
    *("rules", "watched", "groups", "address"),
)

_registry = CollectorRegistry()
_calls = Counter("toolcrib_calls", "Calls that have ended.", ["tenant", "server", "status"], registry=_registry)
_durations = Histogram("toolcrib_call_duration_seconds", "How long calls took.", buckets=_BUCKETS, registry=_registry)
_refusals = Counter("toolcrib_http_refusals", "MCP requests refused with an HTTP status.", ["code"], registry=_registry)
_labelled: set[tuple[str, str]] = set()


def report_call(entry: AuditEntry, *, of_known_server: bool) -> None:
    _counter(*_bounded(entry.tenant_slug, entry.server if of_known_server else ""), entry.status).inc()
    _durations.observe((entry.duration_ms or 0) / 1000)
    if logger.isEnabledFor(logging.INFO):
        fields = {"audit_id": entry.id, "tenant": entry.tenant_slug} | {name: getattr(entry, name) for name in _LOGGED}
        fields |= {"labels": sorted({*entry.seen, *entry.left}), "redactions": entry.redactions or 0}
        summary = (entry.id, entry.tenant_slug, entry.server, entry.tool, entry.status)
        logger.info("Call %s of %s to %r %r: %s", *summary, extra={"fields": fields})


async def log_changes(thread: StoreThread) -> None:
    """With the names of the settings, and none of their values. A refused log-in had its line when it happened."""
    for change in await thread.run(claim_changes):
        if change.kind != "login":
            fields = {"event": "change", "change_id": change.pk, "tenant": change.tenant_slug or None}
            fields |= {name: getattr(change, name) for name in ("actor", "via", "action", "kind", "name", "owner")}
            fields["settings"] = list(change.details)
            place = f" of {change.tenant_slug}" if change.tenant_slug and change.kind != "tenant" else ""
            _changes.info("Change by %s (%s): %s%s", change.actor, change.via, change, place, extra={"fields": fields})
        elif change.action == "accept":
            facts = {name: fact["new"] for name, fact in change.details.items()}
            fields = {"event": "login", "change_id": change.pk, "user": change.name, **facts}
            _changes.info("%s logged in: %s", change.name, ", ".join(facts.values()), extra={"fields": fields})


def report_refusal(status: int) -> None:
    _refusals.labels(status).inc()


def set_gauges(*, redis_is_away: bool, requests: int, streams: int, connections: int, children: int) -> None:
    _gauge("workers", "Worker processes.").set(1)
    _gauge("workers_without_redis", "Workers that cannot reach Redis.").set(redis_is_away)
    _gauge("requests_in_flight", "MCP requests being answered.").set(requests)
    _gauge("streams", "Standing streams to clients.").set(streams)
    _gauge("upstream_connections", "Connections to servers.").set(connections)
    _gauge("stdio_children", "Servers running as child processes.").set(children)


def exposition() -> bytes:
    if not (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        return generate_latest(_registry)
    # A worker that has died keeps its counts in the totals, but must leave the gauges.
    for path in Path(folder).glob("gauge_livesum_*.db"):
        if not is_alive(int(path.stem.rpartition("_")[2])):
            path.unlink(missing_ok=True)
    return generate_latest(multiprocess.MultiProcessCollector(None))  # type: ignore[no-untyped-call]


class ServersUp:
    """From the database rather than a worker's own counts, so that every worker gives the same answer."""

    def __init__(self, servers: list[tuple[str, str, bool]]) -> None:
        self._servers = servers

    def collect(self) -> list[GaugeMetricFamily]:
        family = GaugeMetricFamily("toolcrib_server_up", "Whether a server last answered.", labels=["tenant", "server"])
        for tenant, server, is_up in self._servers:
            family.add_metric([tenant, server], is_up)
        return [family]

    def exposition(self) -> bytes:
        return generate_latest(self)


def _bounded(tenant: str, server: str) -> tuple[str, str]:
    if len(_labelled) < MAX_LABELLED_SERVERS:
        _labelled.add((tenant, server))
    return (tenant, server) if (tenant, server) in _labelled else _OTHER


@cache
def _counter(tenant: str, server: str, status: str) -> Counter:
    return _calls.labels(tenant, server, status)


@cache
def _gauge(name: str, description: str) -> Gauge:
    return Gauge(f"toolcrib_{name}", description, registry=_registry, multiprocess_mode="livesum")
