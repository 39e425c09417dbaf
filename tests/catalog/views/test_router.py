import json
from dataclasses import replace

import pytest

from routerapp.catalog.decision import Scope
from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.options import SchemaStyle
from routerapp.catalog.schemas.validation import InvalidArgumentsError
from routerapp.catalog.views.outcomes import Invocation, Reply
from tests.catalog.builders import INTEGER, TEXT, definition, invoke, look_up, names, server, text_of, view_of

READ = definition("read_file", "Read a file. Any size.", required=["path"], path=TEXT, head=INTEGER)
FILES = server("files", READ, "write_file", description="Our disk", instructions="Paths are absolute.")
VIEW = view_of(FILES, server("mail", "send"))


def test_there_are_two_tools_with_flat_schemas():
    lookup, invoker = VIEW.tools
    assert names(VIEW) == ["get_tool_schema", "invoke_tool"]
    assert lookup["annotations"] == {"readOnlyHint": True}
    assert "annotations" not in invoker
    assert "call directly" in invoker["description"]
    for tool in VIEW.tools:
        assert "outputSchema" not in tool
        assert tool["inputSchema"].keys() <= {"type", "properties", "required"}


def test_invoke_tool_is_read_only_for_a_read_only_key():
    assert view_of(FILES, scope=Scope(read_only=True)).tools[1]["annotations"] == {"readOnlyHint": True}


def test_schemas_come_as_one_compact_array():
    assert look_up(VIEW, server="files", tools=["read_file"]) == json.dumps([READ], separators=(",", ":"))


@pytest.mark.parametrize(
    "arguments",
    [
        {"server": "files", "tools": '["read_file"]'},
        {"server": "files", "tools": "read_file", "query": None},
        {"server": "files", "tool": "read_file"},
        {"server": "files", "tools": ["files/read_file"]},
        {"server": "", "tools": ["files/read_file"]},
        {"tools": ["read_file", "read_file"]},
    ],
)
def test_a_look_up_takes_the_forms_that_models_send(arguments):
    assert json.loads(look_up(VIEW, **arguments)) == [READ]


@pytest.mark.parametrize("arguments", [{"server": 5}, {"tools": [1]}, {"q": "x"}, [], "{", {"tools": "a," * 300 + "b"}])
def test_a_malformed_look_up_is_an_error_that_the_model_can_read(arguments):
    assert VIEW.resolve("get_tool_schema", arguments).result["isError"]


def test_an_unknown_name_gets_the_nearest_and_spoils_no_other():
    reply = VIEW.resolve("get_tool_schema", {"server": "files", "tools": ["wirte_file", "read_file"]})
    unknown, known = json.loads(text_of(reply))
    assert "isError" not in reply.answer()
    assert "Did you mean write_file" in unknown["error"]
    assert known == READ


def test_signatures_replace_json_in_look_ups_and_complaints():
    view = view_of(FILES, schema_style=SchemaStyle.SIGNATURE)
    signature = "read_file({path: string, head?: integer})"
    assert look_up(view, server="files", tools=["read_file"]) == f"{signature}\nRead a file. Any size."
    result = view.explain_invalid(view.catalog.find("files", "read_file"), InvalidArgumentsError("x"))
    assert result["content"][0]["text"].endswith(signature)


def test_a_server_alone_gives_its_instructions_and_a_line_for_each_tool():
    lines = "read_file(path: string, head?: integer): Read a file.\nwrite_file()"
    assert look_up(VIEW, server="files") == f"Paths are absolute.\n\n{lines}"


def test_one_look_up_lists_several_servers_and_names_a_wrong_one():
    listed = look_up(VIEW, servers=["mail", "flies", "files"])
    assert listed.startswith(f'## mail\n{look_up(VIEW, server="mail")}\n\nUnknown server "flies". Did you mean files?')
    assert listed.endswith(f"## files\n{look_up(VIEW, server='files')}")
    assert VIEW.resolve("get_tool_schema", {"servers": ["flies"]}).result["isError"]


def test_tools_from_several_servers_say_whose_they_are():
    servers, asked = [server("a", "find"), server("b", "find")], ["b/find", "a/find"]
    assert [each["server"] for each in json.loads(look_up(view_of(*servers), tools=asked))] == ["b", "a"]
    assert look_up(view_of(*servers, schema_style=SchemaStyle.SIGNATURE), tools=asked) == "b/find()\n\na/find()"


def test_in_code_mode_a_signature_has_the_results_shape():
    rows = {"type": "array", "items": {"type": "object", "properties": {"id": {"type": ["integer", "null"]}}}}
    shaped, shape = (
        server("s", {"name": "find", "outputSchema": {"properties": {"rows": rows}}}),
        "{rows: {id: integer|null}[]}",
    )
    assert look_up(view_of(shaped), server="s") == "find()"
    assert look_up(view_of(shaped, code_mode=True), server="s") == f"find() -> {shape}"
    assert json.loads(look_up(view_of(shaped, code_mode=True), tools=["find"]))[0]["returns"] == shape
    assert look_up(view_of(shaped, code_mode=True, schema_style=SchemaStyle.SIGNATURE), tools=["find"]).endswith(shape)


