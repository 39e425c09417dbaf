"""A web page that calls an endpoint, in a real browser."""

import pytest
from playwright.sync_api import Error

from tests.harness.browser import page  # noqa: F401

_LIST_TOOLS = """async ([url, key]) => {
    const post = (method, params, more) => fetch(url, {
        method: "POST",
        headers: {authorization: `Bearer ${key}`, "content-type": "application/json", ...more},
        body: JSON.stringify({jsonrpc: "2.0", id: 1, method, params}),
    });
    const greeted = await post("initialize", {protocolVersion: "2025-11-25", capabilities: {}});
    if (!greeted.ok) return greeted.status;
    const session = {"mcp-session-id": greeted.headers.get("mcp-session-id"), "mcp-param-any": "x"};
    return (await (await post("tools/list", {}, session)).json()).result.tools.map(tool => tool.name);
}"""


def test_only_a_page_of_an_allowed_origin_can_call(installation, site, page):  # noqa: F811
    tenant = installation.serve(ALLOWED_ORIGINS=f"https://other.example, {site.url}/").new_tenant()

    page.goto(f"{site.url}/healthz")
    assert page.evaluate(_LIST_TOOLS, [tenant.url, tenant.key]) == ["get_tool_schema", "invoke_tool"]
    assert page.evaluate(_LIST_TOOLS, [tenant.url, "wrong"]) == 401

    page.goto(f"http://localhost:{site.port}/healthz")
    with pytest.raises(Error, match="Failed to fetch"):
        page.evaluate(_LIST_TOOLS, [tenant.url, tenant.key])
    page.errors.clear()


def test_an_origin_with_a_path_or_a_wildcard_is_refused_by_name(installation):
    for wrong in ("*", "https://app.example.com/chat"):
        done = installation.run("list", env=installation.env | {"TOOLCRIB_ALLOWED_ORIGINS": wrong})
        assert (done.returncode, "TOOLCRIB_ALLOWED_ORIGINS: give a scheme" in done.stderr) == (1, True)
