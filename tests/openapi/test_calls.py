"""The pool in front of a REST API on loopback."""

import gzip
import json
import os
import random
from urllib.parse import parse_qsl, unquote

import pytest

from routerapp.core.limits import MAX_DOCUMENT_BYTES
from routerapp.upstream.errors import AddressRefusedError, UnreachableError, UpstreamError
from routerapp.upstream.probe import probe
from routerapp.upstream.spec import AccountSpec, Host, ServerSpec
from tests.openapi.documents import document, operation, parameter
from tests.servers.launch import text_of
from tests.servers.rest import rest_api

pytestmark = pytest.mark.anyio

TOKEN = "correct-horse-battery"
PATHS = {"/{what}": {method: operation(method) for method in ("get", "head", "post", "delete")}}


def spec_for(openapi, url="", **settings):
    usual = {"host_access": True, "headers": {"Authorization": f"Bearer {TOKEN}"}}
    return ServerSpec(1, "acme", "shop", "1", "openapi", openapi=str(openapi), url=url, **usual | settings)


async def test_no_argument_changes_the_origin_the_shape_of_the_path_or_another_header(rig, shop):
    places = {"a": "path", "b": "path", "q": "query", "other": "query", "X-Note": "header", "c": "cookie"}
    ours = {"key": "query", "X_Api_Key": "header", "Authorization": "header", "Host": "header", "session": "cookie"}
    find = operation("find", *(parameter(name, place) for name, place in (places | ours).items()))
    source = shop.answer("/doc", document({"/items/{a}/parts/{b}.json": {"get": find}}))
    spec = spec_for(source, f"{shop.url}/v1/?key=ours", headers={"X-Api-Key": "ours", "Cookie": "session=ours"})
    (tool,) = (await rig.pool.listing(AccountSpec(spec))).tools
    assert list(tool["inputSchema"]["properties"]) == list(places)

    chance = random.Random(28)
    pieces = [
        *"/\\?#&=;,:@%.{}[] \té",
        "..",
        "//",
        "%2F",
        "%0a",
        "{b}",
        "\r\nHost: a",
        "\0",
        "key",
        "other",
        "session",
        "x",
    ]

    def text():
        return "".join(chance.choices(pieces, k=chance.randint(1, 3)))

    sent = 0
    for _ in range(600):
        arguments = {name: chance.choice([text(), text(), [text(), text()], {text(): text()}]) for name in places}
        shop.received.clear()
        result = await rig.call(spec, "find", **arguments | {"other": "fixed"})
        if result.get("isError"):
            assert text_of(result).startswith("Invalid arguments")
            assert not shop.received
            continue
        (request,) = shop.received
        sent += 1
        path, _, query = request.target.partition("?")
        _, base, items, a, parts, b = path.split("/")
        assert (base, items, parts, b[-5:]) == ("v1", "items", "parts", ".json")
        assert not {".", ".."} & set(unquote(path).split("/"))
        assert unquote(a) == arguments["a"] or not isinstance(arguments["a"], str)
        pairs = parse_qsl(query, keep_blank_values=True)
        assert [pair for pair in pairs if pair[0] in ("key", "other")] == [("key", "ours"), ("other", "fixed")]
        assert not isinstance(arguments["q"], str) or pairs[1:-1] == [("q", arguments["q"])]
        names = ["accept", "accept-encoding", "cookie", "host", "user-agent", "x-api-key", "x-note"]
        assert sorted(map(str.lower, request.headers)) == names
        assert (request.headers["host"], request.headers["x-api-key"]) == (shop.url[len("http://") :], "ours")
        assert [each for each in request.headers["cookie"].split("; ") if each.startswith("session=")] == [
            "session=ours"
        ]
    assert 200 < sent < 600


async def test_replies(rig, shop):
    nothing_null = {"200": {"content": {"application/json": {"schema": {"type": "object", "required": ["id"]}}}}}
    spec = spec_for(
        shop.answer("/doc", document(PATHS | {"/list": {"get": operation("list", responses=nothing_null)}}))
    )
    shop.answer("/list", [{"id": None}], set_cookie="who=ada")
    assert await rig.call(spec, "list") == {"content": [{"type": "text", "text": '[{"id": null}]'}]}
    assert not any("outputSchema" in tool for tool in rig.listings[-1][0].tools)

    shop.answer("/empty", status=201, location="/items/7")
    assert await rig.text(spec, "post", what="empty") == "HTTP 201 Created\nLocation: /items/7"
    assert not {"cookie", "content-type"} & set(map(str.lower, shop.received[-1].headers))
    shop.answer(
        "/latin", gzip.compress(b"caf\xe9"), content_type="text/plain; charset=latin-1", content_encoding="gzip"
    )
    assert await rig.text(spec, "get", what="latin") == "café"
    shop.answer("/picture", b"\0\xff", content_type="image/png")
    picture = {"type": "image", "data": "AP8=", "mimeType": "image/png"}
    assert (await rig.call(spec, "get", what="picture"))["content"] == [picture]
    assert "Content-Length: 2" in await rig.text(spec, "head", what="picture")
    shop.answer("/zip", b"\0\xff", content_type="application/zip")
    assert (await rig.call(spec, "get", what="zip"))["content"][0]["resource"]["blob"] == "AP8="

    shop.answer("/echo", {"token": TOKEN})
    assert "correct" not in await rig.text(spec, "get", what="echo")
    shop.answer("/busy", b"x" * 1990 + TOKEN.encode() + b"y" * 9000, status=429, retry_after="3")
    refusal = await rig.call(spec, "get", what="busy")
    assert refusal["isError"]
    assert text_of(refusal) == f"HTTP 429 Too Many Requests\nRetry-After: 3\n{'x' * 1990}[redacted…"

    shop.answer("/drop", status=0)
    with pytest.raises(UpstreamError, match="broke"):
        await rig.call(spec, "delete", what="drop")
    assert [each.target for each in shop.received].count("/drop") == 1


