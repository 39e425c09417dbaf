import asyncio
import json
import logging
import re
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from routerapp.core.errors import RpcError
from routerapp.upstream.errors import SignInNeededError, UpstreamError
from routerapp.upstream.pool.pool import Pool
from routerapp.upstream.spec import AccountSpec, Host
from tests.servers.certificates import Authority
from tests.servers.launch import http_server, text_of
from tests.upstream.rig import Client, until

pytestmark = pytest.mark.anyio
each_http_kind = pytest.mark.parametrize("kind", ["json-handshake", "json-stateless", "sse-handshake"])


def calls(rig, spec):
    return [message["params"]["name"] for message in rig.received(spec, "tools/call")]


@pytest.mark.parametrize(("kind", "status"), [("json-handshake", 404), ("json-handshake", 400), ("sse-handshake", 404)])
async def test_a_forgotten_session_is_opened_again_once_and_each_call_runs_once(rig, kind, status):
    spec = rig.server(kind, "--fault", f"forgotten={status}")
    await rig.call(spec, "forget")

    counts = await asyncio.gather(*(rig.text(spec, "count") for _ in range(4)))

    assert sorted(counts) == ["1", "2", "3", "4"]
    assert (len(rig.received(spec, "initialize")), rig.failures) == (2, [])


@pytest.mark.parametrize("status", [400, 403, 429, 500, 503])
async def test_any_other_status_fails_only_that_call_and_it_is_never_sent_again(rig, status):
    spec = rig.server("json-handshake")
    await rig.call(spec, "count")

    with pytest.raises(UpstreamError, match=f"HTTP {status}"):
        await rig.call(spec, "http_status", status=status)

    assert await rig.text(spec, "count") == "2"
    assert (calls(rig, spec), rig.failures) == (["count", "http_status", "count"], [])


async def test_a_call_is_resent_no_more_than_once(rig):
    spec = rig.server("json-handshake")

    with pytest.raises(UpstreamError, match="forgotten its session"):
        await rig.call(spec, "http_status", status=404)

    assert len(calls(rig, spec)) == 2


@each_http_kind
async def test_a_server_that_dies_during_a_call_fails_it_at_once(rig, kind):
    spec = rig.server(kind)

    with pytest.raises(UpstreamError, match="connection to the server broke"):
        await rig.call(spec, "crash")

    assert calls(rig, spec) == ["crash"]


def relabelling(port, label):
    """A proxy that gives every answer this content type."""

    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65536):
                writer.write(re.sub(rb"(?s)\A(HTTP/.*?content-type: )[^\r]*", rb"\1" + label.encode(), data))

    async def relay(reader, writer):
        upstream = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, upstream[1]), copy(upstream[0], writer))

    return asyncio.start_server(relay, "127.0.0.1", 0)


def url_of(server):
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp"


@pytest.mark.parametrize(("kind", "label"), [("stream", "application/json"), ("json", "text/event-stream")])
async def test_an_answer_with_the_other_kinds_label_is_not_lost(rig, kind, label):
    spec = rig.server(f"{kind}-handshake")
    proxy = rig.stack.enter_context(closing(await relabelling(rig.servers[spec.id].port, label)))
    spec = replace(spec, url=url_of(proxy))

    assert await rig.text(spec, "count") == "1"
    assert "Ada" in await rig.text(spec, "elicit", Client(), message="Who?")  # so the stream is read as it comes
    assert await rig.text(spec, "hang_up", resumable=True) == "resumed"
    assert (calls(rig, spec), rig.failures) == (["count", "elicit", "hang_up"], [])


async def test_plain_http_to_a_tls_port_is_explained(rig):
    spec, context = rig.server("json-handshake"), Authority("test").server_context()
    async with await asyncio.start_server(print, "127.0.0.1", 0, ssl=context) as server:
        with pytest.raises(UpstreamError, match="whether it needs https://"):
            await rig.pool.listing(AccountSpec(replace(spec, url=url_of(server))))


async def test_a_cut_stream_is_resumed_if_the_server_allows_it_and_the_call_is_not_repeated(rig):
    spec = rig.server("stream-handshake")

    assert await rig.text(spec, "hang_up", resumable=True) == "resumed"
    with pytest.raises(UpstreamError, match="closed the stream before it answered"):
        await rig.call(spec, "hang_up")

    assert calls(rig, spec) == ["hang_up", "hang_up"]


@pytest.mark.parametrize("status", [400, 404, 405])
async def test_a_server_that_refuses_get_still_takes_posts_on_the_same_session(rig, status):
    spec = rig.server("json-handshake", "--fault", f"get={status}")

    assert [await rig.text(spec, "count") for _ in range(2)] == ["1", "2"]
    assert (len(rig.received(spec, "GET")), rig.failures) == (1, [])


@pytest.mark.parametrize("status", [307, 308])
async def test_a_redirect_within_the_origin_is_followed_once_and_keeps_the_query(rig, status):
    spec = rig.server("json-handshake", "--fault", f"redirect={status}")

    assert await rig.text(replace(spec, url=spec.url + "?key=1"), "echo", text="hi") == "hi"
    assert [message["path"] for message in rig.received(spec, "tools/call")] == ["/mcp/?key=1"]


async def test_a_redirect_that_would_turn_post_into_get_is_explained(rig):
    with pytest.raises(UpstreamError, match="redirects to /mcp/ with HTTP 302"):
        await rig.pool.listing(AccountSpec(rig.server("json-handshake", "--fault", "redirect=302")))


