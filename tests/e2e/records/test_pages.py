"""The logs and Try in Chromium, with calls that a real gateway has recorded."""

# ruff: noqa: F811
import json
import re

import pytest
from playwright.sync_api import expect

from tests.admin.test_journey import click, fill
from tests.harness.browser import log_in, page  # noqa: F401
from tests.harness.waiting import eventually

PASSWORD = "long enough, and rare"
ROWS = "#rows tbody tr"


@pytest.fixture
def tenant(site):
    return site.new_tenant()


def enter_as(page, tenant, role):
    name = f"{tenant.slug}-{role}"
    tenant.cli("user", "add", name, "--role", role, "--password-stdin", input=PASSWORD)
    page.context.clear_cookies()
    log_in(page, tenant.gateway.url, name, PASSWORD)
    return name


def open_row(page, text):
    page.locator(ROWS, has_text=text).get_by_role("link").first.click()


def test_a_denied_calls_row_shows_the_decision_and_a_viewer_sees_no_content(tenant, page):
    tenant.add_sample("sample", "--approval-tools", "echo")
    tenant.client().invoke("echo", {"text": "private: 4111 1111 1111 1111"})
    tenant.client().invoke("fail")
    failed, held = tenant.audit()
    admin = enter_as(page, tenant, "admin")
    content = page.locator("#content")

    page.goto(tenant.json("approvals", "get", held["approval"])["url"])
    click(page, "Deny")
    click(page, "Home")
    expect(page.locator("tr", has_text="sample/echo").locator(".badge")).to_have_text(["needs approval", "denied"])
    click(page, "Audit")
    expect(page.locator(ROWS, has_text="sample/echo").locator(".badge")).to_have_text(["needs approval", "denied"])
    open_row(page, "sample/echo")
    expect(content).to_contain_text(f"held for approval, and {admin} denied it")
    expect(content).to_contain_text('"text": "private: ***"')
    expect(content).not_to_contain_text("waits")
    page.go_back()
    open_row(page, "sample/fail")
    expect(content).to_contain_text(failed["error"])

    enter_as(page, tenant, "viewer")
    click(page, "Audit")
    for call, private in (("sample/echo", "private"), ("sample/fail", failed["error"])):
        open_row(page, call)
        expect(content).to_contain_text("Only the tenant's admins and the caller see them")
        assert private not in page.content()
        page.go_back()
    with page.expect_download() as download:
        click(page, "Export JSON lines")
    exported = [json.loads(line) for line in download.value.path().read_text().splitlines()]
    assert [(row["arguments"], row["decided_by"]) for row in exported] == [(None, None), (None, admin)]
    assert exported[0]["error"] != failed["error"]


def test_scripts_have_their_own_calls_under_them_and_a_filter_after_older_finds_every_match(tenant, page):
    tenant.add_sample()
    tenant.set("--code-mode")
    client = tenant.client()
    for number in range(50):
        client.invoke("pid")
        tenant.add_key(f"key-{number}")
    calls = {"echo": '{"text": "hi"}', "add": '{"a": 1, "b": 2}'}
    for tools in (("echo", "add"), ("add",)):
        code = "\n".join(f'await invoke("sample", "{tool}", {calls[tool]})' for tool in tools)
        assert not client.call("run_code", {"code": code}).get("isError")
    second, first = (row["id"] for row in tenant.audit() if row["tool"] == "run_code")
    enter_as(page, tenant, "admin")

    click(page, "Audit")
    called = page.locator(f"{ROWS} .field-call")
    expect(called).to_have_count(50)
    assert called.all_inner_texts()[:5] == ["run_code", "sample/add", "run_code", "sample/echo", "sample/add"]
    expect(page.locator(f"{ROWS} .step")).to_have_count(3)
    click(page, "Older")
    expect(called).to_have_count(5)
    fill(page, Tool="add")
    click(page, "Filter")
    expect(called).to_have_text([f"sample/add in script {second}", f"sample/add in script {first}"])

    click(page, "History")
    click(page, "Older")
    click(page, "Newest")
    click(page, "Older")
    fill(page, Name="key-49")
    click(page, "Filter")
    expect(page.locator(f"{ROWS} .field-change")).to_have_text(["add key key-49"])


