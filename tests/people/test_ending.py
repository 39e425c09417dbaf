"""Access ends for good: with a deactivation, a new password, or OAuth being turned off."""

from urllib.parse import urlsplit

import pytest
from django.test import Client

from routerapp.control.access.invitations import invite
from routerapp.control.access.tokens import add_token, user_of_token
from routerapp.control.access.users import recording_saves, save_user
from routerapp.control.tenants import save_tenant
from tenants.models import Change, Grant
from tests.admin.forms import submit
from tests.admin.teams import OPERATOR, logged_in
from tests.people.test_members import api_of, opens, root  # noqa: F401

PASSWORD = "a long new password"
TWICE = {"new_password1": PASSWORD, "new_password2": PASSWORD}


class Credentials:
    def __init__(self, person):
        self.person, self.browser = person, logged_in(person.user)
        self.token = add_token(OPERATOR, person.user, {})[1]

    def working(self):
        self.person.app.refresh_from_db()
        works = {
            "session": self.browser.get("/me/").status_code == 200,
            "token": user_of_token(self.token),
            "key": opens(self.person.key),
            "app": self.person.app.status == "active",
        }
        return {name for name in works if works[name]}


@pytest.fixture
def mias(member, other):
    """Another person's must outlast whatever the test does to these."""
    others = Credentials(other)
    yield Credentials(member)
    assert others.working() == {"session", "token", "key", "app"}


def test_activating_a_user_again_revives_nothing(mias, member):
    for is_active in (False, True):
        save_user(OPERATOR, member.user, {"is_active": is_active})

    assert mias.working() == set()
    assert Change.objects.filter(action="revoke", kind="token").count() == 1


@pytest.mark.parametrize(("revoke", "left"), [({}, {"key", "app"}), ({"revoke_keys": True}, set())])
@pytest.mark.parametrize("way", ["api", "admin", "link"])
def test_a_reset_ends_sessions_and_tokens_and_offers_to_end_the_rest(mias, member, root, way, revoke, left):  # noqa: F811
    if way == "api":
        api_of(root).ok("PATCH", "/users/mia", {"password": PASSWORD, **revoke})
    elif way == "admin":
        submit(logged_in(root), member.user, password=PASSWORD, **revoke)
    else:
        Client().post(urlsplit(invite(OPERATOR, "mia").url).path, TWICE | revoke)

    assert mias.working() == left


def test_djangos_own_command_resets_likewise(mias, member):
    with recording_saves(OPERATOR):
        member.user.set_password(PASSWORD)
        member.user.save()

    assert mias.working() == {"key", "app"}


@pytest.mark.parametrize(("revoke", "left"), [({}, {"token", "key", "app"}), ({"revoke_keys": True}, set())])
def test_changing_ones_own_password_revokes_only_on_request(member, revoke, left):
    own = Credentials(member)
    member.user.set_password("the old password")
    member.user.save()
    own.browser = logged_in(member.user)

    own.browser.post("/me/password/", {"old_password": "the old password", **TWICE, **revoke})

    assert own.working() == {"session", *left}


def test_another_edit_of_a_user_ends_nothing(mias, member, root):  # noqa: F811
    submit(logged_in(root), member.user, username="maria")
    api = api_of(root)
    api.ok("PATCH", "/users/maria", api.get("/users/maria"))

    assert mias.working() == {"session", "token", "key", "app"}


def test_turning_oauth_off_ends_the_tenants_grants_and_keeps_its_apps(ours, theirs, member, stranger):
    for team, person in ((ours, member), (theirs, stranger)):
        save_tenant(OPERATOR, team.tenant, {"oauth": True})
        Grant.objects.create(app=person.app, code_digest=team.slug)
        save_tenant(OPERATOR, team.tenant, {"name": "Renamed"})

    for is_on in (False, True):
        save_tenant(OPERATOR, ours.tenant, {"oauth": is_on})

    assert [grant.app for grant in Grant.objects.all()] == [stranger.app]
    assert member.user.apps.get().status == "active"
