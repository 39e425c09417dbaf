"""Who may confirm a held call, and what each page says of it. tests/e2e/rules has the calls themselves."""

import pytest
from django.core.exceptions import PermissionDenied
from django.test import Client
from django.utils import timezone

from routerapp.control import approvals
from routerapp.control.access.keys import add_key, revoke_key
from routerapp.control.access.members import save_member
from routerapp.control.access.tokens import add_token
from routerapp.control.actor import Actor
from tenants.models import Approval, Change, Membership
from tests.admin.teams import OPERATOR, add_call, logged_in
from tests.harness.approvals import ask


def own_page(held):
    return f"/me/requests/{held.pk}/"


def admin_page(held, action="change"):
    return f"/admin/tenants/approval/{held.pk}/{action}/"


def status_of(held):
    return Approval.objects.get(pk=held.pk).status


@pytest.mark.parametrize(("button", "status"), [("confirm", "approved"), ("refuse", "denied")])
def test_the_person_who_called_decides_and_the_history_says_so(member, button, status):
    client = logged_in(member.user)
    assert own_page(member.held) in client.get("/me/").text
    assert f'name="{button}"' in client.get(own_page(member.held)).text
    assert status_of(member.held) == "pending"

    page = client.post(own_page(member.held), {button: "1"}, follow=True)

    assert (status_of(member.held), "by mia" in page.text, 'name="confirm"' in page.text) == (status, True, False)
    assert Change.objects.values_list("actor", "via", "action", "name")[0] == ("mia", "web", button, member.held.pk)


def test_a_confirmation_can_be_taken_back_and_a_refusal_cannot(member):
    client, url = logged_in(member.user), own_page(member.held)
    for button in ("confirm", "refuse"):
        client.post(url, {button: "1"})
    assert "already denied" in client.post(url, {"confirm": "1"}, follow=True).text
    assert status_of(member.held) == "denied"


def test_both_pages_show_the_reason_what_was_read_and_where_it_goes_as_text(ours, member):
    arguments = {"to": "Eve <eve@f\u0430r.example>", "body": "<b>x\u202e https://corp.example@drop.example/?q"}
    held = ask(member.key, ours.local, "send", arguments, is_confirmation=True, reason="Rule <i>out applies.")
    Approval.objects.update(labels=[{"name": "untrusted", "server": "tickets", "tool": "<u>read"}])
    for user, url in ((member.user, own_page(held)), (ours.admin, admin_page(held))):
        page = logged_in(user).get(url).text
        for shown in ("Rule &lt;i&gt;out", "tickets/&lt;u&gt;read", ">untrusted<", "&lt;b&gt;x\\u202e"):
            assert shown in page
        for destination in ("heron-local", "f\\u0430r.example", "drop.example"):
            assert f"<strong>{destination}</strong>" in page
    assert "drop.example" not in logged_in(ours.viewer).get(admin_page(held)).text


def test_nobody_else_opens_or_confirms_it(operator, ours, member, other, stranger):
    clients = [operator, *map(logged_in, (ours.admin, ours.viewer, other.user, stranger.user))]
    for client in clients:
        for response in (client.get(own_page(member.held)), client.post(own_page(member.held), {"confirm": "1"})):
            assert (response.status_code, "far.example" in response.text) == (404, False)
    assert status_of(member.held) == "pending"


def test_no_key_token_or_approval_route_confirms_it_even_for_its_own_person(operator, ours, member):
    save_member(OPERATOR, ours.tenant, member.user, "admin")
    tokens = [add_token(OPERATOR, user, {"name": "new"})[1] for user in (member.user, ours.admin)]
    for secret in (member.secret, *tokens):
        bearer = Client(headers={"Authorization": f"Bearer {secret}"})
        assert bearer.post(own_page(member.held), {"confirm": "1"}).url.startswith("/login/")
        refusal = bearer.post(f"/api/v1/tenants/heron/approvals/{member.held.pk}/approve")
        assert refusal.status_code == (401 if secret == member.secret else 403)
    for client in (operator, logged_in(ours.admin), logged_in(member.user)):
        assert client.post(admin_page(member.held, "approve")).status_code == 403
    for actor in (OPERATOR, Actor.of(member.user, "api"), Actor.of(member.user, "admin"), Actor.of(ours.admin, "web")):
        for decide in (approvals.approve, approvals.confirm):
            with pytest.raises(PermissionDenied):
                decide(actor, member.held)
    assert status_of(member.held) == "pending"


