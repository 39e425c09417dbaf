"""Schemas, names, arguments and results as real servers and models write them."""

import json
import re
import socket

import jsonschema_rs
import pytest

from tests.catalog.builders import INTEGER, TEXT, definition
from tests.servers.launch import text_of

DRAFT_04, DRAFT_07 = "http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema#"
TREE = {"type": "object", "properties": {"name": TEXT, "children": {"items": {"$ref": "#/$defs/tree"}}}}
ORDER = definition(
    "order",
    required=["item", "count"],
    item=TEXT,
    count=INTEGER,
    gift={"type": "boolean"},
    tags={"type": "array", "items": TEXT},
    address={"type": "object"},
    code={"type": ["string", "integer"]},
)


def taking(schema, name="tool", **root):
    return {"name": name, "inputSchema": {"type": "object", "properties": {"a": schema}, **root}}


def forwarded(tenant, server="sample"):
    return [call["params"].get("arguments") for call in tenant.received(server)]


@pytest.mark.parametrize(
    ("tool", "good", "bad"),
    [
        (taking({"minimum": 0, "exclusiveMinimum": True}, **{"$schema": DRAFT_04}), 1, 0),
        (taking({"items": [TEXT], "additionalItems": False}, **{"$schema": DRAFT_07}), ["x"], ["x", "y"]),
        (
            taking({"$ref": "#/$defs/tree"}, **{"$defs": {"tree": TREE}}),
            {"children": [{"children": [{"name": "leaf"}]}]},
            {"children": [{"children": [{"name": []}]}]},
        ),
        (taking({"$ref": "#/definitions/size"}, definitions={"size": {"enum": ["S"]}, "unused": TEXT}), "S", "XL"),
        (taking({"type": "string", "pattern": r"^\p{L}+$"}), "Žofie", "R2D2"),
    ],
    ids=["draft-04", "draft-07", "recursive", "definitions", "unicode-class"],
)
def test_a_schema_is_read_in_its_own_dialect_and_returned_with_the_same_meaning(tenant, tool, good, bad):
    tenant.add_listing("sample", [tool])
    client = tenant.client()

    assert client.invoke("tool", {"a": bad})["isError"]
    client.invoke("tool", {"a": good})
    assert forwarded(tenant) == [{"a": good}]
    reply = text_of(client.call("get_tool_schema", {"server": "sample", "tools": ["tool"]}))
    returned = jsonschema_rs.validator_for(json.loads(reply)[0]["inputSchema"], offline=True)
    assert (returned.is_valid({"a": good}), returned.is_valid({"a": bad})) == (True, False)
    assert "unused" not in reply


def test_a_tool_with_an_unusable_schema_is_flagged_and_forwarded_and_nothing_is_fetched(tenant, tmp_path):
    refusing = tmp_path / "refusing.json"
    refusing.write_text('{"not": {}}')
    with socket.create_server(("127.0.0.1", 0)) as listener:
        schemas = {
            "invalid": {"type": "whole number"},
            "on_the_web": {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"},
            "in_a_file": {"$ref": refusing.as_uri()},
        }
        tenant.add_listing("sample", [taking(each, name) for name, each in (schemas | {"sound": INTEGER}).items()])
        client = tenant.client()

        for name in [*schemas, "sound"]:
            client.invoke(name, {"a": name})

        assert forwarded(tenant) == [{"a": name} for name in schemas]
        assert re.findall(r"Calls to (\w+) are forwarded unvalidated", tenant.cli("doctor", "--json")) == list(schemas)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_an_odd_result_is_relayed_whole(tenant, era):
    promised = {"type": "object", "properties": {"total": INTEGER}, "required": ["total"]}
    tenant.add_listing("sample", [definition("result") | {"outputSchema": promised}], "--direct-tools", "result")
    client = tenant.client(era)
    results = [
        {"content": [], "structuredContent": {"total": "many"}},
        {"structuredContent": {"total": 3}},
        {"content": [{"type": "hologram", "depth": 3}, {"type": "text", "text": "hi", "mood": 1}], "vendor": {"a": 1}},
    ]

    for result in results:
        assert client.invoke("result", {"result": result}).items() >= result.items()
        assert client.call("sample_result", {"result": result}).items() >= result.items()

    assert {row["status"] for row in tenant.audit()} == {"ok"}


def test_clashing_and_unsafe_names_all_reach_their_own_tool(tenant):
    servers = {"a": ["b_c", "search", "v1.list", "v1 list", "x" * 70, "x" * 69 + "y"], "a_b": ["c", "search"]}
    for server, names in servers.items():
        tenant.add_listing(server, [definition(name) for name in names])
    router, flat = tenant.client(), tenant.client(key=tenant.add_key("flat", "--view", "flat"))
    exposed = [tool["name"] for tool in flat.tools()]

    for name in exposed:
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name)
        flat.call(name)
    for server, names in servers.items():
        for name in names:
            router.invoke(name, server=server)
        assert [call["params"]["name"] for call in tenant.received(server)] == names * 2

    tenant.add_listing("later", [definition("search")])
    assert [tool["name"] for tool in flat.tools()] == [*exposed, "later_search"]


