"""What a provider's groups give, and for how long."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.utils import timezone

from routerapp.control.access.members import save_member
from routerapp.control.access.users import save_user
from routerapp.control.actor import Actor
from routerapp.control.tenants import remove_tenant, save_tenant
from routerapp.store.roster import revisions_of
from tenants.models import Change, Identity, Membership, Tenant
from tenants.models.base import is_operator
from tenants.models.people import callers_of
from tests.admin.forms import submit
from tests.admin.teams import OPERATOR, add_member, logged_in
from tests.people.claims.steps import is_revoked, key_of, log_in, roles
from tests.people.test_members import api_of, opens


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
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["leads"]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["leads"]}),
    ],
)
def test_a_groups_claim_may_be_nested_or_have_dots(settings, name, claims):
    settings.TOOLCRIB_OIDC_GROUPS_CLAIM = name
    log_in(userinfo={"realm_access": "odd"}, **claims)
    assert roles() == ["admin"]


def let_days_pass(days):
    then = timezone.now() - timedelta(days)
    Membership.objects.update(confirmed_at=then)
    Identity.objects.update(confirmed_at=then, vouched_at=then)


@pytest.mark.parametrize("role", ["admin", "member"])
def test_saving_ones_own_role_does_not_make_it_outlive_the_group(tenant, role):
    ann = log_in("leads")
    api_of(ann).ok("PATCH", "/tenants/heron/members/ann", {"role": role})
    let_days_pass(31)
    assert not Tenant.objects.usable_by(ann).exists()
    with pytest.raises(ValidationError, match="none of your groups"):
        log_in()
    assert roles() == []


def test_an_operator_from_the_group_gives_themselves_nothing_that_lasts(tenant):
    ann = log_in("platform")
    api, own = api_of(ann), {"user": "ann", "role": "admin"}
    assert "someone else" in api.refused(422, "POST", "/tenants/heron/members", own)["message"]
    assert "someone else" in submit(logged_in(ann), "/admin/tenants/membership/add/", own).text
    save_member(OPERATOR, tenant, ann, "viewer")
    api.refused(422, "PATCH", "/tenants/heron/members/ann", {"role": "admin"})
    api.ok("PATCH", "/users/ann", {"superuser": True})

    assert (log_in().is_superuser, roles()) == (False, ["viewer"])


def test_an_operators_rights_lapse_without_a_log_in_and_the_next_renews_them(tenant):
    ann = log_in("platform", "audit")
    key, api, browser = key_of(ann, tenant), api_of(ann), logged_in(ann)
    remove_tenant(OPERATOR, save_tenant(OPERATOR, Tenant(), {"slug": "bygone"}))
    command, names = {"command": "true", "host_access": True}, iter("abcdef")

    def rights():
        return [
            opens(key),
            api.send("POST", "/tenants/heron/servers", command | {"name": next(names)}).status_code == 201,
            api.send("GET", "/users").status_code == 200,
            browser.get("/admin/auth/user/").status_code == 200,
            "bygone" in browser.get("/admin/tenants/tenant/").text,
            bool(browser.get("/admin/tenants/change/?tenant=bygone").context["cl"].result_list),
            "operator have lapsed" not in browser.get("/me/").text,
        ]

    let_days_pass(29)
    assert all(rights()), rights()
    let_days_pass(400)
    assert not any(rights()), rights()
    revision = revisions_of([Tenant.objects.get().slug])
    log_in("platform")
    assert all(rights())
    assert revisions_of([Tenant.objects.get().slug]) != revision


def test_a_gateway_knows_when_an_operators_rights_will_lapse(tenant):
    ann, root = log_in("platform"), User.objects.get(username="root")
    assert callers_of(tenant) == {root.pk: float("inf"), ann.pk: ann.identity.operator_lapses_at.timestamp()}
    save_member(OPERATOR, tenant, ann, "member")
    assert callers_of(tenant)[ann.pk] == float("inf")


@pytest.mark.parametrize(("via", "steps"), [("cli", [True]), ("api", [False, True])])
def test_an_operator_who_was_made_by_hand_stays(via, steps):
    ann, root = log_in("platform"), Actor.of(User.objects.get(username="root"), via)
    for is_superuser in steps:
        save_user(root, ann, {"is_superuser": is_superuser})
    let_days_pass(400)
    assert is_operator(User.objects.get(username="ann"))
    assert is_operator(log_in())


def test_the_last_operator_loses_the_group_too_and_a_lapsed_one_replaces_nobody():
    log_in("platform")
    root = User.objects.get(username="root")
    let_days_pass(31)
    with pytest.raises(ValidationError, match="last active operator"):
        save_user(OPERATOR, root, {"is_superuser": False})
    log_in("platform")
    save_user(OPERATOR, root, {"is_superuser": False})

    assert not log_in("staff").is_superuser


def test_a_role_lapses_when_its_group_is_no_longer_mapped(tenant):
    groups = {"ann": ["staff"], "bob": ["staff", "example.com"], "cy": ["leads"]}
    keys = [key_of(log_in(*groups[name], sub=name, preferred_username=name), tenant) for name in groups]
    keys.append(key_of(add_member(tenant, "by-hand", "member"), tenant))
    before = tenant.sso_groups

    save_tenant(OPERATOR, tenant, {"sso_groups": {"example.com": "member", "leads": "viewer"}})
    assert [opens(key) for key in keys] == [False, True, False, True]

    # A mistake in the mapping costs a log-in, and no key.
    save_tenant(OPERATOR, tenant, {"sso_groups": before})
    log_in("staff", sub="ann")
    assert [opens(key) for key in keys] == [True, True, False, True]
