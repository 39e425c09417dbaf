"""What some clients cut or refuse in a tool list."""

import json

import pytest

from tests.servers.launch import text_of

CHOICE = {"type": "object", "oneOf": [{"required": ["id"]}, {"required": ["name"]}]}


@pytest.fixture
def many_tools(tenant, tmp_path):
    definition = {"description": "Find a record.", "inputSchema": CHOICE, "outputSchema": {"type": "object"}}
    tools = [{"name": f"records_find_kind_{number}", **definition} for number in range(300)]
    (path := tmp_path / "tools.json").write_text(json.dumps(tools))
    tenant.add_sample(sample=["--tools", path])
    assert not tenant.client().invoke("records_find_kind_0", {"id": 1}).get("isError")


def test_a_large_catalog_fits_2048_characters_after_the_usage_and_the_rest_can_be_looked_up(tenant, many_tools):
    client = tenant.client()

    description = client.tools()[0]["description"]

    assert len(description) <= 2048
    assert description.index("invoke_tool") < description.index("sample")
    assert "records_find_kind_299" in text_of(client.call("get_tool_schema", {"server": "sample"}))


@pytest.mark.parametrize("view", ["router", "groups"])
def test_our_own_tools_have_flat_schemas_and_no_output_schema(tenant, many_tools, view):
    tools = tenant.client(key=tenant.add_key(view, "--view", view)).tools()

    assert {tool["inputSchema"]["type"] for tool in tools} == {"object"}
    assert not [tool for tool in tools if tool["inputSchema"].keys() & {"oneOf", "anyOf", "allOf"}]
    assert not [tool for tool in tools if "outputSchema" in tool]
