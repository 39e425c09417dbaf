"""In Chromium, a tenant's admin adds a second toolcrib by its OpenAPI document, and an agent then manages it."""

import json
import secrets

from playwright.sync_api import expect

from tests.admin.test_journey import click, fill
from tests.harness.browser import log_in, page  # noqa: F401
from tests.harness.installation import Installation
from tests.servers.launch import text_of


def test_an_agent_manages_a_second_toolcrib(site, page, tmp_path):  # noqa: F811
    site.installation.cli("tenant", "add", slug := f"far-{secrets.token_hex(4)}")
    token = site.installation.cli("token", "add", "admin", "--name", slug)
    with Installation(tmp_path, from_wheel=True, ALLOWED_NETWORKS="127.0.0.1/32") as installation:
        gateway = installation.serve()
        tenant = gateway.new_tenant()
        tenant.cli("user", "add", "ada", "--role", "admin", "--password-stdin", input="a long enough phrase")
        log_in(page, gateway.url, "ada", "a long enough phrase")
        click(page, "Servers")
        click(page, "Add server")
        expect(page.get_by_label("OpenAPI document")).to_be_hidden()
        fill(page, Name="far")
        page.locator("#id_url").fill(source := f"{site.url}/api/v1/openapi.json")
        page.locator("[name=headers-0-name]").fill("Authorization")
        page.locator("[name=headers-0-value]").fill(f"Bearer {token}")
        click(page, "Save and test")
        expect(page.locator("#status")).to_contain_text("choose the transport OpenAPI")
        page.get_by_label("Transport").select_option(label="OpenAPI (a REST API)")
        fill(page, **{"OpenAPI document": source})
        click(page, "Save and test connection")
        expect(page.locator("#status")).to_contain_text("the document's own address")
        page.locator("#id_url").fill(site.url)
        fill(page, **{"OpenAPI document": f"{site.url}/api/v1/docs"})
        click(page, "Save and test connection")
        expect(page.locator("#status")).to_contain_text("This is a web page")
        fill(page, **{"OpenAPI document": source})
        click(page, "Save and test connection")
        expect(page.get_by_text("Connected to far")).to_be_visible()
        expect(page.get_by_text("is left out")).to_have_count(0)

        tenant.catch_up()
        agent = tenant.client()
        found = text_of(agent.call("get_tool_schema", {"query": "add a key"}))
        assert "add_key" in found
        made = json.loads(text_of(agent.invoke("add_key", {"slug": slug, "name": "made"}, "far")))
        assert [key["id"] for key in site.installation.json("-t", slug, "key", "list")] == [made["id"]]
        missing = agent.invoke("get_tenant", {"slug": "nobody"}, "far")
        assert (missing["isError"], text_of(missing)[:18]) == (True, "HTTP 404 Not Found")

        reader = tenant.client(key=tenant.add_key("reader", "--read-only"))
        assert json.loads(text_of(reader.invoke("get_tenant", {"slug": slug}, "far")))["slug"] == slug
        assert reader.invoke("delete_tenant", {"slug": slug}, "far")["isError"]
        assert "another operation" in text_of(reader.invoke("get_tenant", {"slug": f"{slug}/keys"}, "far"))
        assert text_of(agent.invoke("delete_tenant", {"slug": slug}, "far")) == "HTTP 204 No Content"
        assert len(tenant.audit()) == 6
