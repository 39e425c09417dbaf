from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.utils import timezone

from config.environment import issuer
from routerapp.control.access.keys import add_key
from routerapp.control.access.members import save_member
from routerapp.control.access.sso import Claims, sign_on
from routerapp.control.access.users import add_user, save_user
from routerapp.control.tenants import save_tenant
from tenants.models import Change, Membership, Tenant
from tests.admin.teams import OPERATOR


@pytest.fixture(autouse=True)
def tenant(db, settings):
    settings.TOOLCRIB_OIDC_OPERATOR_GROUP = "platform"
    add_user(OPERATOR, {"username": "root", "email": "root@example.com", "is_superuser": True})
    groups = {"audit": "viewer", "staff": "member", "leads": "admin", "example.com": "member"}
    return save_tenant(OPERATOR, Tenant(), {"slug": "heron", "sso_groups": groups})


def log_in(*groups, userinfo=None, **claims):
    usual = {"iss": "https://id.example.com", "sub": "1", "preferred_username": "ann"}
    return sign_on(Claims(usual | ({"groups": [*groups]} if groups else {}) | claims, userinfo or {}))


def roles():
    return list(Membership.objects.values_list("role", flat=True))


def key_of(user, tenant):
    return add_key(OPERATOR, tenant, {"name": "laptop"}, user)[0]


def is_revoked(key):
    key.refresh_from_db()
    return key.revoked_at is not None


@pytest.mark.parametrize(
    ("in_token", "in_userinfo", "role"),
    [
        (["audit"], [], "viewer"),
        ([], ["staff"], "member"),
        (["audit"], ["staff"], "member"),
        (["leads", {}], ["staff"], "admin"),
    ],
)
def test_groups_come_from_the_token_and_from_userinfo(in_token, in_userinfo, role):
    user = log_in(*in_token, userinfo={"sub": "1", "groups": in_userinfo})
    assert (roles(), user.is_staff, user.has_usable_password()) == ([role], role != "member", False)
    assert Change.objects.values_list("actor", "action", "kind")[0] == ("single sign-on", "add", "member")


def test_googles_hosted_domain_is_a_group(settings):
    settings.TOOLCRIB_OIDC_GROUPS_CLAIM = "hd"
    with pytest.raises(ValidationError, match="none of your groups"):
        log_in("leads", email="ann@example.com")
    assert not User.objects.filter(username="ann").exists()
    log_in(hd="example.com")
    assert roles() == ["member"]


def test_a_lost_group_ends_the_persons_keys_although_the_log_in_is_refused(tenant):
    key = key_of(log_in("staff"), tenant)
    with pytest.raises(ValidationError, match="none of your groups"):
        log_in("sales")
    assert (roles(), is_revoked(key)) == ([], True)


def test_a_changed_role_keeps_keys_only_if_it_calls_tools(tenant):
    key = key_of(log_in("staff"), tenant)
    log_in("leads")
    assert (roles(), is_revoked(key)) == (["admin"], False)
    log_in("audit")
    assert (roles(), is_revoked(key)) == (["viewer"], True)


def test_a_log_in_renews_a_membership_and_records_no_change(tenant):
    user = log_in("staff")
    Membership.objects.update(confirmed_at=timezone.now() - timedelta(days=31))
    assert tenant not in Tenant.objects.usable_by(user)
    changes = Change.objects.count()
    log_in("staff")
    assert tenant in Tenant.objects.usable_by(user)
    assert Change.objects.count() == changes


@pytest.mark.parametrize("groups", [["leads"], []])
def test_groups_leave_what_was_given_by_hand(tenant, groups):
    user = log_in("staff")
    save_member(OPERATOR, tenant, user, "viewer")
    save_user(OPERATOR, user, {"is_superuser": True})
    log_in("platform")
    assert log_in(*groups).is_superuser
    assert roles() == ["viewer"]


def test_the_operator_group_gives_and_takes(tenant):
    key = key_of(log_in("platform"), tenant)
    assert not log_in("staff").is_superuser
    assert not is_revoked(key)
    log_in("platform")
    with pytest.raises(ValidationError, match="none of your groups"):
        log_in()
    assert is_revoked(key)
    assert not User.objects.get(username="ann").is_superuser


def test_with_no_operator_group_an_empty_name_is_not_one(settings):
    settings.TOOLCRIB_OIDC_OPERATOR_GROUP = ""
    assert not log_in("", "staff").is_superuser


@pytest.mark.parametrize("marker", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_entras_overage_is_reported_and_takes_nothing_away(marker):
    log_in("staff")
    with pytest.raises(ValidationError, match="overage"):
        log_in(**marker)
    assert roles() == ["member"]


@pytest.mark.parametrize(
    ("claims", "told"),
    [
        ({"preferred_username": "ROOT"}, "already has the username"),
        ({"preferred_username": "\N{FULLWIDTH LATIN SMALL LETTER R}oot"}, "already has the username"),
        ({"email": "Root@example.com", "email_verified": True}, "already has the email"),
        ({"preferred_username": "a b\0"}, "No user can be made"),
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
    user = log_in("staff", preferred_username="o'neil@example.com", email="o'neil@example.com")
    assert (user.username, user.email) == ("oneil@example.com", "o'neil@example.com")
    with pytest.raises(ValidationError, match="already has the username root"):
        log_in("staff", sub="2", preferred_username="ro'ot")


def test_a_deactivated_user_stays_out():
    save_user(OPERATOR, log_in("staff"), {"is_active": False})
    with pytest.raises(ValidationError, match="deactivated"):
        log_in("platform")
    assert not User.objects.get(username="ann").is_superuser


@pytest.mark.parametrize("url", ["http://id.example.com", "id.example.com", "https://", "https://id.example.com/?a=b"])
def test_an_issuer_needs_https(url):
    with pytest.raises(ValueError, match="https://"):
        issuer(url)
