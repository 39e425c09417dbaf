"""A tenant's admin adds a server from the library, and later refills and narrows it."""

import json

import pytest

from routerapp.admin.base import page_url
from routerapp.control.actor import Actor
from routerapp.control.importing import import_config, read_config
from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from routerapp.core.masking import MASK
from tenants.models import Change, Server
from tenants.setting import names_of
from tests.admin.access.test_roles import stored
from tests.admin.forms import errors_of, fields_of, submit
from tests.admin.teams import OPERATOR, SECRET, logged_in
from tests.admin.test_pages import MARKUP
from tests.admin.walk import routes, text_of

ADD = "/admin/tenants/server/add/?entry=notes"
HAND_MADE = {
    **{"transport": "http", "url": "http://127.0.0.1/", "command": "sh", "args": "-V", "cwd": "/", "roots": "/"},
    **{"sandbox": "", "network": "on", "read_paths": "/", "write_paths": "/", "library_entry": "shared"},
    **{"env-TOTAL_FORMS": 1, "env-INITIAL_FORMS": 0, "env-0-name": "LICENCE", "env-0-value": "mine"},
}


def connection_of(row):
    return {name: getattr(row, name) for name in names_of(Server, connection=True)}


def test_a_refused_form_keeps_the_secret_without_showing_it_and_the_next_acts_once(entry, ours):
    client = logged_in(ours.admin)
    refused = submit(client, ADD, {"secret-TOKEN": SECRET})
    assert refused.context["adminform"].form.inputs.errors == {"input-BOOK": ["Give a value."]}
    assert SECRET not in text_of(refused)

    again = fields_of(refused) | {"input-BOOK": "plans"}
    first, second = client.post(ADD, again), client.post(ADD, again)
    server = entry.servers.get()
    assert first["Location"] == second["Location"] == page_url(server)
    assert (server.name, server.tenant, server.inputs) == ("notes", ours.tenant, {"BOOK": "plans", "TOKEN": SECRET})
    assert (server.enabled, server.validate, server.prefix, server.allowed_tools) == (True, True, None, None)
    change = Change.objects.get(kind="server", name="notes")
    assert (change.actor, change.details["inputs.TOKEN"]["new"]) == (ours.admin.username, MASK)


@pytest.mark.parametrize("who", ["admin", "operator"])
def test_a_hand_made_post_changes_nothing_that_the_entry_decides(operator, entry, ours, who):
    save_entry(OPERATOR, entry, {"pin_tools": True})
    client = operator if who == "operator" else logged_in(ours.admin)
    submit(client, ADD, HAND_MADE | {"input-BOOK": "plans", "secret-TOKEN": SECRET})
    server = entry.servers.get()
    submit(client, server, HAND_MADE, pin_tools="", validate="", disabled_tools="write")
    assert connection_of(server) == connection_of(entry)
    assert {row.name: row.value for row in server.env.all()} == entry.env
    assert (server.pin_tools, server.validate, server.disabled_tools) == (True, True, ["write"])
    assert all(text in client.get(page_url(server)).text for text in ("notes-server", "/srv/notes"))


def test_the_filters_preview_never_offers_what_the_entry_hides(use, ours):
    preview = logged_in(ours.admin).post(page_url(use(ours), "preview_filter"), {"allowed_tools": "erase\nread"})
    assert (preview.context["exposed"], preview.context["uncovered"]) == (1, [])


def test_two_tabs_keep_each_others_inputs_and_are_told_of_a_clash(use, ours):
    server, client = use(ours), logged_in(ours.admin)
    url, opened = page_url(server), fields_of(client.get(page_url(server)))
    submit(client, server, {"input-BOOK": "first"})
    assert server.inputs == {"BOOK": "first", "TOKEN": SECRET}
    assert client.post(url, opened | {"secret-TOKEN": "second-secret"}).status_code == 302

    refused = client.post(url, opened | {"input-BOOK": "third", "secret-TOKEN": "third-secret"})
    assert str(errors_of(refused)).count("changed elsewhere") == 2
    assert not any(secret in text_of(refused) for secret in ("second-secret", "third-secret"))
    server.refresh_from_db()
    assert server.inputs == {"BOOK": "first", "TOKEN": "second-secret"}
    client.post(url, fields_of(refused))
    server.refresh_from_db()
    assert server.inputs == {"BOOK": "third", "TOKEN": "third-secret"}


