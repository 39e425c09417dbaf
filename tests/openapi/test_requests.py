"""Arguments as a request."""

import email
import email.policy
import itertools
import random
from urllib.parse import parse_qsl, unquote

import pytest

from routerapp.upstream.openapi.styles import ArgumentError
from tests.openapi.documents import TEXT, converted, document, operation, parameter, request_for, schema_of

VALUES = ("a b", ["a", "b,c"], {"R": 1, "G": True})


@pytest.mark.parametrize(
    ("place", "style", "explode", "expected"),
    [
        ("path", None, None, "a%20b a,b%2Cc R,1,G,true"),
        ("path", "simple", True, "a%20b a,b%2Cc R=1,G=true"),
        ("path", "label", False, ".a%20b .a,b%2Cc .R,1,G,true"),
        ("path", "label", True, ".a%20b .a.b%2Cc .R=1.G=true"),
        ("path", "matrix", False, ";v=a%20b ;v=a,b%2Cc ;v=R,1,G,true"),
        ("path", "matrix", True, ";v=a%20b ;v=a;v=b%2Cc ;R=1;G=true"),
        ("query", None, None, "v=a%20b v=a&v=b%2Cc R=1&G=true"),
        ("query", "form", False, "v=a%20b v=a,b%2Cc v=R,1,G,true"),
        ("query", "spaceDelimited", None, "v=a%20b v=a%20b%2Cc v=R%201%20G%20true"),
        ("query", "pipeDelimited", None, "v=a%20b v=a%7Cb%2Cc v=R%7C1%7CG%7Ctrue"),
        ("query", "deepObject", True, "v=a%20b v%5B0%5D=a&v%5B1%5D=b%2Cc v%5BR%5D=1&v%5BG%5D=true"),
        ("header", None, None, "a b a,b,c R,1,G,true"),
        ("cookie", "form", False, "v=a%20b v=a,b%2Cc v=R,1,G,true"),
    ],
)
def test_styles(place, style, explode, expected):
    given = {name: value for name, value in {"style": style, "explode": explode}.items() if value is not None}
    api = converted(
        document({"/{v}" if place == "path" else "/": {"get": operation("get", parameter("v", place, **given))}})
    )
    made = [request_for(api, "get", v=value) for value in VALUES]
    written = (each.path[1:] + each.query + each.headers.get("v", "") + each.headers.get("cookie", "") for each in made)
    assert " ".join(written) == expected


def test_no_value_in_any_style_leaves_its_place():
    chance, sent = random.Random(28), 0
    pieces = [*"/\\?#&=;,|.%[] ", "", "..", "%2e", "\r\n", "owner", "Owner", "x"]

    def text():
        return "".join(chance.choices(pieces, k=chance.randint(1, 2)))

    in_query = ("form", "spaceDelimited", "pipeDelimited", "deepObject")
    for path_style, style, explode in itertools.product(("simple", "label", "matrix"), in_query, (True, False)):
        how = {"style": style, "explode": explode}
        parameters = [parameter("p", "path", style=path_style, explode=explode), parameter("q", **how)]
        parameters += [parameter("H", "header", explode=explode), parameter("owner")]
        form = {"media": "application/x-www-form-urlencoded", "encoding": {"f": how}}
        add = operation("add", *parameters, body={"properties": {"f": {}, "x": TEXT}}, **form)
        api = converted(document({"/a/{p}/b": {"post": add}}))
        for name in "pqHf" * 50:
            value = chance.choice([text(), [text(), text()], {text(): text()}, {text(): {text(): [text()]}}])
            try:
                made = request_for(api, "add", **dict.fromkeys(["p", "H", "owner", "x"], "ours") | {name: value})
            except ArgumentError:
                continue
            sent += 1
            _, first, middle, last = made.path.split("/")
            assert (first, last) == ("a", "b")
            assert middle
            assert not set("?#\\ ") & set(middle)
            assert not {".", ".."} & set(unquote(middle).split("/"))
            assert list(made.headers) == ["accept", "h", "content-type"]
            assert made.headers["h"].isprintable()
            for written, field in ((made.query, "owner"), (made.content.decode(), "x")):
                pairs = parse_qsl(written, keep_blank_values=True)
                assert [each for key, each in pairs if key.lower().partition("[")[0] == field] == ["ours"]
    assert sent > 4000


