import re
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from routerapp.control.access.members import save_member
from routerapp.control.access.users import remove_user, save_user
from routerapp.control.servers.changes import save_server
from routerapp.control.tenants import save_tenant
from routerapp.store.accounts import save_account
from tenants.models import Change, Key, Membership
from tenants.models.bearer import digest_of
from tests.admin.teams import OPERATOR, REMOTE_URL, add_call, add_server, logged_in
from tests.harness.browser import page  # noqa: F401
from tests.harness.waiting import eventually
from tests.oauth.flow import Flow, endpoint


def secret_in(response):
    assert "no-store" in response["Cache-Control"]
    return re.search(r'id="secret">(.+?)<', response.text)[1]


@pytest.mark.parametrize(("oauth", "path"), [(True, "/t/heron/key/mcp"), (False, "/t/heron/mcp")])
def test_a_key_is_shown_once_in_snippets_and_a_tenant_with_oauth_needs_none(ours, member, oauth, path):
    save_tenant(OPERATOR, ours.tenant, {"oauth": oauth})
    client = logged_in(member.user)
    before = client.get("/me/").text
    assert ("claude mcp add" in before, "Bearer" in before) == (oauth, False)

    form = {"name": "desk", "expires_at": "30d", "read_only": "on", "user": ours.admin.pk}
    response = client.post("/me/keys/heron/add/", form)

    secret = secret_in(response)
    key = Key.objects.get(digest=digest_of(secret))
    assert (key.user, key.read_only, (key.expires_at - timezone.now()).days) == (member.user, True, 29)
    assert f"{path} --header &#x27;Authorization: Bearer {secret}" in response.text
    after = client.get("/me/").text
    assert ("desk" in after, secret in after) == (True, False)


@pytest.mark.parametrize(("name", "told"), [("", "required"), ("mia-key", "already has a key"), ("a\0", "Null")])
def test_a_bad_name_is_explained(member, name, told):
    assert told in logged_in(member.user).post("/me/keys/heron/add/", {"name": name}).text
    assert member.user.keys.count() == 1


def test_a_second_tab_does_not_rotate_a_key_again(member):
    client, url, form = logged_in(member.user), f"/me/keys/{member.key.pk}/rotate/", {"public_id": member.key.public_id}
    secret = secret_in(client.post(url, form))
    assert "rotated already" in client.post(url, form, follow=True).text
    assert member.user.keys.get().digest == digest_of(secret)


@pytest.mark.parametrize("kind", ["key", "app"])
def test_a_person_revokes_their_own(member, kind):
    client, row = logged_in(member.user), getattr(member, kind)
    assert f"mia-{kind}</strong>" in client.get("/me/").text
    assert f"mia-{kind}</strong>" not in client.post(f"/me/{kind}s/{row.pk}/revoke/", follow=True).text
    assert Change.objects.values_list("actor", "via", "action", "kind")[0] == ("mia", "web", "revoke", kind)


def test_calls_are_ones_own_and_stay_text(ours, member):
    add_call(ours.tenant, "wiki", "<b>mine", "laptop", user="mia")
    add_call(ours.tenant, "wiki", "namesakes", "laptop", user="mia", user_id=member.user.pk + 100)
    add_call(ours.tenant, "wiki", "anothers", "laptop", user="max")
    assert re.findall(r"wiki/[^<]*", logged_in(member.user).get("/me/").text) == ["wiki/&lt;b&gt;mine"]


def test_a_renamed_user_keeps_their_calls_and_gains_none_of_a_namesakes(ours, member, other):
    add_call(ours.tenant, "wiki", "earlier", "laptop", user="mia")
    add_call(ours.tenant, "wiki", "anothers", "laptop", user="quentin")
    remove_user(OPERATOR, other.user)
    save_user(OPERATOR, member.user, {"username": "quentin"})
    add_call(ours.tenant, "wiki", "mine", "laptop", user="quentin")
    shown = re.findall(r"wiki/[^<]*", logged_in(member.user).get("/me/").text)
    assert shown == ["wiki/mine", "wiki/earlier"]


def test_only_ones_own_tenants_can_be_chosen(member, theirs):
    client = logged_in(member.user)
    assert "zebra" not in client.get("/me/?tenant=zebra").text
    save_member(OPERATOR, theirs.tenant, member.user, "member")
    assert "/me/keys/zebra/add/" in client.get("/me/?tenant=zebra").text


