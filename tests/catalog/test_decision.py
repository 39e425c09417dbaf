"""Whatever shows a tool and whatever calls it agree, because they ask the same decision."""

from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.decision import Scope, decide, decide_each
from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.listing import Listing
from routerapp.catalog.options import ViewName, ViewOptions
from routerapp.catalog.tools import ServerEntry
from routerapp.catalog.views import build_view
from routerapp.catalog.views.outcomes import Invocation

SERVERS = ("files", "mail")
TOOLS = {"read_one": True, "read_all": True, "write_one": False, "erase": False}
LISTING = Listing([{"name": name, "annotations": {"readOnlyHint": reads}} for name, reads in TOOLS.items()])

globs = st.lists(st.sampled_from(["*", "read_*", "*_one", "erase", "mail/*", "files/read_all"]), max_size=2).map(tuple)
filters = st.builds(ToolFilter, st.none() | globs, globs)
scopes = st.builds(Scope, st.booleans(), filters, st.none() | st.frozensets(st.sampled_from(SERVERS)))


def entries(name):
    return st.builds(
        ServerEntry,
        name=st.just(name),
        prefix=st.just(name),
        listing=st.just(LISTING),
        filter=st.builds(ToolFilter, st.none() | globs, globs, st.none() | filters),
        withheld=st.frozensets(st.sampled_from(list(TOOLS)), max_size=1),
        approval_tools=globs,
        read_only_tools=globs,
    )


def text_of(outcome):
    return (outcome.answer() if hasattr(outcome, "answer") else outcome.result)["content"][0]["text"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.tuples(*map(entries, SERVERS)), scopes)
def test_a_tool_is_listed_and_found_exactly_when_a_call_to_it_is_not_refused_as_hidden(servers, scope):
    catalog = Catalog(servers, scope)
    flat, router = (build_view(catalog, ViewOptions(view)) for view in (ViewName.FLAT, ViewName.ROUTER))
    listed = [tool["name"] for tool in flat.tools]

    for server in servers:
        looked_up = text_of(router.resolve("get_tool_schema", {"server": server.name}))
        for name, tool in server.all_tools.items():
            found = text_of(router.resolve("get_tool_schema", {"query": name}))
            answers = {
                f"{server.name}_{name}" in listed,
                f"{name}(" in looked_up,
                f"{server.name}/{name}" in found,
                isinstance(flat.resolve(f"{server.name}_{name}", {}), Invocation),
                isinstance(router.resolve("invoke_tool", {"server": server.name, "tool": name}), Invocation),
            }
            assert answers == {not decide(scope, server, tool).is_hidden}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(entries("files"), scopes)
def test_a_scope_only_takes_away(server, scope):
    for name, unlimited in decide_each(server).items():
        assert decide(scope, server, server.all_tools[name]).effect in (unlimited.effect, "deny")