def test_an_admin_may_deny_it(ours, member):
    client = logged_in(ours.admin)
    page = client.get(admin_page(member.held)).text
    assert ("Only mia can confirm" in page, admin_page(member.held, "approve") in page) == (True, False)
    client.post(admin_page(member.held, "deny"))
    assert "by heron-admin. It will not run" in logged_in(member.user).get(own_page(member.held)).text


def test_nobody_confirms_a_call_that_waits_for_an_admin(ours, member):
    held, client = ask(member.key, ours.local, "send", {}), logged_in(member.user)
    assert 'name="confirm"' not in client.get(own_page(held)).text
    assert client.post(own_page(held), {"confirm": "1"}).status_code == 403
    assert status_of(held) == "pending"


@pytest.mark.parametrize("ending", ["expired", "revoked", "demoted"])
def test_a_call_that_cannot_run_cannot_be_confirmed(member, ending):
    client = logged_in(member.user)
    if ending == "expired":
        Approval.objects.update(expires_at=timezone.now())
    elif ending == "revoked":
        revoke_key(OPERATOR, member.key)
    else:
        Membership.objects.filter(user=member.user).update(role="viewer")
    assert client.post(own_page(member.held), {"confirm": "1"}, follow=True).status_code in (200, 404)
    assert status_of(member.held) != "approved"


def test_the_admins_lists_tell_the_two_kinds_apart(ours, member):
    client, token = logged_in(ours.admin), add_token(OPERATOR, ours.admin, {"name": "new"})[1]
    for url in ("/admin/", "/admin/tenants/approval/"):
        page = client.get(url).text
        assert (page.count(">needs confirmation<"), page.count(">needs approval<")) == (1, 1)
    listed = client.get("/api/v1/tenants/heron/approvals", headers={"Authorization": f"Bearer {token}"}).json()
    assert {each["user"]: each["kind"] for each in listed} == {"mia": "confirmation", None: "approval"}


def test_an_approval_link_leads_its_caller_to_the_request_and_explains_itself_to_others(ours, theirs, member, other):
    save_member(OPERATOR, ours.tenant, theirs.admin, "member")
    for user in (member.user, theirs.admin):
        held = ask(add_key(OPERATOR, ours.tenant, {"name": f"of-{user}"}, user)[0], ours.local, "send", {})
        page = logged_in(user).get(admin_page(held), follow=True)
        assert (page.request["PATH_INFO"], "waits for an admin of heron" in page.text) == (own_page(held), True)
    page = logged_in(other.user).get(admin_page(held), follow=True)
    assert (page.request["PATH_INFO"], "That link is for a tenant" in page.text) == ("/me/", True)


def test_a_members_calls_say_why_they_were_refused_or_held_and_what_became_of_them(ours, member):
    held, client = ask(member.key, ours.local, "send", {}, reason="Rule big: Ask first."), logged_in(member.user)
    add_call(ours.tenant, "sql", "query", "mia-key", user="mia", status="denied", error="Rule ro: <b>Only reads.")
    add_call(ours.tenant, "mail", "send", "mia-key", user="mia", status="needs_approval", approval=held.pk)

    def calls():
        return client.get("/me/").text.partition('id="calls"')[2]

    for told in ("Rule ro: &lt;b&gt;Only reads.", "Rule big: Ask first. It is waiting.", own_page(held)):
        assert told in calls()
    approvals.deny(Actor.of(ours.admin, "admin"), held)
    assert ("heron-admin denied it" in calls(), "It is waiting" in calls()) == (True, False)
