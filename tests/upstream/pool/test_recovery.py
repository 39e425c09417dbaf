"""HTTP servers that lose their session, or close their stream of changes."""

import asyncio
import json

import pytest

from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.masking.known import KnownSecrets
from routerapp.upstream.session import watch
from routerapp.upstream.spec import AccountSpec
from routerapp.upstream.transports.http_link import ErrorResponse
from tests.upstream.rig import until

pytestmark = pytest.mark.anyio


def forgetful(rig, status, body, kind="json-handshake"):
    return rig.server(kind, "--fault", f"forgotten={status}", "--fault", f"forgotten-{body}")


def calls(rig, spec):
    return [message["params"]["name"] for message in rig.received(spec, "tools/call")]


@pytest.mark.parametrize(
    ("text", "is_about_session"),
    [
        ("No active session", True),
        ("Bad Request: No valid session ID or not an initialize request", True),
        ("Invalid or missing session ID", True),
        ("Unauthorized: Session not found", True),
        ("Unknown Mcp-Session-Id header", True),
        ("Session 4f6e has expired", True),
        ('{"error": "session_not_found"}', True),
        ("No transport found for sessionId", True),
        ("Bad Request: Server not initialized", True),
        ("Bad Request", False),
        ("Too many sessions", False),
        ("Invalid arguments: session must be a string", False),
    ],
)
def test_the_words_for_a_lost_session(text, is_about_session):
    assert ErrorResponse.of(400, bytearray(text.encode()), KnownSecrets()).says_session_is_lost is is_about_session


@pytest.mark.parametrize(
    ("kind", "status", "body"),
    [
        ("json-handshake", 400, "error=No active session"),
        ("json-handshake", 401, "text=Unauthorized: Session not found"),
        ("sse-handshake", 400, "text=No transport found for sessionId"),
    ],
)
async def test_a_call_refused_for_its_lost_session_runs_once_on_a_new_one(rig, kind, status, body):
    spec = forgetful(rig, status, body, kind)
    await rig.call(spec, "forget")

    counts = await asyncio.gather(*(rig.text(spec, "count") for _ in range(3)))

    assert sorted(counts) == ["1", "2", "3"]
    assert (len(rig.received(spec, "initialize")), rig.failures) == (2, [])


@pytest.mark.parametrize(
    ("status", "body"),
    [(400, "error=Bad Request"), (500, "text="), (503, "error=Unknown session"), (200, "error=Invalid Request")],
)
async def test_a_session_that_is_lost_less_clearly_is_replaced_but_the_call_is_not_repeated(rig, status, body):
    spec = forgetful(rig, status, body)
    await rig.call(spec, "forget")

    with pytest.raises(ToolcribError, match="may have run"):
        await rig.call(spec, "echo", text="lost")

    assert await rig.text(spec, "count") == "1"
    assert calls(rig, spec) == ["forget", "echo", "count"]


async def test_a_busy_server_keeps_its_session(rig):
    spec = forgetful(rig, 503, "text=Try later")
    await rig.call(spec, "forget")

    for _ in range(2):
        with pytest.raises(ToolcribError, match="HTTP 503"):
            await rig.call(spec, "count")

    assert len(rig.received(spec, "initialize")) == 1


async def test_a_tool_that_speaks_of_a_session_of_its_own_is_not_run_again(rig):
    spec = rig.server("json-handshake")

    with pytest.raises(RpcError, match="No active session"):
        await rig.call(spec, "error", code=-32000, message="No active session")
    with pytest.raises(RpcError, match="Invalid session ID"):
        await rig.call(spec, "http_status", status=400, body=json.dumps({"error": {"message": "Invalid session ID"}}))

    assert (calls(rig, spec), len(rig.received(spec, "initialize"))) == (["error", "http_status"], 1)


@pytest.fixture
def pauses(monkeypatch):
    """The first six pauses between streams, which take no time."""
    taken = []

    class Asyncio:
        def __getattr__(self, name):
            return getattr(asyncio, name)

        async def sleep(self, seconds):
            if seconds == watch._RELISTING_SECONDS or len(taken) == 6:
                await asyncio.Future()
            taken.append(seconds)
            await asyncio.sleep(0.05)

    monkeypatch.setattr(watch, "asyncio", Asyncio())
    return taken


@pytest.mark.parametrize(
    ("kind", "last_words", "expected", "listings"),
    [
        ("json-handshake", "id: 7\nretry: 3000\ndata:", [3] * 6, 1),
        ("json-handshake", "retry: 3000", [3] * 6, 2),
        ("json-stateless", "retry: 3000", [3] * 6, 2),
        ("json-handshake", "retry: 1", [0.25, 0.5, 1, 1, 1, 1], 2),
        ("json-handshake", ": bye", [0.25, 0.5, 1, 2, 4, 8], 2),
    ],
)
async def test_a_closed_stream_is_reopened_no_sooner_than_asked_and_seldom_causes_a_listing(
    rig, pauses, kind, last_words, expected, listings
):
    spec = rig.server(kind, "--fault", f"close-streams={last_words}")

    await rig.pool.listing(AccountSpec(spec))
    await until(lambda: len(pauses) == 6 and len(rig.listings) >= listings)

    assert (pauses, len(rig.received(spec, "tools/list")), rig.failures) == (expected, listings, [])
