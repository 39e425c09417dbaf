from routerapp.catalog.catalog import Catalog
from routerapp.catalog.decision import Scope
from routerapp.catalog.filters import ToolFilter
from tests.catalog.builders import definition, server

READER = definition("read") | {"annotations": {"readOnlyHint": True}}


def exposed(catalog):
    return [tool.qualified_name for tool in catalog.tools()]


def test_a_filtered_tool_cannot_be_found_and_the_rule_is_known():
    catalog = Catalog([server("files", "read", "delete", filter=ToolFilter(disabled=("del*",)))])
    assert catalog.find("files", "read").name == "read"
    assert catalog.find("files", "delete") is None
    assert "disabled by del*" in catalog.why_hidden("files", "delete")


def test_nothing_is_said_to_hide_an_exposed_or_absent_tool():
    catalog = Catalog([server("files", "read", filter=ToolFilter(allowed=("read",)))])
    assert [catalog.why_hidden(*each) for each in [("files", "read"), ("files", "x"), ("x", "read")]] == [None] * 3


def test_a_withheld_tool_is_hidden_by_pinning():
    catalog = Catalog([server("files", "read", "new", withheld=frozenset({"new"}))])
    assert exposed(catalog) == ["files/read"]
    assert "pinning" in catalog.why_hidden("files", "new")


def test_a_read_only_key_sees_tools_that_are_annotated_or_declared_read_only():
    truthy = definition("wipe") | {"annotations": {"readOnlyHint": "false"}}
    files = server("files", READER, "stat", "write", truthy, read_only_tools=("st*",))
    catalog = Catalog([files], Scope(read_only=True))
    assert exposed(catalog) == ["files/read", "files/stat"]
    assert "read-only" in catalog.why_hidden("files", "write")


def test_a_keys_globs_match_bare_and_qualified_names():
    servers = [server("a", "read", "write"), server("b", "read", "write")]
    assert exposed(Catalog(servers, Scope(filter=ToolFilter(("a/*", "read"), ("a/read",))))) == ["a/write", "b/read"]


def test_a_keys_glob_without_a_slash_does_not_match_the_servers_name():
    servers = [server("readwise", "read_note", "delete_note")]
    assert exposed(Catalog(servers, Scope(filter=ToolFilter(allowed=("read*",))))) == ["readwise/read_note"]
    assert exposed(Catalog(servers, Scope(filter=ToolFilter(disabled=("*read*",))))) == ["readwise/delete_note"]


def test_a_key_cannot_widen_what_a_server_exposes():
    files = server("files", "delete", filter=ToolFilter(disabled=("delete",)))
    assert exposed(Catalog([files], Scope(filter=ToolFilter(allowed=("delete",))))) == []


def test_globs_mark_direct_tools_and_those_that_need_approval():
    catalog = Catalog([server("files", "read", "write", direct_tools=("r*",), approval_tools=("w*",))])
    assert [(tool.direct, catalog.decision("files", tool.name).effect) for tool in catalog.tools()] == [
        (True, None),
        (False, "approve"),
    ]


def test_keys_share_tools_and_so_their_compiled_validators():
    files = server("files", READER)
    assert Catalog([files]).find("files", "read") is Catalog([files], Scope(read_only=True)).find("files", "read")
