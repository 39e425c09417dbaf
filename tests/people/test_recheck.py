"""What each answer of the provider does to a person. e2e/people/test_leavers.py has a real provider."""

import threading
from datetime import timedelta

import jwt
import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from routerapp.control.access.claims import Claims
from routerapp.control.access.keys import add_key
from routerapp.control.access.members import save_member
from routerapp.control.access.provider_groups import apply_groups
from routerapp.control.access.recheck import recheck_due
from routerapp.control.access.sso import identity_provider, sign_on
from routerapp.control.access.users import save_user
from routerapp.control.actor import Actor
from routerapp.control.maintenance.doctor import check_installation
from routerapp.control.provisioning.people import SCIM
from routerapp.control.representation import user_json
from routerapp.upstream.oauth.openid import ProviderError
from tenants.models import Identity, Key, RefreshToken, Tenant
from tenants.models.people import callers_of
from tests.admin.teams import OPERATOR, logged_in
from tests.servers.authorization_site import Reply, Site


class Provider(Site):
    def __init__(self):
        super().__init__()
        self.metadata = Reply(200, {"issuer": self.origin})
        self.metadata.body |= {f"{name}_endpoint": f"{self.origin}/{name}" for name in ("token", "userinfo")}
        self.metadata.body |= {"authorization_endpoint": f"{self.origin}/authorize"}
        self.token = Reply(200, {"access_token": "access", "refresh_token": "second"})
        self.userinfo = Reply(200, {"sub": "1", "groups": ["staff"]})

    def answer(self, request):
        return {"/token": self.token, "/userinfo": self.userinfo}.get(request.path, self.metadata)

    def refreshes(self):
        return [request.form["refresh_token"] for request in self.requests if request.path == "/token"]

    def log_in(self, refresh_token="first", groups=("staff",)):
        claims = {"iss": self.origin, "sub": "1", "preferred_username": "ann", "groups": [*groups]}
        return sign_on(Claims(claims, {}), refresh_token)


@pytest.fixture
def provider(settings):
    identity_provider.cache_clear()
    with Provider() as site:
        settings.TOOLCRIB_OIDC_ISSUER, settings.TOOLCRIB_OIDC_CLIENT_ID = site.origin, "toolcrib"
        yield site
    identity_provider.cache_clear()


@pytest.fixture
def tenant(db):
    return Tenant.objects.create(slug="heron", sso_groups={"staff": "member"})


@pytest.fixture
def ann(provider, tenant):
    user = provider.log_in()
    add_key(OPERATOR, tenant, {"name": "laptop"}, user)
    return user


def after(**span):
    then = timezone.now() - timedelta(**span)
    Identity.objects.update(confirmed_at=then, vouched_at=then, recheck_after=then)
    recheck_due(threading.Event())


def test_the_provider_is_asked_within_the_hour_with_the_newest_token(provider, tenant, ann):
    for minutes in (45, 58, 58):
        after(minutes=minutes)
        recheck_due(threading.Event())
    assert provider.refreshes() == ["first", "second"]
    assert ann.pk in callers_of(tenant)


def test_only_those_who_have_a_way_in_are_asked_about(provider, tenant):
    user = provider.log_in()
    after(hours=1)
    assert provider.refreshes() == []
    User.objects.filter(pk=user.pk).update(password="a hash")
    after(hours=1)
    assert provider.refreshes() == ["first"]


@pytest.mark.parametrize(
    ("route", "reply"),
    [
        ("token", Reply(400, {"error": "invalid_grant"})),
        ("token", Reply(400, {"error": "interaction_required"})),
        ("userinfo", Reply(401, {"error": "invalid_token"})),
        ("userinfo", Reply(401, "", {"WWW-Authenticate": 'Bearer realm="id", error="invalid_token"'})),
        ("userinfo", Reply(200, {"sub": "2", "groups": ["staff"]})),
        ("userinfo", Reply(200, {"sub": "1"})),
    ],
)
def test_a_refusal_suspends_even_a_role_given_by_hand_and_revokes_nothing(provider, tenant, ann, route, reply):
    save_member(OPERATOR, tenant, ann, "admin")
    setattr(provider, route, reply)
    after(hours=1)
    assert ann.pk not in callers_of(tenant)
    assert not Tenant.objects.managed_by(User.objects.get(pk=ann.pk)).exists()
    provider.log_in()
    assert ann.pk in callers_of(tenant)
    assert Key.objects.get().status == "active"