def test_a_keys_calls_and_history_are_its_own_after_renames(tenant, page):
    tenant.add_sample()
    ann, renamed = f"{tenant.slug}-ann", f"{tenant.slug}-anne"
    tenant.cli("user", "add", ann, "--role", "member", "--password-stdin", input=PASSWORD)
    tenant.client(key=tenant.add_key("laptop", "--user", ann)).invoke("echo", {"text": "hi"})
    tenant.client(key=tenant.add_key("laptop")).invoke("pid")
    key_id = tenant.audit()[1]["key_id"]
    tenant.client(key=tenant.cli("key", "rotate", key_id)).invoke("add", {"a": 1, "b": 2})
    tenant.cli("manage", "shell", "-c", f"User.objects.filter(username='{ann}').update(username='{renamed}')")
    enter_as(page, tenant, "admin")

    click(page, "Access")
    page.locator(ROWS, has_text=renamed).get_by_role("link", name="laptop").click()
    fill(page, Name="desktop")
    click(page, "Save")
    click(page, "Calls")
    expect(page.locator(f"{ROWS} .field-call")).to_have_text(["sample/add", "sample/echo"])
    page.go_back()
    page.locator("#content").get_by_role("link", name="History").click()
    changes = [f"change key desktop of {renamed}", f"rotate key laptop of {ann}", f"add key laptop of {ann}"]
    expect(page.locator(f"{ROWS} .field-change")).to_have_text(changes)
    expect(page.locator(f"{ROWS} .field-settings").first).to_have_text("name")

    click(page, "Audit")
    open_row(page, "sample/echo")
    expect(page.locator("#content")).to_contain_text(f"Now named {renamed}")
    click(page, ann)
    expect(page.locator(f"{ROWS} .field-call")).to_have_text(["sample/add", "sample/echo"])
    assert [row["tool"] for row in tenant.json("audit", "--key", "desktop", "--user", renamed)] == ["add", "echo"]
    assert [row["tool"] for row in tenant.json("audit", "--key", "laptop")] == ["pid"]
    used = {("echo", "desktop", renamed), ("add", "desktop", renamed), ("pid", "laptop", None)}
    eventually(lambda: {(each["tool"], each["key"], each["user"]) for each in tenant.json("usage")["tools"]} == used)


def test_try_sends_each_box_under_its_own_name_when_the_schema_has_changed(tenant, page):
    def offer(*names):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        tenant.record_of("files").with_suffix(".json").write_text(json.dumps([{"name": "move", "inputSchema": schema}]))
        tenant.change("set", "files", "-e", f"VERSION={'-'.join(names)}")
        tenant.change("tools", "files")

    tenant.add_listing("files", [])
    offer("source", "destination")
    enter_as(page, tenant, "admin")
    click(page, "Servers")
    click(page, "files")
    click(page, "Try")
    fill(page, source="a.txt", destination="b.txt")

    offer("destination", "force", "source")
    click(page, "Call the tool")
    expect(page.locator("#result")).to_be_visible()
    offer("from", "destination")
    click(page, "Call the tool")

    expect(page.locator(".errornote")).to_contain_text("no longer takes source. You had typed: a.txt")
    sent = [call["params"]["arguments"] for call in tenant.received("files")]
    assert sent == [{"source": "a.txt", "destination": "b.txt"}]


def test_a_listing_saves_only_what_its_own_key_was_spared(tenant, page):
    described = {"description": "Reads a record. " + "It has many fields. " * 20, "inputSchema": {"type": "object"}}
    tools = [{"name": f"tool_{number}", **described} for number in range(38)]
    tenant.add_listing("sample", tools)
    enter_as(page, tenant, "admin")
    click(page, "Tenants")
    click(page, tenant.slug)
    saving = page.get_by_text("Estimated saving")

    def list_with(key, listings):
        listed = tenant.client(key=key).request("tools/list")["tools"]
        eventually(lambda: tenant.json("usage")["totals"]["listings"] == listings)
        page.reload()
        return listed

    list_with(tenant.add_key("narrow", "--allowed-tools", "tool_0"), 1)
    list_with(tenant.add_key("flat", "--view", "flat"), 2)
    expect(page.get_by_role("heading", name="Last 30 days", exact=True)).to_be_visible()
    expect(saving).to_have_count(0)

    listed = list_with(tenant.key, 3)
    tokens = int(re.sub(r"\D", "", saving.inner_text()))
    assert tokens == pytest.approx((len(json.dumps(tools)) - len(json.dumps(listed))) / 4, rel=0.15)