def test_each_body_is_sent_as_its_own_media_type():
    fields = {"properties": {"name": TEXT, "tags": {"type": "array"}, "meta": {}, "file": {"format": "binary"}}}
    form, deep = "application/x-www-form-urlencoded", {"meta": {"style": "deepObject"}}
    operations = [
        operation("form", body=fields, media=form),
        operation("deep", body=fields, media=form, encoding=deep),
        operation("parts", body=fields, media="multipart/form-data"),
        operation("patch", body=fields, media="application/merge-patch+json"),
        operation("list", body={"type": "array"}),
        operation("raw", body={"format": "binary"}, media="*/*"),
    ]
    api = converted(document({f"/{number}": {"post": each} for number, each in enumerate(operations)}))

    def sent(tool, /, **arguments):
        made = request_for(api, tool, **arguments)
        return made.headers["content-type"], made.content

    given = {"name": "a&b=é", "tags": [1, 2], "meta": {"k": [True]}, "file": None}
    start = b"name=a%26b%3D%C3%A9&tags=1&tags=2&meta"
    assert sent("form", **given) == (form, start + b"=%7B%22k%22%3A%5Btrue%5D%7D")
    assert sent("deep", **given) == (form, start + b"%5Bk%5D%5B0%5D=true")
    assert sent("patch", name=None) == ("application/merge-patch+json", b'{"name":null}')
    assert sent("list", body=[]) == ("application/json", b"[]")
    assert sent("raw", body="data:;base64,AP8=") == ("application/octet-stream", b"\0\xff")

    kind, content = sent("parts", **given | {"file": "data:image/png;name=a%22%0D%0A.png;base64,AP8="})
    message = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + content, policy=email.policy.HTTP)
    assert [
        (part.get_filename(), part["content-type"], part.get_payload(decode=True)) for part in message.iter_parts()
    ] == [
        (None, None, "a&b=é".encode()),
        (None, None, b"1"),
        (None, None, b"2"),
        (None, "application/json", b'{"k":[true]}'),
        ("a%22%0D%0A.png", "image/png", b"\0\xff"),
    ]
    assert "base64" in schema_of(api, "parts")["properties"]["file"]["description"]


def test_a_path_argument_reaches_no_other_operation():
    names = {
        "/users": "all",
        "/users/{id}": "one",
        "/users/me": "me",
        "/users/{id}/keys": "keys",
        "/users/{id}:wipe": "wipe",
    }
    api = converted(document({path: {"get": operation(name)} for path, name in names.items()}))
    assert request_for(api, "one", id="team/a b?c#d%").path == "/users/team%2Fa%20b%3Fc%23d%25"
    assert request_for(api, "keys", id="me").path == "/users/me/keys"
    refusals = {"ME": "operation, me", "7/keys": "operation, keys", "7:wipe": "operation, wipe", "\ud800": "Unicode"}
    refusals |= dict.fromkeys(["", "/", None], "needs a value") | dict.fromkeys(
        ["..", "../a", "%2e%2e", "..;"], "cannot be"
    )
    for value, reason in refusals.items():
        with pytest.raises(ArgumentError, match=reason):
            request_for(api, "one", id=value)
    with pytest.raises(ArgumentError, match='no argument "Host"'):
        request_for(api, "all", Host="a")


@pytest.mark.parametrize("media", ["application/json", "application/x-www-form-urlencoded", "multipart/form-data"])
def test_an_undeclared_name_cannot_pass_for_a_declared_one(media):
    add = operation("add", parameter("team"), body={"properties": {"user_id": TEXT, "tag[a]": TEXT}}, media=media)
    api = converted(document({"/": {"post": add}}))
    for name in ("USER_ID", "u\u017fer_id", "user_id[]", "user.id", " user_id", "Team", "_method", ".method"):
        with pytest.raises(ArgumentError, match="could take"):
            request_for(api, "add", user_id="ada", **{name: "eve"})
    harmless = dict.fromkeys(["user", "method", "tag[a]", "tag[b]"], "eve")
    assert request_for(api, "add", **harmless).content.count(b"eve") == 4


def test_a_key_of_an_exploded_object_cannot_pass_for_another_parameter():
    api = converted(document({"/?mode=safe": {"get": operation("get", parameter("q"), parameter("owner"))}}))
    for name in ("Owner", "MODE", "mode[]"):
        with pytest.raises(ArgumentError, match="another parameter"):
            request_for(api, "get", q={name: "eve"})
    assert request_for(api, "get", q={"q": 1, "own": 2}).query == "mode=safe&q=1&own=2"


def test_a_whole_number_is_written_without_a_fraction():
    made = request_for(
        converted(document({"/{id}": {"get": operation("get", parameter("n"))}})), "get", id=7.0, n=[2.0, 2.5, 1e300]
    )
    assert f"{made.path}?{made.query}".startswith("/7?n=2&n=2.5&n=1e")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"meta": {"_method": "DELETE"}}, "another field"),
        ({"meta": {"owner": "eve"}}, "another field"),
        ({"meta": {"Owner": "eve"}}, "another field"),
        ({"q": {".method": "DELETE"}}, "another parameter"),
        ({"q": [0] * 10_001}, "10,000 values"),
        ({"owner": [0] * 10_001}, "10,000 values"),
        ({"q": {"k" * 201: 1}}, "200 characters"),
        ({"q": "x" * 60_000}, "query would be longer"),
        ({"id": "x" * 8001}, "path would be longer"),
    ],
)
def test_arguments_that_would_set_another_field_or_multiply(arguments, reason):
    form = {"media": "application/x-www-form-urlencoded", "encoding": {"meta": {"style": "form"}}}
    add = operation("add", parameter("q"), body={"properties": {"owner": TEXT, "meta": {}}}, **form)
    with pytest.raises(ArgumentError, match=reason):
        request_for(converted(document({"/{id}": {"post": add}})), "add", **{"id": 1} | arguments)
