from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.test import Client
from django.utils import timezone

from routerapp.admin.base import page_url
from routerapp.control.access.invitations import invite
from routerapp.control.access.members import remove_member, save_member
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user, remove_user, save_user
from routerapp.control.actor import Actor
from tenants.models import Change, Invitation, Tenant
from tests.admin.forms import fields_of, submit
from tests.admin.teams import OPERATOR, add_member, logged_in
from tests.api.world import Caller, everything_stored

PASSWORD = "a long new password"
INVITE_PAGE = "/admin/tenants/membership/invite/"


@pytest.fixture
def acme(db):
    return Tenant.objects.create(slug="acme")


@pytest.fixture
def rival(db):
    return Tenant.objects.create(slug="rival")


@pytest.fixture
def ada(acme):
    return Actor.of(add_member(acme, "ada", "admin"), "api")


def accept(url, password=PASSWORD, client=None):
    return (client or Client()).post(urlsplit(url).path, {"new_password1": password, "new_password2": password})


def test_a_link_survives_previews_and_bad_passwords_then_sets_the_password_once_and_logs_in(client, acme, ada):
    api = Caller(add_token(OPERATOR, ada.user, {})[1])
    url = api.ok("POST", "/tenants/acme/invitations", {"user": "ann"})["url"]
    assert url.split("/")[-2] not in repr(everything_stored())
    assert "<strong>ann</strong>" in client.get(urlsplit(url).path).text
    assert "too short" in accept(url, "short").text

    assert accept(url, client=client).url == "/me/"

    assert client.get("/me/").status_code == 200
    assert accept(url, "another long password").status_code == 404
    ann = User.objects.get(username="ann")
    assert ann.check_password(PASSWORD)
    assert Change.objects.get(actor="ann", kind="user").via == "web"
    assert (ann.memberships.get().role, ann.is_staff) == ("member", False)


def test_the_admins_page_invites_only_to_a_tenant_that_one_manages(acme, rival, ada):
    client = logged_in(ada.user)
    assert "tenant" in submit(client, INVITE_PAGE, user="ann", tenant=rival.pk).context["form"].errors
    assert "is taken" in submit(client, INVITE_PAGE, user="ada").text
    assert logged_in(add_member(acme, "vic", "viewer")).get(INVITE_PAGE).status_code == 403

    page = submit(client, INVITE_PAGE, user="ann")

    assert page.context["link"].url in page.text
    assert accept(page.context["link"].url).url == "/me/"


def test_only_the_command_line_gets_a_link_for_an_existing_user(acme, rival, ada):
    add_member(acme, "no-password", "member")
    accept(invite(ada, "joined", acme).url)
    invite(OPERATOR, "invited-by-cli", acme)
    invite(Actor.of(add_member(rival, "otto", "admin"), "api"), "invited-elsewhere", rival)
    add_user(OPERATOR, {"username": "root", "is_superuser": True})
    before = everything_stored()

    for name in ("no-password", "joined", "JOINED", "\uff4aoined", "invited-by-cli", "invited-elsewhere", "root"):
        with pytest.raises(ValidationError, match="is taken"):
            invite(ada, name, acme)
    with pytest.raises(PermissionDenied):
        invite(ada, "new", rival)

    assert everything_stored() == before
    assert accept(invite(OPERATOR, "joined").url, "another long password").url == "/me/"


@pytest.mark.parametrize("name", ["", "two words", "a\0b", "\ud800", "x" * 151])
def test_a_bad_user_name_is_refused(acme, ada, name):
    with pytest.raises(ValidationError) as refusal:
        invite(ada, name, acme)
    assert list(refusal.value.message_dict) == ["user"]


def test_a_link_ends_with_time_or_with_a_change_to_the_user_or_the_inviter(acme, rival, ada):
    def reactivate(user):
        for active in (False, True):
            save_user(OPERATOR, user, {"is_active": active})

    changes = {
        "expired": lambda user: Invitation.objects.filter(user=user).update(
            expires_at=timezone.now() - timedelta(0, 1)
        ),
        "replaced": lambda user: invite(ada, user.username, acme),
        "has-password": lambda user: save_user(OPERATOR, user, {"password": "set by an operator"}),
        "reactivated": reactivate,
        "removed": lambda user: remove_member(OPERATOR, user.memberships.get()),
        "promoted": lambda user: save_user(OPERATOR, user, {"is_superuser": True}),
        "elsewhere": lambda user: save_member(OPERATOR, rival, user, "admin"),
        "inviter-left": lambda _: save_member(OPERATOR, acme, ada.user, "member"),
    }
    for name, change in changes.items():
        link = invite(ada, name, acme)
        change(link.user)
        assert accept(link.url).status_code == 404, name


