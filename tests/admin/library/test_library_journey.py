"""From an operator's entry to an agent's call, in Chromium, with the official server-filesystem in a sandbox."""

import pytest
from playwright.sync_api import expect

from routerapp.admin.base import page_url
from routerapp.control.access.users import add_user
from tenants.models import Server
from tests.admin.teams import OPERATOR, logged_in
from tests.admin.test_journey import click, fill
from tests.harness.client import McpClient
from tests.harness.npm import node_modules, official_server
from tests.sandbox.shell import need_bubblewrap
from tests.servers.launch import text_of


@pytest.fixture
def granted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("granted")
    (folder / "plans").mkdir()
    (folder / "plans/today.txt").write_text("Ship it.")
    return folder


def become(page, served, user):
    cookies = logged_in(user).cookies
    page.context.add_cookies([{"name": name, "value": each.value, "url": served.url} for name, each in cookies.items()])
    page.goto(f"{served.url}/admin/")


def test_a_tenants_admin_adds_server_filesystem_and_an_agent_reads_a_file(served, ours, page, granted):
    need_bubblewrap()
    command, *arguments = official_server("filesystem", granted / "${input:FOLDER}")
    Server.objects.all().delete()
    become(page, served, add_user(OPERATOR, {"username": "root", "is_superuser": True}))
    click(page, "Servers")
    click(page, "Library")
    click(page, "Add library entry")
    page.get_by_label("Transport").select_option("stdio")
    fill(page, Name="files", Description="Reads shared files.", Command=command, Arguments="\n".join(arguments))
    fill(page, Input="FOLDER", Help="Your team's folder.", Hide="move_file")
    page.get_by_label("Secret", exact=True).first.uncheck()
    if page.get_by_label("Read paths").is_hidden():
        page.get_by_role("heading", name="Sandbox").click()
    page.get_by_label("Read paths").fill(f"{granted}\n{node_modules()}")
    click(page, "Save")
    expect(page.get_by_text("Saved the library entry files")).to_be_visible()

    become(page, served, ours.admin)
    page.goto(served.url + page_url(ours.tenant))
    click(page, "Add from the library")
    click(page, "Use files")
    expect(page.get_by_text("Your team's folder.")).to_be_visible()
    click(page, "Save and test")
    expect(page.get_by_text("Give a value.")).to_be_visible()
    fill(page, FOLDER="plans")
    click(page, "Save and test")
    expect(page.get_by_text("Connected to files")).to_be_visible()
    expect(page.locator("#tools tr.is-hidden")).to_contain_text("move_file")

    agent, file = (
        McpClient(served.http, f"{served.url}/t/{ours.slug}/mcp", ours.secrets[1]),
        granted / "plans/today.txt",
    )
    assert text_of(agent.invoke("read_text_file", {"path": str(file)}, "files")) == "Ship it."
    assert agent.invoke("write_file", {"path": str(file), "content": "No."}, "files")["isError"]
    assert file.read_text() == "Ship it."

    address, other = page.url, page.context.new_page()
    other.goto(address)
    fill(page, Hide="write_file")
    click(page, "Save")
    expect(page.locator("#tools tr.is-hidden")).to_have_count(2)
    fill(other, FOLDER="drafts")
    click(other, "Save")
    expect(other.get_by_text("Saved the server files")).to_be_visible()
    page.reload()
    expect(page.get_by_label("FOLDER", exact=True)).to_have_value("drafts")
    expect(page.get_by_role("textbox", name="Hide", exact=True)).to_have_value("write_file")
