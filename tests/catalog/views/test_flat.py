import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_types import _v2025_11_25 as strict

from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.options import SchemaStyle, ViewName
from routerapp.catalog.schemas.validation import InvalidArgumentsError
from routerapp.core.wire import encode
from tests.catalog.builders import TEXT, definition, junk, look_up, names, seeded, server, text_of, view_of

KEYWORDS = (
    *("a", "type", "properties", "required", "items", "$ref", "$defs", "$schema", "$id", "anyOf", "allOf", "oneOf"),
    *("enum", "default", "description", "title", "pattern", "minimum", "minItems", "maxLength", "multipleOf"),
    *("additionalProperties", "readOnlyHint", "src"),
)


def flat(*servers):
    return view_of(*servers, view=ViewName.FLAT)


def test_a_tool_is_listed_as_itself_under_its_prefix():
    tool = definition("read", "Read.", path=TEXT) | {"outputSchema": {"type": "object"}, "_meta": {"a": 1}, "new": 1}
    assert flat(server("files", tool, prefix="f")).tools == [tool | {"name": "f_read"}]
    assert flat(server("files", tool, prefix="")).tools == [tool]


def test_awkward_and_colliding_names_all_lead_to_their_own_tools():
    view = flat(
        server("a", "b_c", "x.y z", "n" * 70, "n" * 71),
        server("a_b", "c"),
        server("one", "search", prefix=""),
        server("two", "search", prefix=""),
    )
    assert [view.resolve(name, {}).tool for name in names(view)] == list(view.catalog.tools())
    assert "a_x_y_z" in names(view)
    assert max(map(len, names(view))) == 48


def test_a_filtered_tool_is_denied_with_the_error_of_an_absent_one():
    denied = flat(server("files", "read", "reap", filter=ToolFilter(disabled=("reap",)))).resolve("files_reap", {})
    invalid = flat(server("files", "read")).resolve("files_reap", {})
    assert denied.result.as_json() == invalid.result.as_json()
    assert (denied.status, denied.server, denied.tool, invalid.status) == ("denied", "files", "reap", "invalid")


def test_instructions_carry_each_servers_own_and_name_those_in_trouble():
    view = flat(server("files", "read", instructions="Be brief."), server("crm", status=ServerStatus.NEEDS_SIGN_IN))
    assert view.instructions == "Servers that cannot be called now: crm (needs sign-in).\n\n## files\nBe brief."
    assert view.resolve("crm_find", {}).status == "failed"


@pytest.mark.parametrize(
    "fields", [{}, {"inputSchema": {}}, {"inputSchema": None, "description": 5, "annotations": []}]
)
def test_a_tool_without_a_schema_takes_any_object(fields):
    view = flat(server("odd", {"name": "tool", **fields}))
    assert view.tools == [{"name": "odd_tool", "inputSchema": {"type": "object"}}]
    assert view.resolve("odd_tool", {}).tool.check({"a": 1}) == {"a": 1}


@pytest.mark.parametrize("inner", [{"$ref": "#/absent"}, {"pattern": "(?P<python>a)"}, {"type": "text"}, {"id": "a"}])
def test_an_output_schema_that_a_client_could_not_compile_is_left_out(inner):
    tool = {"name": "tool", "outputSchema": {"type": "object", "properties": {"a": inner}}}
    assert "outputSchema" not in flat(server("odd", tool)).tools[0]


@settings(seeded, max_examples=200)
@given(junk(*KEYWORDS), st.dictionaries(st.sampled_from(KEYWORDS), junk(*KEYWORDS), max_size=4))
def test_no_malformed_tool_spoils_any_view(value, keywords):
    odd = dict.fromkeys(("title", "description", "annotations", "icons", "_meta", "execution"), value)
    nested = {"type": "object", "properties": {"a": keywords}, "required": ["a"]}
    tools = [
        odd | {"name": f"t_{number}\ud800", "inputSchema": schema, "outputSchema": schema}
        for number, schema in enumerate([value, keywords, nested])
    ]
    views = {name: view_of(server("odd", *tools), view=name, schema_style=SchemaStyle.SIGNATURE) for name in ViewName}
    for view in views.values():
        assert strict.ListToolsResult.model_validate_json(encode({"tools": view.tools}), strict=True).tools
    assert look_up(views["router"], query="odd").count("odd/") == 3
    assert "t_2" in text_of(views["groups"].resolve("t", {"command": "help"}))
    for tool in views["flat"].catalog.tools():
        try:
            assert isinstance(tool.check({"a": value}), dict)
        except InvalidArgumentsError as error:
            assert views["flat"].explain_invalid(tool, error)["isError"]  # noqa: PT017
