"""The admin in Chromium, on a real daphne. The `page` fixture fails a test on any console error."""

import json

import pytest
from playwright.sync_api import expect

from tests.harness.browser import log_in
from tests.harness.client import McpClient
from tests.harness.waiting import eventually
from tests.sandbox.shell import need_bubblewrap
from tests.servers.launch import stdio_command, text_of

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def click(page, name):
    target = page.get_by_role("link", name=name, exact=True).or_(page.get_by_role("button", name=name, exact=True))
    target.first.wait_for()
    page.wait_for_load_state()  # some buttons need the page's script
    target.first.click()
    page.wait_for_load_state()  # and so do the next page's menus


def fill(page, **boxes):
    for label, text in boxes.items():
        page.get_by_role("textbox", name=label, exact=True).first.fill(text)


def test_from_the_first_login_to_an_audited_call(installation, page):
    need_bubblewrap()
    gateway = installation.serve()
    log_in(page, gateway.url, "admin", gateway.admin_password)
    expect(page.get_by_role("list", name="Three steps to a first call")).to_be_visible()

    click(page, "Tenants")
    click(page, "Add tenant")
    fill(page, Slug="research")
    click(page, "Save")

    click(page, "Add server")
    for transport in ("stdio", "http", "stdio"):
        page.get_by_label("Transport").select_option(transport)
        expect(page.get_by_label("Host access")).to_be_checked(checked=transport == "stdio")
    expect(page.get_by_label("URL", exact=True)).to_be_hidden()
    command, *arguments = stdio_command()
    fill(page, Name="sample", Command=command, Arguments="\n".join(arguments))
    click(page, "Save and test")
    expect(page.get_by_text("Connected to sample")).to_be_visible()
    page.get_by_label("Search tools").fill("echo")
    expect(page.locator("#tools tbody tr:visible")).to_have_count(1)

    fill(page, Hide="crash")
    expect(page.locator("[data-preview] li")).to_have_text(["hides crash"])
    click(page, "Save")
    expect(page.locator("#tools tr.is-hidden")).to_contain_text("crash")

    click(page, "Add key")
    fill(page, Name="laptop")
    click(page, "Save")
    endpoint, secret = (page.locator(shown).inner_text() for shown in ("#endpoint", "#secret"))
    click(page, "Cursor")
    expect(page.locator("[data-pane]:visible")).to_contain_text(secret)

    agent = McpClient(gateway.http, endpoint, secret)
    assert text_of(agent.invoke("echo", {"text": "first call"})) == "first call"
    assert agent.invoke("crash")["isError"]
    eventually(lambda: [row["status"] for row in installation.json("-t", "research", "audit")] == ["denied", "ok"])

    click(page, "Audit")
    expect(page.locator("#rows tbody tr")).to_contain_text(["sample/crash", "sample/echo"])
    page.get_by_label("Status").select_option("ok")
    click(page, "Filter")
    expect(page.locator("#rows tbody tr")).to_have_count(1)
    page.locator("#rows tbody a").click()
    expect(page.locator("#content")).to_contain_text("laptop")
    expect(page.locator("pre")).to_contain_text('"text": "first call"')


@pytest.fixture
def tenant(site):
    return site.new_tenant()


@pytest.fixture
def member_page(site, tenant, page):
    tenant.cli("user", "add", tenant.slug, "--role", "admin", "--password-stdin", input="long enough, and rare")
    log_in(page, site.url, tenant.slug, "long enough, and rare")
    return page


