"""Rules are written in a browser and met by the official client. TEST_SCREENSHOTS=1 makes the docs' picture again."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect

from tests.admin.rules.desk import TOOLS
from tests.harness.browser import log_in
from tests.harness.installation import ROOT
from tests.harness.people import PASSWORD, App, Browser

PEOPLE = {"ada": ["admin"], "ivy": ["member"], "sam": ["member", "--group", "sre"]}
TICKET = {"server": "tickets", "tool": "read_ticket", "arguments": {"id": "7"}}
CLOSE = {"server": "tickets", "tool": "close_ticket", "arguments": {"id": "7"}}
QUERY = {"server": "customers", "tool": "query", "arguments": {"sql": "select email from customers"}}


def mail_to(address):
    return {"server": "mail", "tool": "send", "arguments": {"to": address, "body": "Hello."}}


@pytest.fixture
def desk(site):
    """A tenant with the desk's servers running. `keys` has a key for each person, and all have called."""
    desk = site.new_tenant("--oauth", "--code-mode")
    for name, tools in TOOLS.items():
        desk.add_listing(name, tools)
    for name, role in PEOPLE.items():
        desk.cli("user", "add", name, "--password-stdin", "--role", *role, input=PASSWORD)
    desk.keys = {name: desk.add_key("laptop", "--user", name) for name in ("ivy", "sam")}
    for key in desk.keys.values():
        for call in (TICKET, QUERY, mail_to("ann@corp.example"), mail_to("eve@other.example"), CLOSE):
            desk.client(key=key).call("invoke_tool", call)
    assert [row["status"] for row in desk.audit()] == ["ok"] * 10
    yield desk
    site.installation.cli("tenant", "remove", desk.slug, "--yes")
    for name in PEOPLE:
        site.installation.cli("user", "remove", name)


def sdk_call(desk, token, tool, arguments):
    async def call():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(desk.url, http_client=http)) as client,
        ):
            return await client.call_tool(tool, arguments)

    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, call()).result()


def start_from(page, template):
    page.goto(page.url.partition("/admin/")[0] + "/admin/tenants/rule/")
    page.get_by_role("link", name="Add rule").click()
    page.get_by_role("button", name=template).click()


def choose(page, field, name):
    offer = page.locator(f".field-{field}").get_by_role("button", name=name, exact=True)
    offer.click()
    expect(offer).to_have_count(0)  # all offers are drawn again, and a click during that would be lost


def save(page):
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".messagelist")).to_contain_text("Saved the")


def test_a_rule_from_a_template_follows_an_intern_into_a_new_key_a_new_app_and_a_script(site, desk, page):
    log_in(page, site.url, "ada", PASSWORD)
    page.goto(f"{site.url}/admin/tenants/membership/")
    page.get_by_role("link", name="ivy").click()
    ivys_page = page.url
    page.get_by_label("Groups given by hand").fill("interns")
    save(page)

    start_from(page, "A group may only read")
    choose(page, "groups", "interns")
    expect(page.locator("#replay")).to_contain_text("Would be refused 3 of 10 calls", use_inner_text=True)
    expect(page.locator("#preview")).to_contain_text("By ivy (3).")
    if os.environ.get("TEST_SCREENSHOTS"):
        page.set_viewport_size({"width": 1400, "height": 780})
        page.screenshot(path=ROOT / "docs" / "images" / "rule.png")
    save(page)
    rules_page = page.url

    with Browser(site.url) as ivy:
        ivy.log_in("ivy")
        app = App(ivy, desk.url)
    key = desk.add_key("another", "--user", "ivy")
    script = {"code": "await invoke('tickets', 'close_ticket', {'id': '7'})"}
    for token, tool, arguments in (
        (key, "invoke_tool", CLOSE),
        (app.token, "invoke_tool", CLOSE),
        (key, "run_code", script),
    ):
        assert sdk_call(desk, token, tool, arguments).is_error
        row = desk.last_call()
        assert (row["user"], row["tool"], row["status"], row["rules"]) == (
            "ivy",
            "close_ticket",
            "denied",
            ["read-only"],
        )
    assert len(desk.received("tickets")) == 4
    assert not sdk_call(desk, key, "invoke_tool", TICKET).is_error
    assert not sdk_call(desk, desk.keys["sam"], "invoke_tool", CLOSE).is_error
    assert [call["params"]["name"] for call in desk.received("tickets")[4:]] == ["read_ticket", "close_ticket"]

    page.goto(ivys_page)
    expect(page.locator("#rights li", has_text="close_ticket")).to_contain_text("read-only refuses it.")
    page.goto(rules_page)
    expect(page.locator("#hits")).to_contain_text("Applied 3", use_inner_text=True)

    # A condition is built from the tool's own arguments, with no CEL typed.
    start_from(page, "SQL held to queries")
    for field, name in (("tools", "customers/query"), ("arguments", "sql"), ("allowed", "postgres")):
        choose(page, field, name)
    expect(page.locator("#preview")).to_contain_text('reads_only(args.sql, "postgres")')
    save(page)

    start_from(page, "Ask before private data goes out")
    expect(page.get_by_label("tickets brings in strangers' text")).to_be_checked()
    page.get_by_label("tickets/read_ticket").uncheck()
    page.get_by_label("Your own mail domains").fill("corp.example")
    expect(page.locator("#preview")).to_contain_text("data-mail")
    expect(page.locator("#preview li")).to_contain_text(["mail/send sam"])
    save(page)
    sam = desk.client(key=desk.add_key("desk", "--user", "sam"))
    outside = mail_to("eve@other.example")
    for call in (outside, TICKET, QUERY, mail_to("ann@corp.example"), outside):
        sam.call("invoke_tool", call)
    assert [row["status"] for row in desk.audit()[:5]] == ["needs_approval", "ok", "ok", "ok", "ok"]
