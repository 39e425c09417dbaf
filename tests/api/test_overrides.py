"""A server's overrides through the REST API."""

from tests.api.world import ACME


def test_an_override_reshapes_the_listed_tool_and_a_misfit_is_warned_of(world, upstream):
    server, overrides = f"{ACME}/servers/own", {"add": {"name": "plus_one", "fixed": {"b": 1}}}
    world.admin.ok("POST", f"{ACME}/servers", {"name": "own", "url": upstream.url, "overrides": overrides})

    assert world.admin.ok("POST", f"{server}/refresh")["overrides"] == overrides
    [tool] = [tool for tool in world.admin.get(f"{server}/tools") if tool["name"] == "add"]
    assert (tool["shown_name"], list(tool["input_schema"]["properties"])) == ("plus_one", ["a"])

    [warning] = world.admin.ok("PATCH", server, {"overrides": {"add": {"fixed": {"c": 1}}}})["warnings"]
    assert "withheld: the tool has no argument c" in warning
    world.viewer.refused(403, "PATCH", server, {"overrides": {}})
