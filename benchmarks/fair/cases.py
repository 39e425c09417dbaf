"""Each case prepares a tenant, and returns the load to measure. A load fails if the gateway answers it wrongly."""

import json
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPResponse

from benchmarks.fair.tenant import HeavyTenant

Load = Callable[[], None]
Case = Callable[[HeavyTenant], Load]

_TINY_VALUES = 7_500_000
_UNREAD_SECONDS = 5
_CHECKED_KINDS = ["--kinds", "secret,card,iban,ssn"]
_CARD = "4111 1111 1111 1111, "
_LETTER = _CARD + "The order was paid on 2026-01-15, and sent on the next day. " * 300


def _expect(words: str, answer: object) -> None:
    if words not in (text := str(answer)):
        raise ValueError(f"Expected {words!r}, but got: {text[:500]}")


def _with_server(tenant: HeavyTenant, tools: int = 0) -> None:
    tenant.add_servers(1, tools)
    _expect("done", tenant.call("take", {}))


def _await_line(stream: HTTPResponse, words: bytes) -> None:
    if not any(words in line for line in stream):
        raise ValueError(f"The stream ended without {words!r}.")


def _sending(items: Callable[[], object], name: str = "items") -> Case:
    def case(tenant: HeavyTenant) -> Load:
        _with_server(tenant)
        return lambda: _expect("done", tenant.call("take", {name: items()}))

    return case


def tiny_values_in_a_result(tenant: HeavyTenant) -> Load:
    _with_server(tenant)
    return lambda: _expect("done", tenant.call("answer", {"values": _TINY_VALUES})["content"])


def redacted_text(tenant: HeavyTenant, text: str, size: int, rule: list[str]) -> Load:
    tenant.cli("rule", "add", "private", "--effect", "redact", *rule)
    _with_server(tenant)
    arguments = {"text": text, "times": size // len(text)}
    return lambda: _expect("[redacted ", tenant.call("repeat", arguments)["content"][0]["text"][:10_000])


def redacted_values(tenant: HeavyTenant) -> Load:
    tenant.cli("rule", "add", "private", "--effect", "redact", *_CHECKED_KINDS)
    return tiny_values_in_a_result(tenant)


def first_listing(tenant: HeavyTenant, servers: int, tools: int) -> Load:
    tenant.add_servers(servers, tools)

    def load() -> None:
        deadline = time.monotonic() + 120
        while len(tenant.request("tools/list", {})["tools"]) < servers * tools:
            if time.monotonic() > deadline:
                raise ValueError("Some servers were never listed.")
            time.sleep(1)

    return load


def tool_change(tenant: HeavyTenant, streams: int, tools: int) -> Load:
    _with_server(tenant, tools)
    listening = [tenant.listen() for _ in range(streams)]

    def load() -> None:
        tenant.call("change", {})
        for stream in listening:
            _await_line(stream, b"notifications/tools/list_changed")

    return load


def unread_stream(tenant: HeavyTenant) -> Load:
    _with_server(tenant)

    def load() -> None:
        params = {"name": "s0_flood", "arguments": {"megabytes": 300}, "_meta": {"progressToken": 1}}
        stream = tenant.send("tools/call", params)
        tenant.call("take", {})  # the server answers in order, so the flood is over
        _await_line(stream, b"limit of 8 MiB")

    return load


def unread_export(tenant: HeavyTenant) -> Load:
    """The log holds 270 MB of arguments."""
    _with_server(tenant)
    tenant.call("take", {"text": "word " * 800})
    tenant.cli("user", "add", "reader", "--role", "viewer")
    token = tenant.cli("token", "add", "reader")
    with closing(sqlite3.connect(tenant.toolcrib.database, timeout=10)) as database, database:
        columns = ", ".join(f'"{column[1]}"' for column in database.execute("PRAGMA table_info(tenants_auditrow)"))
        columns = columns.replace('"id", ', "")
        for _ in range(16):
            copy = f"SELECT {columns} FROM tenants_auditrow WHERE length(arguments) > 1000"
            database.execute(f"INSERT INTO tenants_auditrow ({columns}) {copy}")
    tenant.open("GET", "/api/v1/tenants/heavy", token).read()  # the first request loads the API

    def load() -> None:
        _expect("200", tenant.open("GET", "/api/v1/tenants/heavy/audit/export", token).status)
        time.sleep(_UNREAD_SECONDS)

    return load


def idle_streams(tenant: HeavyTenant) -> Load:
    _with_server(tenant)
    keys = [tenant.add_key(f"listener-{number}") for number in range(5)]

    def load() -> None:
        for key in keys * 256:
            _await_line(tenant.listen(key), b"acknowledged")
        _expect("limit of 256 standing streams", tenant.listen(keys[0]).read())
        time.sleep(2)

    return load


def endless_listing(tenant: HeavyTenant) -> Load:
    tenant.add_servers(1, "endless")

    def load() -> None:
        tenant.call("take", {})
        _expect("limit of 64 MiB", json.loads(tenant.cli("get", "s0", "--json")))

    return load


CASES: dict[str, Case] = {
    "4,000 integers near 2**64, unique": _sending(lambda: list(range(2**64 - 2000, 2**64 + 2000))),
    "15 MB of tiny values, sent": _sending(lambda: [0] * _TINY_VALUES, "values"),
    "15 MB of empty objects, sent": _sending(lambda: [{}] * 5_000_000, "values"),
    "15 MB of 4,000-digit integers, sent": _sending(lambda: [10**3999] * 3700, "values"),
    "15 MB of tiny values, returned": tiny_values_in_a_result,
    "Redacting 15 MB of text": partial(redacted_text, text=_LETTER, size=15_000_000, rule=_CHECKED_KINDS),
    "Redacting 60 MB of text": partial(redacted_text, text=_LETTER, size=60_000_000, rule=_CHECKED_KINDS),
    "Redacting 4 MB of cards": partial(redacted_text, text=_CARD, size=4_000_000, rule=_CHECKED_KINDS),
    "Redacting 15 MB of tiny values": redacted_values,
    "Redacting 60 KB, each digit by a pattern": partial(
        redacted_text, text="1", size=60_000, rule=["--pattern", r"\d"]
    ),
    "Redacting 60 KB of near matches": partial(
        redacted_text, text="ann@example.com " + "a@" * 500, size=60_000, rule=["--kinds", "email"]
    ),
    "First listing of 100 servers": partial(first_listing, servers=100, tools=50),
    "A listing without end": endless_listing,
    "A change of 2,000 tools, with 100 streams": partial(tool_change, streams=100, tools=2000),
    "300 MB to a client that does not read": unread_stream,
    "An audit export that is not read": unread_export,
    "1,280 idle streams, and one too many": idle_streams,
}

# The same load at one size and at ten times that.
GROWTH: dict[str, tuple[Case, Case]] = {
    "First listing, 10 and 100 servers": (
        partial(first_listing, servers=10, tools=50),
        partial(first_listing, servers=100, tools=50),
    ),
    "First listing, 990 and 9,900 tools": (
        partial(first_listing, servers=1, tools=990),
        partial(first_listing, servers=1, tools=9900),
    ),
    "A change, 25 and 250 streams": (
        partial(tool_change, streams=25, tools=2000),
        partial(tool_change, streams=250, tools=2000),
    ),
    "A change, 990 and 9,900 tools": (
        partial(tool_change, streams=100, tools=990),
        partial(tool_change, streams=100, tools=9900),
    ),
}