def test_quoted_values_are_converted_only_where_no_string_is_allowed(tenant, era):
    tenant.add_listing("sample", [ORDER])
    quoted = {"item": "5", "count": "5", "gift": "true", "tags": '["7"]', "address": '{"zip": "1"}', "code": "5"}

    tenant.client(era).invoke("order", json.dumps(quoted))

    assert forwarded(tenant) == [quoted | {"count": 5, "gift": True, "tags": ["7"], "address": {"zip": "1"}}]


def test_a_value_is_converted_only_once(tenant):
    tenant.add_listing("sample", [ORDER])

    result = tenant.client().invoke("order", {"item": "tea", "count": '"5"'})

    assert "count must be of type integer" in text_of(result)
    assert forwarded(tenant) == []


@pytest.mark.parametrize("arguments", [{}, {"arguments": None}, {"arguments": {}}], ids=["absent", "null", "empty"])
def test_no_arguments_count_as_empty_and_a_failure_names_each_problem(tenant, arguments):
    tenant.add_listing("sample", [ORDER, definition("menu")], "--direct-tools", "*")
    client = tenant.client()

    def both_ways(tool):
        routed = client.call("invoke_tool", {"server": "sample", "tool": tool, **arguments})
        return routed, client.request("tools/call", {"name": f"sample_{tool}", **arguments})

    for result in both_ways("order"):
        complaint, *_, schema = text_of(result).splitlines()
        assert result["isError"]
        assert complaint == "Invalid arguments: item is required; count is required."
        assert json.loads(schema) == ORDER["inputSchema"]
    both_ways("menu")

    assert forwarded(tenant) == [{}, {}]
    assert [row["status"] for row in tenant.audit()] == ["ok", "ok", "invalid", "invalid"]


@pytest.mark.parametrize("view", ["router", "groups"])
def test_our_own_tools_have_flat_schemas_and_promise_no_output(tenant, view):
    union = taking(TEXT, "either", oneOf=[{"required": ["a"]}, {"required": ["b"]}])
    tenant.add_listing("sample", [union | {"outputSchema": {"type": "object"}}])
    tenant.set("--view", view)

    tools = tenant.client().tools()

    assert {tool["inputSchema"]["type"] for tool in tools} == {"object"}
    assert not re.search("oneOf|anyOf|allOf|outputSchema", json.dumps(tools))


def test_no_validate_forwards_any_object_as_it_is(tenant):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n", "m"]}
    tenant.add_listing("sample", [{"name": "strict", "inputSchema": schema}], "--no-validate")
    client = tenant.client()

    assert "isError" not in client.invoke("strict", {"n": "1"})
    assert client.invoke("strict", [1])["isError"]
    tenant.change("set", "sample", "--validate")
    assert client.invoke("strict", {"n": "1"})["isError"]

    assert [call["params"]["arguments"] for call in tenant.received()] == [{"n": "1"}]