@pytest.mark.parametrize(
    "heading", ["Returns:\n- ", "# Weather\n\n", "**Purpose:**\n", "<usecase>\n", "Use cases:\r\n\r\nExamples:\n  "]
)
def test_a_summary_is_never_a_heading(heading):
    view = view_of(server("s", definition("one", f"{heading}The forecast. In full."), definition("two", "Args:")))
    assert look_up(view, server="s") == "one(): The forecast.\ntwo()"


def test_a_weak_search_says_so_after_its_matches():
    *matches, last = look_up(VIEW, query="reserve airline tickets to Lisbon and keep the receipt on file").splitlines()
    assert matches[0].startswith("files/")
    assert last.startswith("No tool matches well")


def test_no_arguments_give_every_server():
    assert look_up(VIEW) == "files (2 tools): Our disk\nmail (1 tool)"


def test_a_query_gives_at_most_eight_lines_and_can_keep_to_a_server():
    view = view_of(FILES, server("many", *(f"file_{number}" for number in range(20))))
    lines = look_up(view, query="read a file").splitlines()
    assert (len(lines), lines[0]) == (8, "files/read_file(path: string, head?: integer): Read a file.")
    assert all(line.startswith("many/") for line in look_up(view, query="file 7", server="many").splitlines())
    assert look_up(view, query="zebra").startswith("No tool matches")


@pytest.mark.parametrize("name", ["read_file", "files/read_file"])
def test_an_invoke_is_handed_on_unvalidated(name):
    assert invoke(VIEW, "files", name, "raw") == Invocation(VIEW.catalog.find("files", "read_file"), "raw")


def test_wrong_arguments_are_explained_with_the_schema():
    tool = VIEW.catalog.find("files", "read_file")
    with pytest.raises(InvalidArgumentsError) as caught:
        tool.check({"head": []})
    reply = Reply(VIEW.explain_invalid(tool, caught.value))
    assert reply.result["isError"]
    assert "path is required" in text_of(reply)
    assert json.loads(text_of(reply).splitlines()[-1]) == READ["inputSchema"]


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (None, "server is required; tool is required"),
        ({"server": "files", "tool": 5}, "tool must be of type string"),
        ({"server": "files", "tool": "read_file", "path": "/a"}, 'go inside arguments, not in "path"'),
        ({"server": "fils", "tool": "read_file"}, "Did you mean files?"),
        ({"server": "files", "tool": "readFile"}, "Did you mean read_file"),
        ({"server": "files", "tool": "send"}, "Did you mean mail/send?"),
    ],
)
def test_a_wrong_invoke_is_refused_with_advice(given, advice):
    refusal = VIEW.resolve("invoke_tool", given)
    assert (refusal.status, refusal.result["isError"]) == ("invalid", True)
    assert advice in text_of(refusal)


def test_an_unknown_top_level_name_is_a_protocol_error():
    refusal = VIEW.resolve("read_file", {})
    assert (refusal.status, refusal.result.code) == ("invalid", -32602)


def test_a_filtered_tool_looks_exactly_like_an_absent_one():
    filtered = view_of(server("files", "keep_file", READ, filter=ToolFilter(disabled=("read_*",))))
    absent = view_of(server("files", "keep_file"))
    assert filtered.tools == absent.tools
    for asked in [{}, {"server": "files"}, {"query": "read"}, {"tools": ["read_file"]}, {"tools": ["read_fil"]}]:
        assert look_up(filtered, **asked) == look_up(absent, **asked)
    denied, invalid = invoke(filtered, "files", "read_file"), invoke(absent, "files", "read_file")
    assert denied.result == invalid.result
    assert (denied.status, invalid.status) == ("denied", "invalid")
    assert "disabled by read_*" in denied.reason


@pytest.mark.parametrize(
    ("status", "words"), [(ServerStatus.UNAVAILABLE, "unavailable"), (ServerStatus.NEEDS_SIGN_IN, "needs sign-in")]
)
def test_a_troubled_server_is_marked_and_its_tools_stay(status, words):
    view = view_of(server("old", "read", status=status, reason="exit 3"), server("new", status=status))
    assert view.tools[0]["description"].endswith(f"## old ({words})\nread()\n## new ({words})")
    assert words in look_up(view, server="old")
    assert words in look_up(view, server="new")
    assert isinstance(invoke(view, "old", "read"), Invocation)
    refusal = invoke(view, "new", "read")
    assert refusal.status == "failed"
    assert words in text_of(refusal)


def test_direct_tools_stand_beside_the_two_with_their_own_annotations():
    annotated = READ | {"annotations": {"readOnlyHint": True, "title": "Read"}}
    view = view_of(server("files", annotated, "write_file", direct_tools=("read_*",)))
    assert view.tools[2:] == [annotated | {"name": "files_read_file"}]
    assert view.resolve("files_read_file", {}) == replace(invoke(view, "files", "read_file", {}), is_direct=True)


def test_a_direct_tool_cannot_take_a_built_in_name():
    view = view_of(server("invoke", "tool", direct_tools=("*",)))
    assert len(set(names(view))) == 3
    assert view.resolve(names(view)[2], {}).tool.name == "tool"


def test_a_filtered_direct_tool_is_denied():
    view = view_of(server("files", READ, direct_tools=("*",), filter=ToolFilter(allowed=())))
    assert len(view.tools) == 2
    assert view.resolve("files_read_file", {}).status == "denied"