@pytest.mark.parametrize(("kind", "fault"), [("json-handshake", "redirect-to"), ("sse-handshake", "endpoint")])
async def test_nothing_is_sent_to_another_origin(rig, kind, fault):
    elsewhere = rig.server("json-handshake")

    with pytest.raises(UpstreamError, match="another origin"):
        await rig.pool.listing(AccountSpec(rig.server(kind, "--fault", f"{fault}={elsewhere.url}")))

    assert [message["method"] for message in rig.received(elsewhere)] == ["started"]


@pytest.mark.parametrize("kind", ["json-handshake", "stream-handshake", "stream-stateless", "sse-handshake"])
async def test_calls_reuse_their_sockets(rig, kind):
    spec = rig.server(kind)

    for _ in range(40):
        await rig.call(spec, "echo", text="hi")

    assert len({message["port"] for message in rig.received(spec, "tools/call")}) < 10


async def test_a_session_is_deleted_on_close(rig):
    spec = rig.server("json-handshake")
    await rig.pool.listing(AccountSpec(spec))

    await rig.pool.close()

    assert len(await until(lambda: rig.received(spec, "DELETE"))) == 1  # closing waits only a second for the answer


async def test_configured_headers_are_sent_but_cannot_replace_the_protocols(rig):
    spec = rig.server("json-handshake", headers={"X-Team": " café ", "User-Agent": "mine", "Accept": "text/html"})

    headers = json.loads(await rig.text(spec, "headers"))

    assert (headers["x-team"].encode("latin-1").decode(), headers["user-agent"]) == ("café", "mine")
    assert (headers["accept"], headers["mcp-protocol-version"]) == ("application/json, text/event-stream", "2025-11-25")


async def test_annotated_arguments_and_odd_names_are_mirrored_in_headers(rig):
    spec = rig.server("json-stateless")
    [schema] = [
        tool["inputSchema"] for tool in (await rig.pool.listing(AccountSpec(spec))).tools if tool["name"] == "region"
    ]

    async def call(region):
        params = {"name": "region", "arguments": {"region": region}}
        return await rig.pool.request(AccountSpec(spec), "tools/call", params, None, input_schema=schema)

    assert json.loads(text_of(await call("a\r\nb")))["mcp-param-region"] == "=?base64?YQ0KYg==?="
    with pytest.raises(RpcError, match="not valid Unicode"):
        await call("\ud800")
    await rig.pool.request(AccountSpec(spec), "resources/read", {"uri": "sample://notes/é"}, None)
    assert rig.received(spec, "resources/read")[0]["headers"]["mcp-name"] == "=?base64?c2FtcGxlOi8vbm90ZXMvw6k=?="


class Bearer:
    token = "stale-token"

    def __call__(self, send):
        return send(f"Bearer {self.token}")


@each_http_kind
async def test_a_401_needs_a_sign_in_and_the_first_call_after_one_works(rig, kind):
    auth = Bearer()
    rig.pool = Pool(Host(), rig, lambda spec: auth)
    spec = rig.server(kind, "--token", "good-token")

    for _ in range(2):
        auth.token = "stale-token"
        for _ in range(8):
            with pytest.raises(SignInNeededError):
                await rig.call(spec, "echo", text="hi")
        auth.token = "good-token"
        with pytest.raises(RpcError, match=r"^bad \[redacted secret\]$"):
            await rig.call(spec, "error", message="bad good-token")

    assert {type(failure) for failure in rig.failures} == {SignInNeededError}


async def test_secrets_in_the_url_and_headers_reach_no_error_and_no_log(rig, caplog):
    caplog.set_level(logging.DEBUG)
    plain = rig.server("json-handshake", headers={"X-Key": "Token header-secret"})
    spec = replace(plain, url=plain.url.replace("://", "://user:url-secret@") + "?key=query-secret")

    with pytest.raises(RpcError, match=r"^(\[redacted secret\] ?){3}$"):
        await rig.call(spec, "error", message="header-secret url-secret query-secret")
    rig.servers[spec.id].stop()
    with pytest.raises(UpstreamError) as raised:
        await rig.pool.listing(AccountSpec(spec))

    assert "-secret" not in caplog.text + str(raised.value)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda url: {"url": url.replace("/mcp", "/wrong")}, "HTTP 404 Not Found. Check the path"),
        (lambda url: {"url": url.replace("http:", "https:")}, "Cannot connect to 127.0.0.1.* try http://"),
        (lambda url: {"url": url.removeprefix("http://")}, "not a valid http"),
        (lambda url: {"url": "http://127.0.0.1:99999/"}, "not a valid http"),
        (lambda url: {"headers": {"X Key": "secret"}}, "a name or value that HTTP does not allow"),
        (lambda url: {"headers": {"X-Clé": "secret"}}, "a name or value that HTTP does not allow"),
        (lambda url: {"headers": {"X-Key": "a\r\nX-Other: b"}}, "'X-Key' holds a line break"),
    ],
)
async def test_a_wrong_address_or_header_is_explained(rig, change, reason):
    spec = rig.server("json-handshake")

    with pytest.raises(UpstreamError, match=reason):
        await rig.pool.listing(AccountSpec(replace(spec, **change(spec.url))))


@pytest.mark.parametrize("era", ["handshake", "stateless"])
async def test_an_outage_is_reported_and_so_is_the_recovery(rig, era):
    spec = rig.server(f"json-{era}")
    await rig.pool.listing(AccountSpec(spec))
    await asyncio.to_thread(rig.servers[spec.id].stop)  # the loop goes on, and sees its idle sockets close

    with pytest.raises(UpstreamError, match=r"Cannot connect to 127\.0\.0\.1:\d+: [a-z ]+\. Check the port"):
        await rig.call(spec, "echo", text="hi")
    assert rig.failures

    with http_server("--era", era, "--port", rig.servers[spec.id].port):
        assert await rig.text(spec, "echo", text="hi") == "hi"
        await until(lambda: len(rig.listings) > 1)
