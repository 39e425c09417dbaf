"""A renamed tool is shown under one name and judged under another, and a fixed argument always wins."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from routerapp.catalog.decision import decide_each
from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.overrides import overrides_from
from routerapp.catalog.schemas.validation import InvalidArgumentsError
from routerapp.catalog.tools import NeedsPersonError
from tests.catalog.builders import INTEGER, TEXT, definition, invoke, junk, look_up, seeded, server, view_of

QUERY = definition("exec_q", "Old words.", required=["sql", "owner_id"], sql=TEXT, owner_id=TEXT, limit=INTEGER)
RESHAPED = {"name": "ask", "description": "New words.", "fixed": {"owner_id": "u/${user}", "limit": 5}}
SPELLINGS = [
    "owner_id",
    "OWNER_ID",
    "ownerId",
    "owner-id",
    "owner_id[0]",
    "owner_id.x",
    "owner_id\0",
    "limit",
    " Limit",
]
VIEWS = ["router", "groups", "flat"]


def db(*tools, override=RESHAPED, **fields):
    return server("db", *(tools or [QUERY]), overrides=overrides_from({"exec_q": override}, {}), **fields)


def call(view, arguments):
    requests = {
        "router": ("invoke_tool", {"server": "db", "tool": "ask", "arguments": arguments}),
        "groups": ("db", {"command": "ask", "params": arguments}),
        "flat": ("db_ask", arguments),
    }
    return view.resolve(*requests[view.options.view])


@seeded
@given(
    st.dictionaries(st.sampled_from([*SPELLINGS, "other"]), junk(*SPELLINGS), max_size=4),
    st.sampled_from(VIEWS),
    st.booleans(),
    st.booleans(),
    st.text(min_size=1),
)
def test_a_fixed_argument_always_wins(attempt, view, as_text, validate, user):
    arguments = attempt | {"sql": "select 1"}
    outcome = call(view_of(db(validate=validate), view=view), json.dumps(arguments) if as_text else arguments)
    sent = outcome.tool.check(outcome.tool.with_fixed(outcome.arguments, user))
    kept = {name: value for name, value in arguments.items() if name not in SPELLINGS}
    assert sent == kept | {"owner_id": f"u/{user}", "limit": 5}
    assert type(sent["limit"]) is int


@pytest.mark.parametrize("name", VIEWS)
def test_a_model_sees_only_the_new_shape_and_a_filter_only_the_old_name(name):
    view = view_of(db(QUERY | {"title": "Old title"}, filter=ToolFilter(disabled=("ask",))), view=name)
    tool = call(view, {}).tool
    with pytest.raises(InvalidArgumentsError) as refusal:
        tool.check(tool.with_fixed({}, "ann"))
    shown = json.dumps([view.tools, view.explain_invalid(tool, refusal.value)])
    if name == "router":
        shown += look_up(view, query="new words") + look_up(view, server="db") + look_up(view, tools=["db/ask"])
    assert (tool.name, "ask" in shown, "sql" in shown) == ("exec_q", True, True)
    assert not [word for word in ("exec_q", "Old", "owner_id", "limit") if word in shown]

    refused = call(view_of(db(QUERY, "other", filter=ToolFilter(disabled=("exec_q",))), view=name), {})
    assert (refused.status, refused.tool) == ("denied", "exec_q")


def test_the_servers_name_reaches_the_same_tool_and_only_a_person_has_a_name():
    tool = invoke(view_of(db()), "db", "exec_q").tool
    assert tool.shown_name == "ask"
    with pytest.raises(NeedsPersonError):
        tool.with_fixed({"owner_id": "ann"}, "")


@pytest.mark.parametrize(
    ("tools", "reason"),
    [
        ([definition("exec_q", sql=TEXT, owner=TEXT, limit=INTEGER)], "the tool has no argument owner_id"),
        (
            [definition("exec_q", owner_id=TEXT, limit=TEXT)],
            "the value of limit, which is text and so needs double quotes",
        ),
        ([QUERY, "ask"], "another tool is named ask"),
    ],
)
def test_an_override_that_no_longer_fits_withholds_its_tool_alone(tools, reason):
    entry = db(*tools, "other")
    assert decide_each(entry)["exec_q"].basis.endswith(reason)
    assert [tool.name for tool in view_of(entry).catalog.tools()] == list(entry.all_tools)[1:]


def test_what_refers_to_a_fixed_argument_still_works():
    schema = definition("exec_q", source={"enum": ["a", "b"]}, target={"$ref": "#/properties/source"})
    schema["inputSchema"] |= {"additionalProperties": False, "allOf": [{"required": ["source", "target"]}]}
    tool = db(schema, override={"fixed": {"source": "a"}}).all_tools["exec_q"]
    assert (tool.misfit, tool.problem) == ("", None)
    assert tool.check(tool.with_fixed({"target": "b"}, "")) == {"source": "a", "target": "b"}
    with pytest.raises(InvalidArgumentsError):
        tool.check(tool.with_fixed({"target": "c"}, ""))


def test_a_tenant_may_reword_a_library_tool_but_not_change_its_values():
    merged = overrides_from({"t": {"name": "mine", "fixed": {"a": 1, "b": 1}}}, {"t": {"name": "x", "fixed": {"a": 2}}})
    assert (merged["t"].name, merged["t"].fixed) == ("mine", {"a": 2, "b": 1})
