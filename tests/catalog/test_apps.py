import json

import pytest
from hypothesis import given

from routerapp.catalog.decision import Scope
from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.listing import Listing
from routerapp.catalog.namespace import Namespace
from routerapp.catalog.options import ViewName
from routerapp.catalog.views.outcomes import Invocation
from routerapp.core.statuses import CallStatus
from tests.catalog.builders import definition, junk, look_up, seeded, server, text_of, view_of

PAGE = "ui://weather/page.html"
SHOW = definition("map_show", "Show the map.") | {"_meta": {"ui": {"resourceUri": PAGE}}}
ZOOM = definition("map_zoom", "Zoom the map.") | {"_meta": {"ui": {"visibility": ["app"]}}}
TELL = definition("map_tell") | {"_meta": {"ui": {"visibility": ["model"]}}}


def app(name="maps", **fields):
    return server(name, SHOW, ZOOM, TELL, **fields)


def called(view, name):
    outcome = view.resolve(name, {})
    return outcome.tool.qualified_name if isinstance(outcome, Invocation) else outcome.status


@pytest.mark.parametrize("name", ViewName)
def test_an_apps_tool_is_listed_for_hosts_alone(name):
    view = view_of(app(direct_tools=("*",)), view=name)
    assert "map_zoom" not in json.dumps(view.tools)
    assert view.app_tools == [ZOOM]
    assert [called(view, each) for each in ("map_zoom", "maps_map_zoom")] == ["maps/map_zoom"] * 2


def test_no_look_up_or_help_shows_an_apps_tool():
    router, groups = view_of(app()), view_of(app(), view=ViewName.GROUPS)
    answers = [
        look_up(router, server="maps"),
        look_up(router, query="zoom the map"),
        look_up(router, server="maps", tools=["map_show", "map_zoom"]),
        text_of(groups.resolve("map", {"command": "help"})),
    ]
    assert all("map_show" in answer and "Zoom the" not in answer for answer in answers)
    assert groups.resolve("map", {"command": "map_zoom"}).status == CallStatus.DENIED


@pytest.mark.parametrize(
    "view",
    [
        view_of(app(filter=ToolFilter.of(None, ["map_zoom"]))),
        view_of(app(withheld=frozenset({"map_zoom"}))),
        view_of(app(), scope=Scope(filter=ToolFilter.of(["map_show"], []))),
        view_of(app(read_only_tools=("map_show",)), scope=Scope(read_only=True)),
    ],
)
def test_filters_apply_to_an_app(view):
    assert view.app_tools == []
    assert called(view, "map_zoom") == CallStatus.DENIED


def test_an_app_reaches_by_their_own_names_only_the_tools_that_are_for_it():
    view = view_of(app(), server("plain", "delete"))
    assert called(view, "map_show") == "maps/map_show"
    assert {called(view, "map_tell"), called(view, "delete")} == {CallStatus.INVALID}


def test_a_name_that_two_apps_share_never_reaches_the_wrong_server():
    both = view_of(app("a", filter=ToolFilter.of(None, ["map_zoom"])), app("b"))
    assert called(both, "map_zoom") == CallStatus.INVALID
    assert [tool["name"] for tool in both.app_tools] == ["b_map_zoom"]
    narrowed = view_of(app("a"), app("b"), scope=Scope(filter=ToolFilter.of(["b/*"], [])))
    assert called(narrowed, "map_zoom") == "b/map_zoom"


def test_an_apps_tool_cannot_take_a_listed_name():
    view = view_of(server("maps", ZOOM | {"name": "invoke_tool"}))
    assert [tool["name"] for tool in view.app_tools] == ["maps_invoke_tool"]


@pytest.mark.parametrize("prefixes", [("a", "b"), ("same", "same"), ("", ""), ("b", "")])
def test_each_tools_page_leads_back_to_its_own_server(prefixes):
    servers = [server(name, SHOW, prefix=prefix) for name, prefix in zip("ab", prefixes, strict=True)]
    pages = [tool["_meta"]["ui"]["resourceUri"] for tool in view_of(*servers, view=ViewName.FLAT).tools]
    assert [Namespace(servers).resource(page) for page in pages] == [("a", PAGE), ("b", PAGE)]
    assert all(page.startswith("ui://") for page in pages)


def test_a_listed_page_has_the_uri_that_its_tool_names_and_still_answers_to_the_usual_one():
    entry = server("maps", listing=Listing([SHOW], resources=[{"uri": PAGE, "name": "page"}]))
    (tool,), namespace = view_of(entry, view=ViewName.FLAT).tools, Namespace([entry])
    assert [resource["uri"] for resource in namespace.resources] == [tool["_meta"]["ui"]["resourceUri"]]
    assert namespace.resource(f"toolcrib://maps/{PAGE}") == ("maps", PAGE)


def test_the_only_server_without_a_prefix_keeps_its_pages_uri():
    assert view_of(server("maps", SHOW, prefix=""), view=ViewName.FLAT).tools == [SHOW]


@seeded
@given(junk("ui", "resourceUri", "ui/resourceUri", "visibility", "app", PAGE))
def test_any_meta_is_tolerated(meta):
    view = view_of(server("s", {"name": "t", "_meta": meta}), view=ViewName.FLAT)
    assert len(view.tools + view.app_tools) <= 1
