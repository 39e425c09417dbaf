"""The member's role, personal keys, and leaving."""

from datetime import timedelta
from functools import partial

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from routerapp.admin.base import page_url
from routerapp.control.access.invitations import invite
from routerapp.control.access.keys import add_key, rotate_key, save_key
from routerapp.control.access.members import remove_member, save_member
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user, save_user
from routerapp.control.actor import Actor
from routerapp.control.approvals import approve
from routerapp.store.announcements import claim_announcement
from tenants.models import Approval, AuditRow, Key, Membership, Tenant, Webhook
from tests.admin.forms import fields_of, submit
from tests.admin.teams import OPERATOR, add_call, add_member, add_team, logged_in
from tests.admin.walk import autocomplete_urls, urls_about
from tests.api.world import Caller
from tests.harness.approvals import ask
from tests.harness.loading import live_tenant

API = "/tenants/heron"


@pytest.fixture
def team(db):
    return add_team("heron")


@pytest.fixture
def ann(team):
    return add_member(team.tenant, "ann", "member")


@pytest.fixture
def root(db):
    return add_user(OPERATOR, {"username": "root", "is_superuser": True})


def api_of(user):
    return Caller(add_token(OPERATOR, user, {})[1])


def key_of(user, tenant, name="laptop"):
    return add_key(OPERATOR, tenant, {"name": name}, user)[0]


def opens(key):
    return live_tenant(key.tenant.slug).principals.with_secret(key.digest) is not None


def test_a_member_reaches_no_page_of_the_admin(team, ann):
    client = logged_in(ann)
    for url in {*urls_about(team), *autocomplete_urls()}:
        response = client.get(url)
        assert response.status_code == 302, url
        assert response.url.startswith(("/admin/login/", "/login/", "/me/")), url


def test_a_member_who_is_an_admin_elsewhere_sees_nothing_of_this_tenant(team, ann):
    save_member(OPERATOR, Tenant.objects.create(slug="other"), ann, "admin")
    assert [tenant.slug for tenant in Tenant.objects.visible_to(ann)] == ["other"]
    assert [tenant.slug for tenant in Tenant.objects.usable_by(ann)] == ["heron", "other"]
    assert "heron" not in logged_in(ann).get("/admin/tenants/key/").text


def test_a_membership_from_a_group_lapses_without_a_log_in(team, settings):
    key, settings.TOOLCRIB_SIGN_IN_DAYS = key_of(team.admin, team.tenant), 5
    for days, counts in ((4, True), (6, False)):
        team.admin.memberships.update(from_group=True, confirmed_at=timezone.now() - timedelta(days))
        rights = [Tenant.objects.visible_to, Tenant.objects.managed_by, Tenant.objects.usable_by]
        assert [opens(key), *(right(team.admin).exists() for right in rights)] == [counts] * 4


def test_only_its_owner_or_the_command_line_sees_a_personal_keys_secret(team, ann, root):
    key = key_of(ann, team.tenant)
    for user in (team.admin, root):
        api = api_of(user)
        api.refused(403, "POST", f"{API}/keys", {"name": "new", "user": "ann"})
        api.refused(403, "POST", f"{API}/keys/{key.public_id}/rotate")
        api.refused(404, "POST", f"/me/keys/{key.public_id}/rotate")
        assert logged_in(user).post(page_url(key, "rotate"), {"public_id": key.public_id}).status_code == 403
    with pytest.raises(ValidationError, match="not an active member or admin"):
        key_of(team.viewer, team.tenant)
    assert rotate_key(OPERATOR, key).startswith(key.public_id)


def test_an_owner_cannot_undo_an_admins_narrowing(team, ann):
    own, admin = api_of(ann), api_of(team.admin)
    made = own.ok("POST", "/me/keys", {"tenant": "heron", "name": "laptop"})
    assert admin.ok("PATCH", f"{API}/keys/{made['id']}", {"read_only": True})["user"] == "ann"

    with pytest.raises(PermissionDenied):
        save_key(Actor.of(ann, "api"), ann.keys.get(), {"read_only": False})
    assert own.ok("POST", "/me/keys/laptop/rotate")["read_only"]

    own.ok("DELETE", "/me/keys/laptop")
    assert [(key["tenant"], key["status"]) for key in own.get("/me/keys")] == [("heron", "revoked")]


def test_a_keys_name_is_unique_for_each_owner(team, ann):
    key_of(ann, team.tenant), key_of(team.admin, team.tenant)
    api = api_of(team.admin)
    assert "Give its ID" in api.refused(409, "DELETE", f"{API}/keys/laptop")["message"]
    assert "already has a key" in api.refused(422, "POST", "/me/keys", {"tenant": "heron", "name": "laptop"})["message"]
    api.ok("POST", f"{API}/keys", {"name": "laptop"})
    assert api.get(f"{API}/keys/laptop")["user"] is None


def test_approvals_name_the_person_and_nobody_approves_their_own(team, root):
    Webhook.objects.get_or_create(tenant=team.tenant, defaults={"url": "https://hooks.example.com/x"})
    approval = ask(key_of(team.admin, team.tenant), team.local, "heron_write", {})
    api, client = api_of(team.admin), logged_in(team.admin)
    assert api.get(f"{API}/approvals/{approval.pk}")["user"] == "heron-admin"
    assert claim_announcement(type(approval), approval.pk).data["user"] == "heron-admin"
    assert "heron-admin (laptop)" in client.get("/admin/tenants/approval/").text
    assert "another admin must approve it" in client.get(page_url(approval)).text

    api.refused(403, "POST", f"{API}/approvals/{approval.pk}/approve")
    assert client.post(page_url(approval, "approve")).status_code == 403

    assert api_of(root).ok("POST", f"{API}/approvals/{approval.pk}/approve")["status"] == "approved"