def test_a_viewer_and_a_lapsed_member_are_told_why_they_cannot_connect(ours, member):
    Membership.objects.filter(user=member.user).update(from_group=True, confirmed_at=timezone.now() - timedelta(31))
    for user, told in ((ours.viewer, "As a viewer of heron"), (member.user, "has lapsed")):
        client = logged_in(user)
        assert told in client.get("/me/").text
        assert client.post("/me/keys/heron/add/", {"name": "new"}).status_code == 404


@pytest.mark.parametrize(("old", "is_changed"), [("right", True), ("wrong", False)])
def test_a_password_changes_with_the_old_one_and_the_login_stays(member, old, is_changed):
    member.user.set_password("right")
    member.user.save()
    client, new = logged_in(member.user), "long enough, and rare"
    client.post("/me/password/", {"old_password": old, "new_password1": new, "new_password2": new})
    member.user.refresh_from_db()
    assert member.user.check_password(new) == is_changed
    assert client.get("/me/").status_code == 200


def test_on_a_phone_a_member_goes_from_the_log_in_to_a_working_key_and_revokes_it(site, page):  # noqa: F811
    def fits():
        page.wait_for_load_state()  # a click returns before the next page has its content and styles
        return page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def call():
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        headers = {"Authorization": f"Bearer {secret}", "Accept": "application/json, text/event-stream"}
        return site.http.post(f"/t/{slug}/mcp", json=body, headers=headers).status_code

    slug = site.new_tenant().slug
    site.installation.cli(
        "user", "add", slug, "-t", slug, "--role", "member", "--password-stdin", input="a long password"
    )
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{site.url}/admin/")
    page.get_by_label("Username").fill(slug)
    page.get_by_label("Password").fill("a long password")
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(f"{site.url}/me/")

    page.get_by_label("Name").fill("a-long-name-" * 4 + "x")
    with page.expect_navigation():  # the tabs need the page's script
        page.get_by_role("button", name="Create a key").click()
    page.get_by_role("button", name="Cursor").click()
    secret = page.locator("#secret").inner_text()
    expect(page.locator("[data-pane]:visible")).to_contain_text(secret)
    assert fits()
    eventually(lambda: call() != 401)

    page.get_by_role("link", name="Done").click()
    assert fits()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("Revoked a-long-name")).to_be_visible()
    eventually(lambda: call() == 401)


def test_a_lapsed_member_gets_one_piece_of_advice_here_and_on_the_consent_page(ours, member):
    save_tenant(OPERATOR, ours.tenant, {"oauth": True})
    Membership.objects.filter(user=member.user).update(from_group=True, confirmed_at=timezone.now() - timedelta(31))
    flow = Flow(member.user).register()
    for url in ("/me/", flow.url(resource=endpoint("heron"))):
        text = flow.browser.get(url).text
        assert ("log out and use single sign-on" in text, "Ask " in text) == (True, False)


def test_a_disabled_servers_account_does_not_say_connected(ours, member):
    server = add_server(ours.tenant, "crm", url=REMOTE_URL, headers={"X-Key": "${personal:TOKEN}"})
    save_account(server, member.user, {"TOKEN": "mine"})
    server.accounts.update(status="ok")
    client, urls = logged_in(member.user), ("/me/", "/me/accounts/heron/crm/")
    assert all(">connected<" in client.get(url).text for url in urls)
    save_server(OPERATOR, server, {"enabled": False})
    for text in (client.get(url).text for url in urls):
        assert (">disabled<" in text, ">connected<" in text, "Connected" in text) == (True, False, False)


@pytest.mark.parametrize("kind", ["key", "app"])
def test_with_two_tenants_each_has_one_name_and_a_revoke_stays_on_the_chosen_one(member, theirs, kind):
    save_member(OPERATOR, theirs.tenant, member.user, "member")
    client = logged_in(member.user)
    text = client.get("/me/?tenant=zebra").text
    assert re.findall(r'href="/me/\?tenant=\w+">(.*?)<', text) == ["heron", "zebra"]
    revoke = re.search(rf'action="(/me/{kind}s/\d+/revoke/.*?)"', text)[1]
    assert "Connect to zebra" in client.post(revoke, follow=True).text


def test_the_address_of_a_button_leads_back_to_the_page_and_does_nothing(member):
    for url in ("/me/keys/heron/add/", f"/me/keys/{member.key.pk}/revoke/"):
        assert logged_in(member.user).get(url).url == "/me/"
    assert member.user.keys.get().revoked_at is None
