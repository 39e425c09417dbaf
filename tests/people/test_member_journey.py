"""In a browser: a member always has a way on."""

from datetime import timedelta

from django.conf import global_settings
from django.utils import timezone
from playwright.sync_api import expect

from routerapp.admin.base import page_url
from routerapp.control.access.members import save_member
from routerapp.control.servers.changes import save_server
from routerapp.store.accounts import save_account
from tests.admin.conftest import served  # noqa: F401
from tests.admin.teams import OPERATOR, add_call, add_server
from tests.harness.approvals import ask
from tests.harness.browser import page  # noqa: F401
from tests.harness.people import PASSWORD


def log_in(tab):
    tab.get_by_label("Username").fill("mia")
    tab.get_by_label("Password").fill(PASSWORD)
    with tab.expect_navigation():
        tab.get_by_role("button", name="Log in").click()


def test_two_tabs_an_ended_session_a_held_call_and_two_tenants(served, page, ours, theirs, member, settings):  # noqa: F811
    settings.PASSWORD_HASHERS = global_settings.PASSWORD_HASHERS  # as the gateway has them
    member.user.set_password(PASSWORD)
    member.user.save()
    held = ask(member.key, ours.local, "send", {}, reason="Rule big: Ask first.")
    add_call(ours.tenant, "sql", "query", "mia-key", user="mia", status="denied", error="Rule ro: Only reads.")
    crm = add_server(ours.tenant, "crm", url="http://127.0.0.1:1/mcp", headers={"X-Key": "${personal:TOKEN}"})
    save_account(crm, member.user, {"TOKEN": "mine"})
    save_server(OPERATOR, crm, {"enabled": False})
    second = page.context.new_page()
    page.goto(f"{served.url}/me/")
    second.goto(f"{served.url}/me/accounts/heron/crm/")
    expect(page.locator("body")).to_contain_text("toolcrib user invite NAME")

    log_in(page)
    log_in(second)
    expect(second.get_by_text("logged in as mia in another tab")).to_be_visible()
    expect(second.get_by_text("disabled", exact=True)).to_be_visible()
    expect(page.locator("#calls")).to_contain_text("Rule ro: Only reads.")
    page.goto(served.url + page_url(held))
    expect(page.get_by_text("waits for an admin of heron")).to_be_visible()

    save_member(OPERATOR, theirs.tenant, member.user, "member")
    page.goto(f"{served.url}/me/?tenant=zebra")
    page.on("dialog", lambda dialog: dialog.accept())
    revoke = page.locator(f'form[action^="/me/keys/{member.key.pk}/revoke/"] button.danger')
    page.context.clear_cookies(name="toolcrib_session")
    revoke.click()
    expect(page.get_by_text("nothing was changed")).to_be_visible()
    log_in(page)
    revoke.click()
    expect(page.get_by_text("Revoked mia-key")).to_be_visible()
    expect(page.get_by_text("Connect to zebra")).to_be_visible()

    member.user.memberships.update(from_group=True, confirmed_at=timezone.now() - timedelta(31))
    page.reload()
    expect(page.locator("body")).to_contain_text("log out and use single sign-on")
    expect(page.locator("body")).not_to_contain_text("Ask ")