def test_an_optional_secret_can_be_removed(entry, use, ours):
    server = use(ours)
    save_entry(OPERATOR, entry, {"inputs": entry.inputs | {"TOKEN": {"default": ""}}})
    submit(logged_in(ours.admin), server, {"secret-TOKEN_empty": "on"})
    assert list(server.inputs) == ["BOOK"]


def test_what_is_typed_as_a_secret_is_not_shown_if_the_entry_changes_meanwhile(entry, ours):
    client = logged_in(ours.admin)
    opened = fields_of(client.get(ADD))
    save_entry(OPERATOR, entry, {"inputs": entry.inputs | {"TOKEN": {"secret": False}}})
    response = client.post(ADD, opened | {"input-BOOK": "plans", "secret-TOKEN": SECRET}, follow=True)
    assert "Give a value." in response.text
    assert SECRET not in text_of(response)


@pytest.mark.parametrize("who", ["viewer", "another tenant's admin"])
def test_the_wrong_person_changes_nothing_and_reads_no_secret(operator, use, ours, theirs, who):
    server, user = use(ours), ours.viewer if who == "viewer" else theirs.admin
    client, before = logged_in(user), stored(user)
    typed = {"tenant": ours.tenant.pk, "name": "mine", "input-BOOK": "mine", "secret-TOKEN": "mine", "post": "yes"}
    form = fields_of(operator.get(page_url(server))) | typed
    pages = [name.removeprefix("tenants_server_") for name, ids in routes() if ids and "tenants_server_" in name]
    for url in [f"{ADD}&tenant={ours.tenant.pk}", *(page_url(server, page) for page in pages)]:
        for response in (client.get(url, follow=True), client.post(url, form, follow=True)):
            assert SECRET not in text_of(response), url
            assert who == "viewer" or ours.slug not in text_of(response), url
    assert stored(user) == before
    assert ("heron-book" in client.get(page_url(server)).text) == (who == "viewer")


@pytest.mark.parametrize("name", ["absent", "", "%00"])
def test_an_entry_that_does_not_exist_is_not_found(operator, name):
    assert operator.get(f"/admin/tenants/server/add/?entry={name}").status_code == 404


def test_markup_in_an_entry_or_an_input_is_text(operator, entry, use, ours):
    server, inputs = use(ours), entry.inputs | {"BOOK": {"help": MARKUP, "secret": False, "default": MARKUP}}
    save_entry(OPERATOR, entry, {"description": MARKUP, "read_paths": [f"/{MARKUP}"], "inputs": inputs})
    save_server(OPERATOR, server, {"inputs": {"BOOK": MARKUP, "TOKEN": MASK}})
    for client in (operator, logged_in(ours.admin)):
        for url in ("/admin/tenants/libraryentry/", page_url(entry), ADD, page_url(server)):
            text = client.get(url).text
            assert "&lt;script&gt;alert(1)" in text, url
            assert "<script>alert" not in text, url
            assert SECRET not in text, url


def test_the_admin_says_which_servers_are_unconfined(operator, use, ours):
    sandboxed, plain = use(ours), Server(tenant=ours.tenant)
    save_server(OPERATOR, plain, {"name": "plain", "command": "true", "host_access": True, "sandbox": False})
    assert all(f">{word}<" in operator.get("/admin/tenants/server/").text for word in ("sandboxed", "unconfined"))
    assert "It has no network." in operator.get(page_url(sandboxed)).text
    assert "could read every tenant" in operator.get(page_url(plain)).text
    save_server(OPERATOR, plain, {"sandbox": True})
    assert "It reaches public web addresses" in operator.get(page_url(plain)).text


def test_a_tenants_admin_imports_a_server_from_the_library_but_no_entry(entry, ours):
    linked = {"libraryEntry": "notes", "inputs": {"BOOK": "b", "TOKEN": "t"}}
    file = json.dumps({"mcpServers": {"mine": linked}, "library": {"notes": {"command": "sh"}}})
    report = import_config(Actor.of(ours.admin, "admin"), ours.tenant, read_config(file))
    assert (report.added, report.warnings) == (
        ["mine"],
        ["The library was left out, because only an operator may change it."],
    )
    assert entry.servers.get().command == "notes-server"
