import json

import pytest

from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import AccountSpec
from tests.upstream.rig import MAIN_KINDS, until

pytestmark = pytest.mark.anyio


def with_tools(rig, tools, kind="stdio-handshake", *options):
    path = rig.folder / "tools.json"
    path.write_text(json.dumps(tools))
    return rig.server(kind, "--tools", path, *options)


@pytest.mark.parametrize("fault", ["cursor=plain", "cursor=empty", "cursor=repeat"])
async def test_every_page_is_followed_and_a_repeated_cursor_ends_the_list(rig, fault):
    tools = [{"name": f"tool{number}"} for number in range(7)]

    listing = await rig.pool.listing(
        AccountSpec(with_tools(rig, tools, "stdio-handshake", "--page-size", 2, "--fault", fault))
    )

    assert listing.tools == tools


@pytest.mark.parametrize("kind", ["stdio-handshake", "json-stateless"])
async def test_advertised_resources_that_are_not_found_are_an_empty_list(rig, kind):
    spec = rig.server(kind, "--fault", "no-resources")

    listing = await rig.pool.listing(AccountSpec(spec))

    assert (listing.resources, listing.resource_templates, len(listing.prompts)) == ([], [], 1)
    assert await rig.text(spec, "echo", text="hi") == "hi"


async def test_entries_without_a_name_and_repeats_are_left_out_and_the_rest_kept_whole(rig):
    odd = {"name": "odd", "inputSchema": {}, "novel": [1]}

    listing = await rig.pool.listing(
        AccountSpec(with_tools(rig, [None, "text", {}, {"name": 7}, odd, {"name": "odd"}]))
    )

    assert listing.tools == [odd]


async def test_a_tool_with_an_invalid_header_annotation_is_left_out_over_stateless_http(rig):
    bad = {"name": "bad", "inputSchema": {"properties": {"a": {"type": "string", "x-mcp-header": "two words"}}}}

    listing = await rig.pool.listing(AccountSpec(with_tools(rig, [bad, {"name": "good"}], "json-stateless")))

    assert listing.tools == [{"name": "good"}]


async def test_too_many_tools_are_refused_by_the_limit(rig):
    with pytest.raises(UpstreamError, match="limit of 10,000 tools"):
        await rig.pool.listing(AccountSpec(with_tools(rig, [{"name": str(number)} for number in range(10_001)])))


@pytest.mark.parametrize("kind", MAIN_KINDS)
async def test_a_list_changed_notification_refreshes_the_listing(rig, kind):
    await rig.call(rig.server(kind), "add_tool", name="late")

    await until(lambda: "late" in rig.tool_names())


async def test_a_silent_change_is_found_by_the_timer(rig):
    rig.configure(refresh_seconds=0.05)

    await rig.call(rig.server(), "add_tool", name="late", notify=False)

    await until(lambda: "late" in rig.tool_names())


async def test_asking_for_a_listing_lists_afresh(rig):
    spec = rig.server()
    await rig.pool.listing(AccountSpec(spec))
    await rig.call(spec, "add_tool", name="late", notify=False)

    listing = await rig.pool.listing(AccountSpec(spec))

    assert listing.tools[-1]["name"] == rig.tool_names()[-1] == "late"
    assert len(rig.received(spec, "tools/list")) == 2