@pytest.mark.parametrize(
    ("route", "reply"),
    [
        ("metadata", Reply(200, "<h1>Back soon</h1>")),
        ("token", Reply(503, {"error": "invalid_grant"})),
        ("token", Reply(429, {"error": "slow_down"})),
        ("token", Reply(403, {"error": "Forbidden"})),
        ("token", Reply(401, {"error": "invalid_client"})),
        ("token", Reply(401, {"error": "access_denied", "error_description": "Unauthorized"})),
        ("userinfo", Reply(500)),
        ("userinfo", Reply(200, {"groups": []})),
    ],
)
def test_trouble_that_is_not_about_the_person_changes_nothing(provider, tenant, ann, caplog, route, reply):
    setattr(provider, route, reply)
    after(days=3)
    assert ann.pk in callers_of(tenant)
    assert RefreshToken.objects.get().value == ("second" if route == "userinfo" else "first")
    assert "could not be asked about 1 user" in caplog.text


def test_metadata_that_names_another_issuer_suspends_nobody_and_doctor_says_why(provider, tenant, ann):
    provider.metadata.body["issuer"] = f"{provider.origin}/other"
    after(hours=1)
    assert (provider.refreshes(), ann.pk in callers_of(tenant)) == ([], True)
    assert any(f"{provider.origin}/other" in finding.detail for finding in check_installation())


def test_a_change_by_scim_neither_puts_the_question_off_nor_hides_a_refusal(provider, tenant, ann, monkeypatch):
    def refused_during_a_change(stored):
        apply_groups(Identity.objects.get(), ["staff", "sales", "golf"], SCIM)
        raise ProviderError("invalid_grant", "invalid_grant")

    Identity.objects.update(vouched_at=timezone.now() - timedelta(hours=1))
    apply_groups(Identity.objects.get(), ["staff", "sales"], SCIM)
    monkeypatch.setattr("routerapp.control.access.recheck._refreshed_claims", refused_during_a_change)
    recheck_due(threading.Event())
    assert ann.pk not in callers_of(tenant)


@pytest.mark.parametrize(
    "wrong",
    [
        {},
        {"iss": "https://other.example"},
        {"aud": "other"},
        {"azp": "other"},
        {"exp": 1},
        {"exp": None},
        {"sub": None},
    ],
    ids=str,
)
def test_groups_count_only_in_a_current_id_token_for_this_client(provider, tenant, ann, wrong):
    tenant.sso_groups |= {"leads": "admin"}
    tenant.save()
    claims = {"iss": provider.origin, "aud": "toolcrib", "exp": 2**33, "sub": "1", "groups": ["leads"]}
    provider.token.body["id_token"] = jwt.encode({k: v for k, v in (claims | wrong).items() if v}, "k" * 32)
    after(hours=1)
    assert ann.memberships.get().role == ("member" if wrong else "admin")


def test_with_no_refresh_token_a_log_in_counts_for_a_day_or_until_the_provider_is_back(provider, tenant, ann):
    RefreshToken.objects.all().delete()
    User.objects.update(last_login=timezone.now())
    provider.token = Reply(400, {"error": "invalid_grant"})
    assert any("no refresh token for 1 user" in finding.detail for finding in check_installation())
    after(hours=23)
    metadata, provider.metadata = provider.metadata, Reply(503)
    after(hours=25)
    assert ann.pk in callers_of(tenant)
    provider.metadata = metadata
    after(hours=25)
    assert ann.pk not in callers_of(tenant)


def test_operators_see_who_is_unconfirmed_or_suspended_and_the_command_line_ends_it(provider, tenant, ann):
    provider.token = Reply(400, {"error": "invalid_grant"})
    Identity.objects.update(vouched_at=timezone.now() - timedelta(days=2))
    assert any("over a day, such as ann" in finding.detail for finding in check_installation())
    after(days=2)
    root = User.objects.create(username="root", is_superuser=True, is_staff=True)
    assert ">suspended<" in logged_in(root).get("/admin/auth/user/").text
    assert "<dt>Suspended" in logged_in(root).get(f"/admin/auth/user/{ann.pk}/change/").text
    for actor, stays in ((Actor.of(root, "api"), True), (Actor.cli(), False)):
        save_user(actor, ann, {"is_active": True})
        assert user_json(User.objects.get(pk=ann.pk))["suspended"] is stays


def test_an_earlier_providers_token_is_not_sent_to_the_next(provider, tenant, ann):
    Identity.objects.update(issuer="https://old.example.com")
    after(hours=1)
    assert (provider.refreshes(), ann.pk in callers_of(tenant)) == ([], False)


@pytest.mark.parametrize("loss", ["vouched_at", "suspended_at"])
def test_doctor_counts_only_operators_whose_rights_hold(provider, tenant, settings, loss):
    def warns():
        return any(finding.detail == "No user is an operator." for finding in check_installation())

    settings.TOOLCRIB_OIDC_OPERATOR_GROUP = "platform"
    provider.log_in(groups=["platform"])
    assert not warns()
    Identity.objects.update(**{loss: timezone.now() - timedelta(days=31)})
    assert warns()
