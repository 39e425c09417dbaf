"""Nobody who logs in twice, too late or as the wrong person is left at a dead end."""

import re
from html import unescape

import pytest
from django.core.exceptions import ValidationError
from django.test import Client

from routerapp.control.access.invitations import invite
from routerapp.control.actor import Actor
from routerapp.control.tenants import save_tenant
from tests.admin.teams import OPERATOR
from tests.oauth.flow import Flow, endpoint


@pytest.fixture
def browser():
    return Client(enforce_csrf_checks=True)


@pytest.fixture
def mia(member):
    member.user.set_password("right")
    member.user.save()
    return {"username": "mia", "password": "right"}


def hidden_fields(page):
    return {
        name: unescape(value) for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    }


def log_in(browser, person, url="/login/"):
    return browser.post("/login/", hidden_fields(browser.get(url)) | person, follow=True)


def test_a_log_in_on_a_second_tab_goes_on_to_what_that_tab_wanted(browser, mia):
    second_tab = hidden_fields(browser.get("/login/?next=/me/password/"))
    log_in(browser, mia)
    page = browser.post("/login/", second_tab | mia, follow=True)
    assert page.redirect_chain == [("/me/password/", 302)]
    assert "logged in as mia in another tab" in page.text


@pytest.mark.parametrize(
    ("referer", "link"),
    [("http://testserver/me/?a=b", "/me/?a=b"), ("http://other.example/x", "/"), ("http://testserver//x.example", "/")],
)
def test_any_other_outdated_form_changes_nothing_and_links_to_its_page(browser, mia, member, referer, link):
    outdated = hidden_fields(browser.get("/login/"))
    log_in(browser, mia)
    page = browser.post(f"/me/keys/{member.key.pk}/revoke/", outdated, headers={"Referer": referer})
    assert (page.status_code, f'href="{link}">Open the page again' in page.text) == (403, True)
    assert member.user.keys.get().revoked_at is None


def test_an_outdated_log_in_form_logs_nobody_in(browser, mia):
    assert browser.post("/login/", mia).status_code == 403
    assert browser.get("/me/").status_code == 302


def test_a_form_posted_after_the_session_ended_returns_to_its_page(browser, mia, member):
    form = hidden_fields(log_in(browser, mia))
    browser.logout()
    browser.cookies["toolcrib_csrf"] = form["csrfmiddlewaretoken"]
    referer = {"Referer": "http://testserver/me/?a=b"}
    login = browser.post(f"/me/keys/{member.key.pk}/revoke/", form, headers=referer, follow=True)
    assert "nothing was changed" in login.text
    page = browser.post("/login/", hidden_fields(login) | mia, follow=True)
    assert (page.status_code, page.redirect_chain) == (200, [("/me/?a=b", 302)])
    assert member.user.keys.get().revoked_at is None


def test_so_does_a_form_of_the_admin(client, ours):
    page = f"/admin/tenants/server/{ours.local.pk}/change/"
    response = client.post(f"/admin/tenants/server/{ours.local.pk}/test/", headers={"Referer": page})
    assert response.url == f"/admin/login/?next={page}"


@pytest.mark.parametrize("slug", ["ours", "elsewhere"])
def test_log_out_on_a_consent_page_keeps_the_clients_request(ours, other, mia, slug):
    save_tenant(OPERATOR, ours.tenant, {"oauth": True})
    flow = Flow(other.user).register()
    url = flow.url(resource=endpoint(ours.tenant.slug if slug == "ours" else slug))
    login = flow.browser.post("/logout/", hidden_fields(flow.browser.get(url)), follow=True)
    assert flow.browser.post("/login/", hidden_fields(login) | mia).url == url


def test_a_lock_out_keeps_the_waiting_request(client, mia):
    pages = [client.post("/login/", mia | {"password": "wrong", "next": "/me/?a=b"}) for _ in range(5)]
    assert (pages[-1].status_code, 'href="/login/?next=/me/%3Fa%3Db"' in pages[-1].text) == (429, True)


def test_the_log_in_page_and_a_second_invitation_say_how_a_password_is_reset(client, ours, member):
    assert "toolcrib user invite NAME" in client.get("/login/").text
    with pytest.raises(ValidationError, match=r"forgotten their password.*toolcrib user invite NAME"):
        invite(Actor.of(ours.admin, "admin"), "mia", ours.tenant)
