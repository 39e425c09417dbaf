"""Paste a config, while others change what it names."""

import json

from playwright.sync_api import expect

from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from tenants.models import LibraryEntry, Server
from tests.admin.forms import fields_of
from tests.admin.teams import OPERATOR, REMOTE_URL, SECRET, logged_in
from tests.harness.browser import log_in

PASTE = "/admin/tenants/server/import/"
PASSWORD = "long enough, and rare"


def test_a_preview_that_is_out_of_date_is_renewed_and_nothing_typed_is_lost(ours, served, page):
    served.installation.cli("user", "add", "root", "--superuser", "--password-stdin", input=PASSWORD)
    log_in(page, served.url, "root", PASSWORD)
    page.goto(f"{served.url}{PASTE}?tenant={ours.tenant.pk}")
    entry = {"url": f"{REMOTE_URL}/pasted", "headers": {"X-Key": "${input:key}"}}
    page.get_by_label("Values for placeholders").fill("key=pasted")
    page.get_by_label("Config", exact=True).fill(json.dumps({"mcpServers": {"docs": entry}}))
    expect(page.locator("#preview li")).to_contain_text("docs added")
    server = Server(tenant=ours.tenant)
    save_server(OPERATOR, server, {"name": "docs", "url": REMOTE_URL, "headers": {"X-Key": SECRET}})

    page.get_by_role("button", name="Import", exact=True).click()

    expect(page.locator("#preview .errornote")).to_contain_text("someone made a change after the last preview")
    expect(page.locator("#preview li")).to_contain_text("docs changed")
    assert (Server.objects.get(name="docs").url, server.headers.get().value) == (REMOTE_URL, SECRET)

    page.get_by_role("button", name="Import", exact=True).click()

    expect(page.get_by_text("Added 0 servers and changed 1.")).to_be_visible()
    assert (Server.objects.get(name="docs").url, server.headers.get().value) == (entry["url"], "pasted")


def test_a_secret_that_changed_after_the_preview_is_not_overwritten(operator, ours):
    header = f"X-{ours.remote.name}"
    config = {"mcpServers": {ours.remote.name: {"url": ours.remote.url, "headers": {header: "pasted"}}}}
    form = {"tenant": ours.tenant.pk, "config": json.dumps(config)}
    seal = fields_of(operator.post(PASTE, form))
    save_server(OPERATOR, ours.remote, {"headers": {header: "newer"}})

    assert "changed after its preview" in operator.post(PASTE, form | seal | {"_import": ""}, follow=True).text
    assert ours.remote.headers.get().value == "newer"


def test_an_entry_changes_only_if_an_operator_ticks_the_box(operator, ours):
    save_entry(OPERATOR, LibraryEntry.objects.get(), {"allowed_tools": ["read"]})
    config = {"library": {"shared": {"url": REMOTE_URL, "allowedTools": ["*"]}, "new": {"url": REMOTE_URL}}}

    def paste(client, **more):
        form = {"tenant": ours.tenant.pk, "config": json.dumps(config), **more}
        client.post(PASTE, form | fields_of(client.post(PASTE, form)) | {"_import": ""})
        return LibraryEntry.objects.get(name="shared").allowed_tools

    assert paste(logged_in(ours.admin), library="on") == ["read"]
    assert paste(operator) == ["read"]
    assert LibraryEntry.objects.filter(name="new").exists()
    assert paste(operator, library="on") == ["*"]
