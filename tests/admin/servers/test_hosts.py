"""The hosts on a sandboxed server's page."""

import shutil

import pytest
from playwright.sync_api import expect

from routerapp.admin.base import page_url
from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from routerapp.upstream.sandbox.network.contacts import ContactLog, Outcome
from tenants.homes import homes_of
from tenants.models import LibraryEntry, Server
from tests.admin.teams import OPERATOR, add_member, logged_in
from tests.harness.browser import log_in
from tests.sandbox.listeners import Listener
from tests.sandbox.shell import SHELL_COMMAND, SHELL_SERVER, need_bubblewrap
from tests.servers.launch import text_of

REFUSED = "db.corp.test:5432"


def refused(server):
    homes_of(server).mkdir(parents=True)
    for host in (REFUSED, "localhost:0"):
        ContactLog(homes_of(server)).note(host, Outcome.REFUSED)
    return server


def allowed(server):
    return Server.objects.get(pk=server.pk).allow_hosts


@pytest.fixture
def boxed(ours):
    save_server(OPERATOR, ours.local, {"sandbox": True})
    yield refused(ours.local)
    shutil.rmtree(homes_of(ours.local))  # other tests share this server


def test_only_an_operator_allows_a_host_and_only_the_tenants_admins_see_them(ours, theirs, operator, boxed):
    url, host = page_url(boxed, "allow_host"), {"host": REFUSED}
    member = add_member(ours.tenant, "mel", "member")

    assert REFUSED in (page := logged_in(ours.admin).get(page_url(boxed)).text)
    assert url not in page
    for outsider in (theirs.admin, ours.viewer, member):
        assert REFUSED not in logged_in(outsider).get(page_url(boxed), follow=True).text
    assert logged_in(theirs.admin).post(url, host).status_code == 404
    assert [logged_in(user).post(url, host).status_code for user in (ours.viewer, ours.admin)] == [403, 403]
    logged_in(member).post(url, host)
    assert operator.get(url).status_code == 405
    assert allowed(boxed) == []

    for _ in range(2):
        assert "now allowed" in operator.post(url, host, follow=True).text
    assert allowed(boxed) == ["*:80", "*", REFUSED]


def test_what_is_not_a_host_changes_nothing(operator, boxed):
    for text in ("", "https://me:secret@db.corp.test/", "<script>\0"):
        page = operator.post(page_url(boxed, "allow_host"), {"host": text}, follow=True).text
        assert "HOST:PORT" in page or "NUL" in page
        assert "me:secret" not in page
    assert allowed(boxed) == []


def test_a_stale_page_does_not_narrow_a_server_that_now_has_the_hosts_network(operator, boxed):
    save_server(OPERATOR, boxed, {"host_network": True})
    assert "already reaches" in operator.post(page_url(boxed, "allow_host"), {"host": REFUSED}, follow=True).text
    assert allowed(boxed) == []


def test_a_library_servers_host_is_allowed_in_its_entry(ours, operator):
    entry = {"name": "db", "transport": "stdio", "command": "true", "host_access": True, "network": False}
    save_entry(OPERATOR, LibraryEntry(), entry)
    save_server(OPERATOR, server := Server(tenant=ours.tenant), {"name": "db", "library_entry": "db"})
    url = page_url(refused(server), "allow_host")

    assert logged_in(ours.admin).post(url, {"host": REFUSED}).status_code == 403
    operator.post(url, {"host": REFUSED})

    assert LibraryEntry.objects.get(name="db").allow_hosts == allowed(server) == [REFUSED]


def test_an_operator_sees_a_refused_host_and_allows_it(site, page):
    need_bubblewrap()
    tenant = site.new_tenant()
    with Listener("first") as first, Listener("second") as second:
        known, wanted = f"localhost:{first.port}", f"localhost:{second.port}"
        tenant.change(
            "add", "shell", "--sandbox", "--allow-host", known, "--read-path", SHELL_SERVER, "--", *SHELL_COMMAND
        )

        def fetched():
            return text_of(tenant.client().invoke("run", {"line": f"curl -s {known} {wanted} other.test"}, "shell"))

        assert fetched() == "first"
        log_in(page, site.url, "admin", site.admin_password)
        page.goto(f"{site.url}/admin/tenants/server/?tenant={tenant.slug}")
        page.get_by_role("link", name="shell").click()
        rows = page.locator("#hosts li")
        expect(rows.filter(has_text=known)).to_contain_text("reached")

        rows.filter(has=page.get_by_label(wanted)).get_by_role("button", name="Allow").click()

        expect(page.get_by_text(f"shell may now reach {wanted}.")).to_be_visible()
        expect(rows.filter(has_text=wanted)).to_contain_text("now allowed")
        tenant.catch_up()
        assert fetched() == "firstsecond"
        page.reload()
        expect(rows.filter(has_text=wanted)).to_contain_text("reached")