def through_api(method, path, body, root, _):
    response = api_of(root).send(method, path, body)
    return response.text + response.get("Toolcrib-Service-Keys", "")


def delete_page(root, row):
    return logged_in(root).post(page_url(row, "delete"), {"post": "yes"}, follow=True).context["messages"]


def demote_last_admin(root, user):
    client, member = logged_in(root), user.memberships.get()
    warned = submit(client, member, role="viewer")
    assert "is the last admin" in warned.text
    return client.post(page_url(member), fields_of(warned), follow=True).text


WAYS_TO_LEAVE = {
    "api: inactive": partial(through_api, "PATCH", "/users/heron-admin", {"active": False}),
    "api: no user": partial(through_api, "DELETE", "/users/heron-admin", None),
    "api: viewer": partial(through_api, "PATCH", f"{API}/members/heron-admin", {"role": "viewer"}),
    "api: no member": partial(through_api, "DELETE", f"{API}/members/heron-admin", None),
    "admin: inactive": lambda root, user: submit(logged_in(root), user, is_active=None).text,
    "admin: no user": lambda root, user: " ".join(map(str, delete_page(root, user))),
    "admin: viewer": demote_last_admin,
    "admin: no member": lambda root, user: " ".join(map(str, delete_page(root, user.memberships.get()))),
}


@pytest.mark.parametrize("way", WAYS_TO_LEAVE)
def test_leaving_ends_keys_and_approvals_for_good_and_names_the_service_keys(team, ann, root, way):
    leaver = team.admin
    personal, anothers = key_of(leaver, team.tenant), key_of(ann, team.tenant)
    service, _ = add_key(Actor.of(leaver, "admin"), team.tenant, {"name": "nightly"})
    _, approved, kept = (ask(key, team.local, "t", n) for n, key in enumerate((personal, personal, anothers)))
    approve(OPERATOR, approved)
    add_call(team.tenant, "s", "t", "laptop", user=leaver.username)

    said = WAYS_TO_LEAVE[way](root, leaver)

    assert "nightly" in said
    if "no user" not in way:
        save_member(OPERATOR, team.tenant, save_user(OPERATOR, leaver, {"is_active": True}), "admin")
    assert [opens(key) for key in (personal, anothers, service)] == [False, True, True]
    assert list(Approval.objects.filter(tool="t").exclude(state="denied")) == [kept]
    assert AuditRow.objects.filter(user="heron-admin").exists()


def test_leaving_ends_only_the_keys_in_tenants_that_the_person_may_no_longer_use(team, ann, root):
    other = Tenant.objects.create(slug="other")
    save_member(OPERATOR, other, ann, "member")
    save_user(OPERATOR, ann, {"is_superuser": True})
    key_of(ann, team.tenant), key_of(ann, other)
    working = Key.objects.filter(user=ann, revoked_at=None).values_list("tenant__slug", flat=True)

    remove_member(OPERATOR, Membership.objects.get(user=ann, tenant=other))
    assert list(working.all()) == ["heron", "other"]

    save_user(OPERATOR, ann, {"is_superuser": False})
    assert list(working.all()) == ["heron"]
    assert not ann.is_staff


def test_nobody_approves_the_call_of_a_service_key_whose_secret_they_were_given(team, root):
    maker, second = api_of(team.admin), api_of(root)
    maker.ok("POST", f"{API}/keys", {"name": "robot"})
    save_user(OPERATOR, team.admin, {"username": "renamed"})
    key = Key.objects.get(name="robot")
    first = ask(key, team.local, "t", 1)
    assert "Ask another admin" in maker.refused(403, "POST", f"{API}/approvals/{first.pk}/approve")["message"]
    assert logged_in(team.admin).post(page_url(first, "approve")).status_code == 403

    second.ok("POST", f"{API}/keys/robot/rotate")

    maker.refused(409, "POST", f"{API}/approvals/{first.pk}/approve")
    again = ask(key, team.local, "t", 1)
    second.refused(403, "POST", f"{API}/approvals/{again.pk}/approve")
    assert maker.ok("POST", f"{API}/approvals/{again.pk}/approve")["status"] == "approved"


def test_nobody_approves_through_a_user_whom_they_invited_until_an_operator_confirms(team):
    second = invite(Actor.of(team.admin, "api"), "second", team.tenant, "admin").user
    third = invite(Actor.of(second, "api"), "third", team.tenant, "admin").user
    held = ask(key_of(team.admin, team.tenant), team.local, "t", 1)
    save_member(Actor.of(team.admin, "api"), team.tenant, second, "admin", confirm=True)

    for user in (second, third):
        with pytest.raises(PermissionDenied, match=f"user set {user} --role admin --confirm"):
            approve(Actor.of(user, "api"), held)
    assert ">Approve<" not in logged_in(second).get(page_url(held)).text

    save_member(OPERATOR, team.tenant, second, "admin", confirm=True)
    approve(Actor.of(third, "api"), held)
    assert held.status == "approved"


def test_leaving_names_the_service_keys_whose_present_secret_the_person_saw(team):
    leaver = Actor.of(team.admin, "api")
    rotate_key(leaver, team.key)
    rotate_key(OPERATOR, add_key(leaver, team.tenant, {"name": "rotated-since"})[0])

    assert remove_member(OPERATOR, team.admin.memberships.get()) == [team.key]