def test_markup_in_a_tools_name_description_and_result_shows_as_text(tenant, member_page):
    page, schema = member_page, {"type": "object", "properties": {"text": {"type": "string", "description": MARKUP}}}
    tenant.add_listing("sample", [{"name": MARKUP, "description": MARKUP, "inputSchema": schema}])

    def shows_text_in(selector):
        expect(page.locator(selector)).to_contain_text(MARKUP)
        expect(page.locator("#content img[src=x], #content script:not([src])")).to_have_count(0)

    click(page, "Servers")
    click(page, "sample")
    shows_text_in("#tools")
    fill(page, Hide="*")
    shows_text_in("[data-preview]")
    click(page, "Try")
    fill(page, text=MARKUP)
    click(page, "Call the tool")
    shows_text_in("#result")
    click(page, "Calls")
    shows_text_in("#rows")
    page.locator("#rows tbody a").click()
    shows_text_in("pre")
    click(page, "Home")
    shows_text_in("#content")
    click(page, "Tenants")
    click(page, tenant.slug)
    shows_text_in("#agent-view")


def test_what_is_typed_before_the_script_has_loaded_is_previewed_and_searched_for(tenant, member_page):
    page, held = member_page, []
    tenant.add_listing("sample", [{"name": name, "inputSchema": {"type": "object"}} for name in ("read", "write")])
    click(page, "Servers")
    page.wait_for_url("**/server/**")
    page.route("**/admin.js", lambda route: held.append(route))

    with page.expect_request("**/admin.js"):
        page.get_by_role("link", name="sample", exact=True).first.click()  # `click` would wait for the script
    fill(page, Hide="write")
    page.get_by_label("Search tools").fill("read")
    held.pop().continue_()

    expect(page.locator("[data-preview] li")).to_have_text(["hides write"])
    expect(page.locator("#tools tbody tr:visible")).to_have_count(1)


def test_a_transport_that_is_chosen_before_the_script_has_loaded_gets_host_access(site, tenant, page):
    held = []
    log_in(page, site.url, "admin", site.admin_password)
    click(page, "Tenants")
    page.goto(f"{page.url}?q={tenant.slug}")
    click(page, tenant.slug)
    page.route("**/admin.js", lambda route: held.append(route))

    with page.expect_request("**/admin.js"):
        page.get_by_role("link", name="Add server", exact=True).first.click()
    page.get_by_label("Transport").select_option("stdio")
    eventually(lambda: page.title() and held).pop().continue_()

    expect(page.get_by_label("Host access")).to_be_checked()


def test_a_submitted_search_shows_a_tool_that_matches_beyond_its_summary(tenant, member_page):
    page, described = member_page, {"read": "Reads a file. It follows links.", "write": "Writes a file."}
    tools = [{"name": name, "description": text, "inputSchema": {"type": "object"}} for name, text in described.items()]
    tenant.add_listing("sample", tools)
    click(page, "Servers")
    click(page, "sample")

    page.get_by_label("Search tools").fill("links")
    page.get_by_label("Search tools").press("Enter")
    page.wait_for_url("**/?q=links")

    assert page.locator("#tools tbody tr:visible strong").all_inner_texts() == ["read"]


def test_a_double_click_on_a_password_change_keeps_the_login(member_page):
    page, posts = member_page, []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.goto(f"{page.url}password_change/")
    page.locator("[name=old_password]").fill("long enough, and rare")
    for box in page.locator("[name^=new_password]").all():
        box.fill("longer still, and rarer")
    button = page.get_by_role("button", name="Change it")
    button.evaluate("button => { setTimeout(() => button.click()); setTimeout(() => button.click(), 30); }")
    expect(page.get_by_text("Your password was changed")).to_be_visible()
    assert len(posts) == 1


def test_a_config_is_previewed_as_it_is_pasted_and_then_imported(tenant, member_page):
    page = member_page
    click(page, "Servers")
    click(page, "Paste a config")
    fill(page, Config="{")
    expect(page.locator("#preview .errornote")).to_be_visible()
    fill(page, Config=json.dumps({"mcpServers": {"docs": {"url": f"{tenant.gateway.url}/mcp", "disabled": True}}}))
    expect(page.locator("#preview li")).to_contain_text("docs added")
    assert tenant.json("list") == []
    click(page, "Import")
    expect(page.get_by_text("Added 1 server")).to_be_visible()
    assert [server["name"] for server in tenant.json("list")] == ["docs"]
