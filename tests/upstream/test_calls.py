import asyncio
import json

import pytest

from routerapp.core.errors import RpcError
from routerapp.upstream.errors import UpstreamError, UpstreamTimeoutError
from routerapp.upstream.spec import AccountSpec
from tests.upstream.rig import KINDS, MAIN_KINDS, Client, until

pytestmark = pytest.mark.anyio
each_framing = pytest.mark.parametrize(
    "kind", ["stdio-handshake", "json-stateless", "stream-handshake", "sse-handshake"]
)


@pytest.mark.parametrize(
    "anyio_backend", [("asyncio", {"use_uvloop": on}) for on in (False, True)], ids=["asyncio", "uvloop"]
)
@pytest.mark.parametrize("kind", KINDS)
async def test_every_era_and_transport_is_detected_listed_and_called(rig, kind, anyio_backend):
    spec = rig.server(kind)
    texts = [f"é\u2028\n\0\ufffd {number}" * 10**number for number in range(5)]

    assert await asyncio.gather(*(rig.text(spec, "echo", text=text) for text in texts)) == texts

    [(listing, era, transport)] = rig.listings
    assert (era, transport) == (kind.split("-")[1], KINDS[kind][0])
    assert listing.tools[0]["name"] == "echo"
    assert [len(listing.prompts), len(listing.resources), len(listing.resource_templates)] == [1, 2, 1]
    assert (listing.server_info["name"], listing.instructions) == ("sample", "A sample server for tests.")
    read = await rig.pool.request(AccountSpec(spec), "resources/read", {"uri": "sample://notes/a"}, None)
    assert read["contents"][0]["text"] == "Note a"


@each_framing
async def test_a_ten_megabyte_result_arrives_whole(rig, kind):
    assert await rig.text(rig.server(kind), "big", size=10_000_000) == "x" * 10_000_000


@each_framing
async def test_a_message_over_the_limit_is_refused_by_name_and_the_next_call_works(rig, kind, monkeypatch):
    for module in ("stdio", "http_link"):
        monkeypatch.setattr(f"routerapp.upstream.transports.{module}.MAX_UPSTREAM_MESSAGE_BYTES", 100_000)
    spec = rig.server(kind)

    with pytest.raises(UpstreamError, match="over the limit of 64 MiB"):
        await rig.call(spec, "big", size=200_000)

    assert await rig.text(spec, "echo", text="next") == "next"


async def test_a_result_keeps_its_unknown_fields(rig):
    result = {"content": [{"type": "hologram", "depth": 2**70}], "novel": {"a": None}}

    assert await rig.call(rig.server(), "result", result=result) == result


@pytest.mark.parametrize("kind", MAIN_KINDS)
async def test_the_servers_own_errors_are_raised_whole_and_are_no_outage(rig, kind):
    spec = rig.server(kind)

    for code in (-32000, -32601):
        with pytest.raises(RpcError) as raised:
            await rig.call(spec, "error", code=code, message="No")
        assert raised.value.as_json() == {"code": code, "message": "No", "data": {"detail": 1}}

    assert (len(rig.listings), rig.failures) == (1, [])


@pytest.mark.parametrize("kind", ["stdio-handshake", "json-handshake", "stream-handshake"])
async def test_a_reply_that_cannot_be_read_fails_its_call_at_once(rig, kind):
    spec = rig.server(kind)
    replies = {
        '{"jsonrpc":"2.0","id":$ID,"result":{"a":nope}}': "not valid JSON",
        '{"result":{"a":' + "[" * 200 + "]" * 200 + '},"jsonrpc":"2.0","id":$ID}': "nested deeper",
        '{"jsonrpc":"2.0","id":$ID,"result":7}': "not an object",
    }

    for reply, reason in replies.items():
        with pytest.raises(UpstreamError, match=reason):
            await rig.call(spec, "raw", text=reply)
    with pytest.raises(RpcError, match="Parse error"):
        await rig.call(spec, "raw", text='{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}')


