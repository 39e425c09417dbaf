"""Which user a provider's claims stand for, and under what name."""

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from config.environment import issuer
from routerapp.control.access.invitations import invite
from routerapp.control.access.users import save_user
from routerapp.control.actor import Actor
from tenants.models import Change, Tenant
from tests.admin.teams import OPERATOR, add_member
from tests.people.claims.steps import log_in, roles
from tests.people.test_invitations import accept


@pytest.mark.parametrize(
    ("claims", "told"),
    [
        ({"preferred_username": "ROOT"}, "already has the username"),
        ({"preferred_username": "\N{FULLWIDTH LATIN SMALL LETTER R}oot"}, "already has the username"),
        ({"email": "Root@example.com", "email_verified": True}, "already has the email"),
        ({"given_name": "a" * 151}, "No user can be made"),
        ({"userinfo": {"sub": "2"}}, "who you are"),
        ({"sub": None}, "who you are"),
    ],
)
def test_a_clash_or_an_odd_claim_changes_no_user(claims, told):
    before = list(User.objects.values())
    with pytest.raises(ValidationError, match=told):
        log_in("leads", **claims)
    assert (list(User.objects.values()), roles()) == (before, [])


def test_a_person_is_their_issuer_and_subject_and_not_their_name():
    ann = log_in("staff")
    assert log_in("staff", preferred_username="root") == ann
    for other in ({"sub": "2"}, {"iss": "https://other.example.com"}):
        with pytest.raises(ValidationError, match="never takes"):
            log_in("staff", **other)


def test_an_address_with_an_apostrophe_gives_a_user_name_without_it():
    user = log_in("staff", preferred_username=None, email="o'neil@example.com", email_verified=True)
    assert (user.username, user.email) == ("oneil@example.com", "o'neil@example.com")
    with pytest.raises(ValidationError, match="already has the username root"):
        log_in("staff", sub="2", preferred_username="ro'ot")


@pytest.mark.parametrize(
    ("preferred", "alone"),
    [
        ("Jane Doe", "Jane-Doe"),
        ("bob_contoso.com#EXT#@example.com", "bob_contoso.com-EXT-@example.com"),
        ("अनिल", "a-1"),
        ("auth0|12", "auth0-12"),
        ("x" * 151, "a-1"),
    ],
)
def test_a_name_that_no_user_may_have_gives_way_to_the_email_or_is_mended(preferred, alone):
    with_email = log_in("staff", preferred_username=preferred, email="jane@example.com", email_verified=True)
    without = log_in("staff", sub="a|1", preferred_username=preferred)
    assert (with_email.username, without.username) == ("jane@example.com", alone)


def test_the_username_claim_is_tried_first(settings):
    settings.TOOLCRIB_OIDC_USERNAME_CLAIM = "nickname"
    assert [log_in("staff", nickname="annie").username, log_in("staff", sub="2").username] == ["annie", "ann"]


def test_a_deactivated_user_stays_out():
    save_user(OPERATOR, log_in("staff"), {"is_active": False})
    with pytest.raises(ValidationError, match="deactivated"):
        log_in("platform")
    assert not User.objects.get(username="ann").is_superuser


@pytest.mark.parametrize("url", ["http://id.example.com", "id.example.com", "https://", "https://id.example.com/?a=b"])
def test_an_issuer_needs_https(url):
    with pytest.raises(ValueError, match="https://"):
        issuer(url)


@pytest.mark.parametrize("name", ["ann", "Ann"])
def test_an_unanswered_invitation_yields_its_name_and_passes_on_nothing(name):
    rival = Tenant.objects.create(slug="rival")
    link = invite(Actor.of(add_member(rival, "otto", "admin"), "api"), name, rival, "admin")

    ann = log_in("staff")

    assert (ann.username, [member.tenant.slug for member in ann.memberships.all()]) == ("ann", ["heron"])
    assert accept(link.url).status_code == 404
    assert Change.objects.filter(tenant=rival, action="remove", kind="member", name=name).exists()


def test_an_answered_invitation_keeps_its_name(tenant):
    accept(invite(OPERATOR, "ann", tenant).url)
    with pytest.raises(ValidationError, match="never takes"):
        log_in("staff")


@pytest.mark.parametrize(
    "claims",
    [
        {"preferred_username": None},
        {"preferred_username": None, "email_verified": False},
        {"preferred_username": "CEO@example.com", "email_verified": "false"},
        {"preferred_username": None, "userinfo": {"email_verified": True}},
    ],
)
def test_an_unverified_address_is_not_used_and_its_owner_gets_in(claims):
    stranger = log_in("staff", sub="auth0|12", email="ceo@example.com", **claims)
    owner = log_in("staff", sub="2", preferred_username=None, email="ceo@example.com", email_verified=True)

    assert (stranger.username, stranger.email) == ("auth0-12", "")
    assert (owner.username, owner.email) == ("ceo@example.com", "ceo@example.com")


def test_entras_name_is_used_although_it_sends_no_flag():
    assert log_in("staff", preferred_username="ann@example.com", email="ann@example.com").username == "ann@example.com"


def test_an_address_that_was_stored_unverified_does_not_keep_its_owner_out():
    save_user(OPERATOR, log_in("staff"), {"email": "ceo@example.com"})
    assert log_in("staff", sub="2", preferred_username="ceo", email="ceo@example.com", email_verified=True)
