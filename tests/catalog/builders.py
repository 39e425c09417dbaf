"""Small catalogs and views, and strategies for JSON that nobody vetted."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.decision import Scope
from routerapp.catalog.listing import Listing
from routerapp.catalog.options import ViewOptions
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.catalog.views import build_view
from routerapp.catalog.views.outcomes import Search

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

TEXT = {"type": "string"}
INTEGER = {"type": "integer"}


def definition(name, description="", *, required=(), **properties):
    schema = {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})
    return {"name": name, "description": description, "inputSchema": schema}


def tool_with(schema):
    return Tool("server", "tool", {"name": "tool", "inputSchema": schema})


def server(name, *tools, instructions="", **fields):
    listed = [definition(tool) if isinstance(tool, str) else tool for tool in tools]
    return ServerEntry(**{"name": name, "prefix": name, "listing": Listing(listed, instructions=instructions)} | fields)


def view_of(*servers, scope=None, **options):
    return build_view(Catalog(servers, scope or Scope()), ViewOptions(**options))


def names(view):
    return [tool["name"] for tool in view.tools]


def text_of(outcome):
    result = outcome.answer() if isinstance(outcome, Search) else outcome.result
    [block] = result["content"]
    return block["text"]


def look_up(view, **arguments):
    return text_of(view.resolve("get_tool_schema", arguments))


def invoke(view, server, tool, arguments=None):
    return view.resolve("invoke_tool", {"server": server, "tool": tool, "arguments": arguments})


def junk(*keys):
    """Any JSON at all, whose objects use the given keys."""
    words = st.sampled_from([*keys, "", "#", "#/properties/a", "object", "array", "string", "(", "\ud800", "a\nb"])
    leaves = st.none() | st.booleans() | st.sampled_from([0, 1, -1, 0.5, 10**400]) | words
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=5), max_leaves=15
    )
