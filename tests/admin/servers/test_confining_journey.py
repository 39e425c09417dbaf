"""In Chromium: a command is sandboxed unless someone says not, and Home names those that are not."""

from playwright.sync_api import expect

from routerapp.admin.base import page_url
from routerapp.control.access.users import add_user
from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from tenants.models import LibraryEntry, Server
from tests.admin.library.test_library_journey import become
from tests.admin.teams import OPERATOR
from tests.admin.test_journey import click, fill
from tests.sandbox.shell import SHELL_COMMAND, need_bubblewrap


def test_adding_commands_and_narrowing_isolation(served, ours, theirs, page, tmp_path_factory):
    need_bubblewrap()
    notes = tmp_path_factory.mktemp("notes")
    become(page, served, add_user(OPERATOR, {"username": "root", "is_superuser": True}))
    page.goto(f"{served.url}/admin/tenants/server/add/?tenant={ours.tenant.pk}")
    page.get_by_label("Transport").select_option("stdio")
    fill(page, Name="notes", Command="docker")
    click(page, "Save and test")
    expect(page.get_by_text("docker cannot work in a sandbox")).to_be_visible()
    fill(page, Command=SHELL_COMMAND[0], Arguments="\n".join([*SHELL_COMMAND[1:], str(notes)]))
    click(page, "Save and test")
    expect(page.get_by_text("Connected to notes")).to_be_visible()
    expect(page.locator("#status")).to_contain_text(f"May change{notes}")

    save_server(OPERATOR, Server.objects.get(name="notes"), {"host_network": True})
    become(page, served, ours.admin)
    expect(page.locator("#confinement li")).to_contain_text([f"{ours.local} unconfined", "the host's network"])
    expect(page.locator("#confinement")).not_to_contain_text(theirs.slug)

    made = Server(tenant=ours.tenant)
    save_entry(OPERATOR, LibraryEntry(), {"name": "memory", "command": "true"})
    save_server(OPERATOR, made, {"name": "memory", "library_entry": "memory"})
    page.goto(served.url + page_url(made))
    page.get_by_role("heading", name="Timeouts and protocol").click()
    expect(page.get_by_label("Isolation").locator("option")).to_have_count(3)
    page.get_by_label("Isolation").select_option("key")
    click(page, "Save")
    expect(page.get_by_text("Saved the server memory")).to_be_visible()
    assert Server.objects.get(name="memory").isolation == "key"