def test_a_link_that_has_ended_does_not_return_with_the_right(acme, rival, ada):
    link = invite(ada, "ann", acme)
    for role in ("member", "admin"):
        save_member(OPERATOR, acme, ada.user, role)
    assert accept(link.url).status_code == 404

    link = invite(ada, "ann", acme)
    remove_member(OPERATOR, save_member(OPERATOR, rival, link.user, "admin"))
    assert accept(link.url).status_code == 404


def test_an_unanswered_invitation_yields_its_name_to_an_operator_and_once_expired_to_anyone(acme, rival, ada):
    otto = Actor.of(add_member(rival, "otto", "admin"), "api")
    links = [invite(otto, name, rival) for name in ("carol", "dave")]
    Invitation.objects.filter(user__username="dave").update(expires_at=timezone.now())

    carol, dave = add_user(OPERATOR, {"username": "carol"}), invite(ada, "dave", acme).user

    assert {carol.pk, dave.pk}.isdisjoint(link.user.pk for link in links)
    assert [member.user for member in rival.memberships.all()] == [otto.user]
    assert not Change.objects.filter(tenant=rival, actor="ada").exists()


@pytest.fixture
def dave(acme, ada):
    """Ada has accepted her own invitation."""
    accept(invite(ada, "dave", acme).url)
    return User.objects.get(username="dave")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/tenants/rival/members", {"user": "dave", "role": "admin"}),
        ("PATCH", "/users/dave", {"superuser": True}),
    ],
)
def test_an_operator_is_told_who_made_a_user_and_confirms_once(dave, ada, rival, method, path, body):
    api = Caller(add_token(OPERATOR, add_user(OPERATOR, {"username": "root", "is_superuser": True}), {})[1])
    save_user(OPERATOR, ada.user, {"username": "adele"})

    assert "invited by adele" in api.refused(422, method, path, body)["message"]
    assert not Tenant.objects.managed_by(User.objects.get(pk=dave.pk)).exists()

    api.ok(method, path, body | {"confirm": True})
    assert rival in Tenant.objects.managed_by(User.objects.get(pk=dave.pk))
    save_member(OPERATOR, Tenant.objects.create(slug="third"), dave, "member")


def test_the_admin_asks_before_it_makes_such_a_user_an_operator(dave, operator):
    asked = submit(operator, dave, is_superuser="on")
    assert ("invited by ada" in asked.text, dave.is_superuser) == (True, False)

    operator.post(page_url(dave), fields_of(asked))

    assert User.objects.get(pk=dave.pk).is_superuser


def test_another_tenants_admin_confirms_only_for_that_tenant_and_learns_no_name(dave, rival):
    api = Caller(add_token(OPERATOR, add_member(rival, "otto", "admin"), {})[1])
    body = {"user": "dave", "role": "member"}
    assert "someone who does not manage" in api.refused(422, "POST", "/tenants/rival/members", body)["message"]
    api.ok("POST", "/tenants/rival/members", body | {"confirm": True})

    with pytest.raises(ValidationError, match="invited by ada"):
        invite(OPERATOR, "dave", Tenant.objects.create(slug="third"))


def test_the_doubt_outlasts_the_inviter(dave, ada, rival):
    remove_user(OPERATOR, ada.user)
    with pytest.raises(ValidationError, match="invited by ada"):
        save_member(OPERATOR, rival, dave, "member")


def test_nobody_confirms_what_the_inviter_could_give_or_a_user_whom_an_operator_invited(dave, ada, acme, rival):
    save_member(OPERATOR, acme, dave, "admin")
    save_member(OPERATOR, rival, ada.user, "admin")
    save_member(OPERATOR, rival, dave, "admin")
    invite(ada, "eve", acme)
    eve = invite(OPERATOR, "eve")
    accept(eve.url)
    assert save_user(OPERATOR, eve.user, {"is_superuser": True}).is_superuser
