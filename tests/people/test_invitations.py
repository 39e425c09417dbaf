from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.test import Client
from django.utils import timezone

from routerapp.control.access.invitations import invite
from routerapp.control.access.members import remove_member, save_member
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user, save_user
from routerapp.control.actor import Actor
from tenants.models import Change, Invitation, Tenant
from tests.admin.forms import submit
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
    assert Change.objects.get(actor="ann").via == "web"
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