@pytest.mark.parametrize("kind", MAIN_KINDS)
async def test_progress_reaches_only_its_own_caller_even_when_tokens_collide(rig, kind):
    spec, first, second = rig.server(kind), Client(), Client()

    await asyncio.gather(
        rig.call(spec, "progress", first, meta={"progressToken": "same"}, steps=2, delay=0.02),
        rig.call(spec, "progress", second, meta={"progressToken": "same"}, steps=3, delay=0.02),
    )

    for client, total in ((first, 2), (second, 3)):
        steps = [{"progressToken": "same", "progress": step + 1, "total": total} for step in range(total)]
        assert client.heard == [("notifications/progress", params) for params in steps]


async def test_a_stateless_server_gets_the_callers_envelope_and_trace_context(rig):
    caller = Client(capabilities={"roots": {}}, log_level="error")

    meta = json.loads(await rig.text(rig.server("stdio-stateless"), "meta", caller, meta={"traceparent": "00-ab"}))

    assert meta["traceparent"] == "00-ab"
    assert meta["io.modelcontextprotocol/clientCapabilities"] == {"roots": {}}
    assert meta["io.modelcontextprotocol/logLevel"] == "error"


async def test_a_handshake_server_gets_trace_context_and_no_envelope(rig):
    assert await rig.text(rig.server(), "meta", Client(), meta={"traceparent": "00-ab"}) == '{"traceparent": "00-ab"}'


@pytest.mark.parametrize("kind", KINDS)
async def test_cancelling_a_call_stops_it_upstream(rig, kind):
    spec = rig.server(kind)
    call = await rig.started(spec, "sleep", seconds=600)

    call.cancel()

    [stopped] = await until(lambda: rig.received(spec, "stopped"))
    assert stopped["id"] == rig.received(spec, "tools/call")[0]["id"]
    closes_the_stream = kind in ("json-stateless", "stream-stateless")
    assert len(rig.received(spec, "notifications/cancelled")) == (0 if closes_the_stream else 1)
    assert await rig.text(spec, "echo", text="next") == "next"


@pytest.mark.parametrize("kind", MAIN_KINDS)
async def test_a_call_that_times_out_is_cancelled_and_never_sent_again(rig, skip_ahead, kind):
    spec = rig.server(kind, call_timeout=60.5)
    call = await rig.started(spec, "sleep", seconds=600)

    skip_ahead(spec.call_timeout)
    with pytest.raises(UpstreamTimeoutError, match=r"call timeout of 60\.5 s"):
        await asyncio.wait_for(call, 30)

    await until(lambda: rig.received(spec, "stopped"))
    assert (len(rig.received(spec, "tools/call")), rig.failures) == (1, [])


async def test_a_credential_is_taken_out_of_an_errors_message_and_data(rig):
    spec, gone = rig.server(env={"TOKEN": "hunter2", "SITE": "https://crm.example"}), "[redacted secret]"
    error = json.dumps({"code": 1, "message": "No hunter2", "data": ["Bearer hunter2", "https://crm.example/open"]})

    with pytest.raises(RpcError) as raised:
        await rig.call(spec, "raw", text=f'{{"jsonrpc":"2.0","id":$ID,"error":{error}}}')

    assert (raised.value.message, raised.value.data) == (f"No {gone}", [f"Bearer {gone}", "https://crm.example/open"])


@pytest.mark.parametrize("kind", ["stdio-stateless", "json-stateless"])
async def test_a_result_does_not_carry_the_servers_name_for_its_own_hop(rig, kind):
    spec, hop = rig.server(kind), {"io.modelcontextprotocol/serverInfo": {"name": "s", "icons": [{"src": "x" * 8000}]}}

    alone = await rig.call(spec, "result", result={"content": [], "_meta": hop})
    beside = await rig.call(spec, "result", result={"content": [], "_meta": hop | {"com.example/cost": 1}})

    assert ("_meta" in alone, beside["_meta"]) == (False, {"com.example/cost": 1})
