"""A document as a listing."""

import json
import random

import pytest
import yaml

from routerapp.catalog.schemas.validation import Checker, InvalidArgumentsError
from routerapp.core import yaml_json
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.openapi import document as documents
from routerapp.upstream.openapi.document import Document
from routerapp.upstream.openapi.schemas import Schemas
from routerapp.upstream.openapi.styles import ArgumentError
from tests.openapi.documents import TEXT, converted, document, operation, parameter, ref, request_for, schema_of

SWAGGER = """\
swagger: 2.0
info: {title: Lights, version: 2026-01-31}
host: lights.example
schemes: [http, https]
basePath: /v2
paths:
  /lights/{id}:
    parameters:
      - &id {name: id, in: path, type: integer, minimum: 0, exclusiveMinimum: true}
    get:
      parameters:
        - {<<: *id, name: near, in: query}
        - {name: on, in: query, type: array, items: {type: string, enum: [on, no, 1:30, 007, 2026-01-31]}}
        - {name: tag, in: query, type: array, collectionFormat: multi}
      responses: {200: {description: Fine}}
    put:
      parameters: [{name: light, in: body, required: true, schema: {$ref: "#/definitions/404"}}]
    post:
      parameters: [{name: photo, in: formData, type: file, required: true}]
definitions:
  404: {properties: {1: {type: boolean, x-nullable: true}}}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_swagger_in_yaml_as_people_save_it(encoding):
    api = converted(SWAGGER.replace("\n", "\r\n").encode(encoding))
    assert (api.server, api.info) == ("https://lights.example/v2", {"name": "Lights", "version": "2026-01-31"})
    read = schema_of(api, "get_lights_id")["properties"]
    assert read["id"] == read["near"] == {"type": "integer", "exclusiveMinimum": 0}
    assert read["on"]["items"]["enum"] == ["on", "no", "1:30", "007", "2026-01-31"]
    assert request_for(api, "get_lights_id", id=1, on=["on", "no"], tag=["a", "b"]).query == "on=on,no&tag=a&tag=b"
    assert schema_of(api, "put_lights_id")["properties"]["1"] == {"type": ["boolean", "null"]}
    assert request_for(api, "put_lights_id", id=1, **{"1": True}).content == b'{"1":true}'
    assert b'name="photo"; filename="photo"' in request_for(api, "post_lights_id", id=1, photo="x").content
    assert [tool["name"] for tool in api.tools if tool.get("annotations") == {"readOnlyHint": True}] == [
        "get_lights_id"
    ]


def test_yaml_reads_back_any_json_value():
    chance = random.Random(28)
    scalars = [None, True, False, 0, -7, 1.5, "", "on", "null", "12", "a: b", "é\n", "2026-01-31", "~", " #"]

    def value(depth):
        kind = chance.choice("sld" if depth else "s")
        items = [value(depth - 1) for _ in range(chance.randrange(4))] if kind != "s" else []
        keys = map(str, chance.sample(scalars, 4))
        return {"s": chance.choice(scalars), "l": items, "d": dict(zip(keys, items, strict=False))}[kind]

    for _ in range(200):
        shared = value(3)
        expected = {"a": shared, "again": shared}
        assert yaml_json.decode(yaml.safe_dump(expected, default_flow_style=chance.random() < 0.5)) == expected


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (BOMB, "aliases repeat more than the limit of 16 MiB"),
        ("a: &a [*a]", "an alias names no earlier value in line 1"),
        ("a: " + "[" * 5000, "nest(ed|ing) de"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)), "nested deeper"),
        ("a: 1\nhunter2: [", "not valid YAML: .* in line 3"),
        ("a: 1\n---\nb: 2", "several YAML documents"),
        ('{"openapi": ', "not valid JSON"),
        ("<!doctype html>", "a web page"),
        ("hunter2", "not an OpenAPI document"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_document_is_refused_with_its_cause_and_none_of_its_text(text, reason):
    with pytest.raises(UpstreamError, match=reason) as refusal:
        converted(text.encode())
    assert "hunter2" not in str(refusal.value)


def test_circular_and_nested_references_and_all_of():
    node = {"type": "object", "properties": {"children": {"type": "array", "items": ref("Alias")}, "id": ref("Id")}}
    named = {"properties": {"name": TEXT, "made": {**TEXT, "readOnly": True}}, "required": ["name", "made"]}
    owner = {"properties": {"owner": {"allOf": [ref("Named")], "nullable": True}}}
    schemas = {"Node": node, "Alias": ref("Node"), "Id": {"type": "integer"}, "Named": named, "Unused": node}
    body = {"allOf": [ref("Named"), {"allOf": [ref("Alias"), owner]}]}
    api = converted(document({"/": {"post": operation("add", body=body)}}, components={"schemas": schemas}))
    schema = schema_of(api, "add")
    assert (set(schema["properties"]), schema["required"]) == ({"name", "children", "id", "owner"}, ["name"])
    assert (schema["properties"]["id"], set(schema["$defs"])) == ({"type": "integer"}, {"Alias", "Node", "Named"})
    checker = Checker(schema)
    checker.check({"name": "a", "owner": None, "children": [{"children": [{"id": 1}]}]})
    with pytest.raises(InvalidArgumentsError):
        checker.check({"name": "a", "children": [{"children": [{"id": "one"}]}]})


def test_references_that_multiply_stay_small_or_are_refused(monkeypatch):
    schemas = {f"S{n}": {"properties": {"a": ref(f"S{n + 1}"), "b": ref(f"S{n + 1}")}} for n in range(60)}
    components = {"schemas": schemas | {"S60": {"description": "x" * 300_000}}}
    paths = {f"/{n}": {"post": operation(f"add{n}", body=ref("S0"))} for n in range(50)}
    schema = schema_of(converted(document(paths, components=components)), "add0")
    assert len(json.dumps(schema)) < 10_000
    assert schema["$defs"]["S60"] == {}
    monkeypatch.setattr(documents, "MAX_LISTING_BYTES", 100_000)
    with pytest.raises(UpstreamError, match="With its references filled in"):
        converted(document(paths, components=components))


def test_an_operation_that_cannot_be_converted_is_left_out_by_name():
    paths = {
        "/a": {
            "get": operation("works", responses={"200": {"$ref": "other.yaml#/Fine"}}),
            "put": operation("external", body={"properties": {"a": {"$ref": "other.yaml#/A"}}}),
            "post": operation("dangling", ref("Gone", "parameters")),
            "patch": operation("circular", ref("Loop", "parameters")),
            "delete": operation("moved", servers=[{"url": "/v0"}]),
        },
        "/b": {"get": operation("works"), "put": operation("bad/header", parameter("a\nb", "header"))},
        "/../admin": {"get": operation("escapes")},
        "@other.example/": {"get": operation("host")},
        "/c": {"$ref": "paths/c.yaml"},
    }
    api = converted(document(paths, components={"parameters": {"Loop": ref("Loop", "parameters")}}))
    assert [tool["name"] for tool in api.tools] == ["works", "get_b"]
    assert set(api.left_out) == {"external", "dangling", "circular", "moved", "bad_header", "escapes", "host", "/c"}
    assert api.left_out["external"] == 'It refers to "other.yaml#/A", which is not fetched.'


def test_a_quoted_bound_becomes_a_number_and_any_other_is_left_out():
    schemas = Schemas(Document(b"openapi: 3.0.3"))
    bounds = {"maximum": "100", "exclusiveMaximum": True, "minimum": "0.5", "multipleOf": "n/a", "maxLength": None}

    assert schemas.convert(bounds).schema == {"exclusiveMaximum": 100, "minimum": 0.5}


@pytest.mark.parametrize(
    ("text", "cause"), [("a:\n\tb: 1", "not tabs"), ("a:\xa01\nb: 2", "no-break"), ("```yaml\na: 1\n```", "``` lines")]
)
def test_a_slip_in_yaml_that_is_hard_to_see_is_named(text, cause):
    with pytest.raises(UpstreamError, match=cause):
        Document(text.encode())


def test_one_name_in_two_places_and_parameters_of_the_path_item():
    shared = [parameter("id", "path"), parameter("limit"), parameter("body")]
    own = parameter("id"), parameter("id", "header"), parameter("limit", schema={"type": "integer"})
    item = {"parameters": shared, "put": operation("set", *own, body={"properties": {"id": TEXT}})}
    api = converted(document({"/items/{id}": item}))
    properties = schema_of(api, "set")["properties"]
    assert set(properties) == {"id", "query_id", "header_id", "limit", "query_body", "body"}
    assert properties["limit"] == {"type": "integer"}
    made = request_for(api, "set", id="a", query_id="b", header_id="c", query_body="d", body={"id": "e"})
    assert (made.path, made.query, made.headers["id"], made.content) == ("/items/a", "id=b&body=d", "c", b'{"id":"e"}')


def test_no_damage_to_a_document_gets_past_a_plain_refusal():
    chance = random.Random(28)
    body = {"allOf": [ref("A")], "properties": {"f": {"format": "binary"}, "a": ref("A")}, "required": ["f"]}
    add = operation(
        "add", ref("P", "parameters"), body=body, media="multipart/form-data", encoding={"a": {"style": "form"}}
    )
    components = {
        "schemas": {"A": {"properties": {"a": ref("A")}, "nullable": True}},
        "parameters": {"P": parameter("id", "path")},
    }
    servers = [{"url": "/{v}", "variables": {"v": {"default": "1"}}}]
    sources = [document({"/a/{id}": {"post": add}}, components=components, servers=servers), yaml_json.decode(SWAGGER)]
    junk = [None, True, 7, "", "#", "{", "\ud800", [], [[]], [{}], {}, {"$ref": "#"}, {"$ref": 7}, {"$ref": []}]
    built = 0
    for _ in range(3000):
        node = source = json.loads(json.dumps(chance.choice(sources)))
        while True:
            key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[key], dict | list) and node[key]) or chance.random() < 0.1:
                break
            node = node[key]
        node[key] = chance.choice(junk)
        try:
            api = converted(source)
            for tool in api.tools:
                built += bool(request_for(api, tool["name"], **dict.fromkeys(tool["inputSchema"]["properties"], "x")))
        except (UpstreamError, ArgumentError):
            continue
    assert built > 3000
