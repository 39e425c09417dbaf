import json

import pytest
from hypothesis import given

from routerapp.catalog.decision import Scope
from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.names import MAX_NAME_LENGTH
from routerapp.catalog.options import ViewName
from routerapp.catalog.quirks import cursor_warning, result_for_gemini
from routerapp.core.results import text_result
from tests.catalog.builders import junk, seeded, server, view_of

COMPRESSED = [ViewName.ROUTER, ViewName.GROUPS]


@seeded
@given(junk("a"))
def test_gemini_gets_structured_content_with_any_json_but_an_object(value):
    for text in (json.dumps(value), f" {json.dumps(value, indent=1)}\n"):
        result = result_for_gemini(text_result(text))

        assert result["content"] == text_result(text)["content"]
        assert result.get("structuredContent") == (None if isinstance(value, dict) else {"result": text})


@pytest.mark.parametrize(
    "result",
    [
        text_result("[FILE] notes.txt"),
        text_result("42 files"),
        text_result("[1]") | {"structuredContent": {}},
        {"content": [{"type": "image", "data": "42"}, {"type": "text", "text": "42"}]},
        {"content": []},
        {"content": [42]},
        {"content": "42"},
    ],
)
def test_a_result_that_gemini_would_not_parse_is_left_alone(result):
    assert result_for_gemini(result) is result


@pytest.mark.parametrize(
    ("view", "loaded"),
    [
        (ViewName.ROUTER, ["get_tool_schema", "invoke_tool", "read_result"]),
        (ViewName.GROUPS, ["read", "read_result"]),
        (ViewName.FLAT, ["read_result"]),
    ],
)
def test_claude_code_loads_our_own_tools_at_once_and_may_defer_the_rest(view, loaded):
    tools = view_of(server("files", "read_file", "read_link"), view=view, max_result_tokens=500).tools

    assert [tool["name"] for tool in tools if tool.get("_meta") == {"anthropic/alwaysLoad": True}] == loaded


@pytest.mark.parametrize("view", COMPRESSED)
def test_the_instructions_name_the_servers_that_the_key_may_use(view):
    servers = [server("files", "read"), server("payroll", "pay"), server("new", status=ServerStatus.UNKNOWN)]
    narrow = Scope(filter=ToolFilter.of(None, ["payroll/*"]))

    assert "Servers: files, payroll, new." in view_of(*servers, view=view).instructions
    assert "Servers: files, new." in view_of(*servers, view=view, scope=narrow).instructions
    assert "Servers" not in view_of(view=view).instructions


@pytest.mark.parametrize("view", COMPRESSED)
def test_the_instructions_count_the_servers_that_do_not_fit(view):
    instructions = view_of(*(server(f"team-{number:03}", "read") for number in range(500)), view=view).instructions

    assert instructions.endswith("team-003 and 496 more." if view == "router" else "team-029 and 470 more.")
    assert len(instructions) < 450


def test_cursor_drops_a_name_from_60_characters_on():
    fits, too_long = "a" * 46, "b" * 47

    warning = cursor_warning("toolcrib-acme", [{"name": fits}, {"name": too_long}])

    assert warning.endswith(f": {too_long}.")
    assert fits not in warning
    assert cursor_warning("toolcrib", [{"name": "c" * MAX_NAME_LENGTH}]) == ""
    assert cursor_warning("toolcrib-acme", [{"name": too_long}] * 60).endswith(" and 10 more.")