async def test_redirects_stay_within_the_origin_and_repeat_no_write(rig, shop, elsewhere):
    shop.answer("/doc", document(PATHS))
    spec = spec_for(shop.answer("/old-doc", status=301, location="/doc"))
    shop.answer("/new", "here")
    for status, method, is_followed in [(302, "get", True), (307, "post", True), (302, "post", False)]:
        shop.answer("/old", status=status, location="/new")
        assert (await rig.text(spec, method, what="old") == '"here"') == is_followed
    away = shop.answer("/away", status=307, location=f"{elsewhere.url}/a")
    assert await rig.text(spec, "get", what="away") == f"HTTP 307 Temporary Redirect\nLocation: {elsewhere.url}/a"
    with pytest.raises(UpstreamError, match=r"HTTP 307.*If you trust"):
        await probe(spec_for(away), Host())
    assert not elsewhere.received


async def test_an_api_that_went_down_is_not_listed_as_up_until_it_answers(rig, tmp_path):
    (tmp_path / "doc.json").write_text(json.dumps(document(PATHS)))
    with rest_api() as shop:
        spec = spec_for(tmp_path / "doc.json", shop.url)
    await rig.pool.listing(AccountSpec(spec))
    with pytest.raises(UnreachableError):
        await rig.text(spec, "get", what="a")

    with pytest.raises(UnreachableError):
        await rig.pool.listing(AccountSpec(spec))
    with rest_api(shop.server_port) as shop:
        shop.answer("/", status=0)
        for _ in range(2):
            assert (await rig.pool.listing(AccountSpec(spec))).tools
    assert {(each.method, each.headers["authorization"]) for each in shop.received} == {("HEAD", None)}


async def test_a_document_cannot_lead_credentials_to_another_origin(rig, shop, elsewhere):
    def published(server):
        paths = {"/a": {"get": operation("get", servers=[{"url": server}])}}
        paths["/b"] = {"put": operation("put", body={"$ref": f"{elsewhere.url}/schema"})}
        return document(paths, servers=[{"url": server}])

    spec = spec_for(shop.answer("/docs/api", published("../v1")))
    await rig.call(spec, "get")
    shop.answer("/docs/api", published(elsewhere.url))
    with pytest.raises(UpstreamError, match=f"{elsewhere.url}.*not the document's own origin"):
        await rig.pool.listing(AccountSpec(spec))
    await rig.call(spec, "get")
    assert [each.target for each in shop.received] == ["/docs/api", "/v1/a"] * 2
    assert {each.headers["authorization"] for each in shop.received} == {f"Bearer {TOKEN}"}
    assert not elsewhere.received

    spec = spec_for(elsewhere.answer("/doc", published(elsewhere.url)), f"{shop.url}/v2")
    rig.pool.retain("acme", {})
    await rig.call(spec, "get")
    assert shop.received[-1].target == "/v2/a"
    assert [(each.target, each.headers["authorization"]) for each in elsewhere.received] == [("/doc", None)]


async def test_documents_that_are_not_read(shop, elsewhere, tmp_path):
    file, pipe, large = tmp_path / "api.json", tmp_path / "pipe", tmp_path / "large"
    file.write_text(json.dumps(document(PATHS)))
    os.mkfifo(pipe)
    large.write_bytes(b" " * (MAX_DOCUMENT_BYTES + 1))
    assert len((await probe(spec_for(file, shop.url), Host())).listing.tools) == 4
    for source, host_access, reason in [
        (file, False, "needs host access"),
        (pipe, True, "not a regular file"),
        (tmp_path / "gone", True, "No such file"),
        (large, True, "limit of 16 MiB"),
        (shop.answer("/large", large.read_bytes()), True, "limit of 16 MiB"),
    ]:
        with pytest.raises(UpstreamError, match=reason):
            await probe(spec_for(source, shop.url, host_access=host_access), Host())
    for url in ("", shop.url):
        with pytest.raises(AddressRefusedError):
            await probe(spec_for(f"{elsewhere.url}/doc", url, host_access=False), Host())
    assert not elsewhere.received
