"""In Chromium: slips of the hand cost no working value."""

from playwright.sync_api import expect

from routerapp.admin.base import page_url
from routerapp.control.access.users import add_user
from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from tenants.models import LibraryEntry, Server
from tests.admin.library.test_library_journey import become
from tests.admin.teams import OPERATOR, SECRET
from tests.admin.test_journey import click, fill
from tests.servers.authorization import Grant
from tests.servers.launch import stdio_command

pytest_plugins = ["tests.harness.oauth"]


def test_slips_on_the_pages_of_servers_entries_and_accounts(served, ours, page, provider, protected):
    become(page, served, add_user(OPERATOR, {"username": "root", "is_superuser": True}))

    page.goto(served.url + page_url(ours.local))
    page.locator("[name=env-0-value]").fill(" ")
    fill(page, Arguments="-c\nraise SystemExit('The edit' + ' ran.')")
    click(page, "Save and test connection")
    expect(page.locator("#status")).to_contain_text("The edit ran.")
    assert ours.local.env.get().value == SECRET
    fill(page, Arguments="\n".join([*stdio_command("--name", "x")[1:], "--token", "t"]))
    click(page, "Save")
    click(page, "Test connection")
    expect(page.get_by_text(f"Connected to {ours.local}")).to_be_visible()

    entry, made = LibraryEntry(), Server(tenant=ours.tenant)
    save_entry(OPERATOR, entry, {"name": "wiki", "url": protected.url, "headers": {"X-Key": "${input:TOKEN}"}})
    save_server(OPERATOR, made, {"name": "wiki", "library_entry": "wiki", "inputs": {"TOKEN": "shown-once"}})
    page.goto(served.url + page_url(entry))
    for typed in ("${input:TOKN}", "${input:TOKEN}"):
        page.locator("[name=headers-0-value]").fill(typed)
        click(page, "Save")
        expect(page.get_by_text("Save again to go ahead")).to_be_visible()
        click(page, "Save")
        expect(page.get_by_text("The change reached 1 server")).to_be_visible()
    assert Server.objects.get(name="wiki").inputs == {"TOKEN": "shown-once"}

    provider.access_tokens["works"] = Grant("someone", "read")
    headers, own = {"Authorization": "Bearer ${personal:TOKEN}"}, Server(tenant=ours.tenant)
    save_server(OPERATOR, own, {"name": "crm", "url": protected.url, "headers": headers, "host_access": True})
    page.goto(f"{served.url}/me/accounts/{ours.slug}/crm/")
    page.get_by_label("TOKEN").fill("works")
    click(page, "Connect")
    page.get_by_label("TOKEN").fill("wroks")
    click(page, "Reconnect")
    expect(page.get_by_text("the stored one stays")).to_be_visible()
    assert own.accounts.connected().get().values == {"TOKEN": "works"}

    save_server(OPERATOR, own, {"headers": headers | {"X-Upstream": "other"}})
    page.goto(page.url)
    expect(page.get_by_text("not sent until you connect again")).to_be_visible()
    click(page, "Connect")
    expect(page.get_by_text("Connected.")).to_be_visible()

    save_server(OPERATOR, ours.local, {"args": ["-p", "marmalade"]})
    become(page, served, ours.viewer)
    page.goto(served.url + page_url(ours.local))
    expect(page.locator(".field-args")).to_contain_text("-p********")
    assert "marmalade" not in page.content()
