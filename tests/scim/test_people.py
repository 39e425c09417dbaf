import threading
from datetime import timedelta
from unittest import mock

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import OperationalError
from django.db.models import QuerySet
from django.test import Client
from django.utils import timezone

from routerapp.control.access import recheck
from routerapp.control.access.claims import Claims
from routerapp.control.access.invitations import invite
from routerapp.control.access.keys import add_key
from routerapp.control.access.members import save_member
from routerapp.control.access.provider_groups import regroup
from routerapp.control.access.sso import sign_on
from routerapp.control.access.suspension import lift_suspension, suspend
from routerapp.control.access.users import save_user
from routerapp.control.provisioning import groups
from tenants.models import Change, Identity, Membership, ScimUser, Tenant
from tenants.models.base import is_operator
from tests.admin.teams import OPERATOR
from tests.api.world import everything_stored
from tests.scim.directory import GROUP, MEDIA_TYPE, USER

OBJECT_ID = "c40e9b17-88d2-4f6c-a3b5-0f71e2d6c8a9"
VERIFIED = {"email": "Ann@corp.example", "email_verified": True}
WORK_EMAIL = {"emails": [{"type": "work", "value": "ann@corp.example"}]}


def log_in(**claims):
    return sign_on(Claims({"iss": "https://id.example.com", "sub": "1", "preferred_username": "ann"} | claims, {}))


def roles():
    return dict(Membership.objects.values_list("user__username", "role"))


@pytest.mark.parametrize(
    ("attributes", "claims"),
    [({"externalId": "1"}, {}), ({"externalId": OBJECT_ID}, {"oid": OBJECT_ID}), (WORK_EMAIL, VERIFIED)],
)
@pytest.mark.parametrize("first", ["SCIM", "the log-in"])
def test_scim_and_a_log_in_find_one_user_whichever_comes_first(directory, attributes, claims, first):
    if first == "the log-in":
        log_in(groups=["staff"], **claims)
    directory.add_group("leads", directory.add_user("ann.lee", **attributes))
    assert list(roles().values()) == ["admin"]
    user = log_in(**claims)
    assert (roles(), User.objects.count(), user.identity.groups) == ({user.username: "admin"}, 2, ["leads"])


def test_a_name_or_an_address_alone_finds_nobody(directory, heron, settings):
    directory.add_user("ann", externalId="someone-else", **WORK_EMAIL)
    directory.add_user("bob", emails=[{"type": "work", "value": "bob@corp.example"}])
    for claims in (
        {},
        VERIFIED | {"preferred_username": "a"},
        {"preferred_username": "bob", "email": "bob@corp.example"},
    ):
        with pytest.raises(ValidationError, match="nothing shows that you are that person"):
            log_in(groups=["staff"], **claims)
    log_in(sub="2", preferred_username="ceo", groups=["staff"])
    assert "never takes a user over" in directory.add_user("ceo", expect=409, externalId="the-real-one")

    save_member(OPERATOR, heron, User.objects.get(username="ann"), "viewer")
    settings.TOOLCRIB_OIDC_USERNAME_CLAIM = "upn"
    assert log_in(upn="Ann").username == "ann"
    with pytest.raises(ValidationError, match="never takes a user over"):
        log_in(sub="someone-else", upn="ann", groups=["staff"])


def test_a_local_user_is_never_listed_taken_over_or_removed(directory, root, heron):
    invite(OPERATOR, "invited", heron)
    ann = directory.add_user("ann")
    local_users = User.objects.filter(identity=None).order_by("pk")
    before = list(local_users.values())
    for name, attributes in (("ROOT", {}), ("invited", {}), ("new", {"emails": [{"value": "root@example.com"}]})):
        assert "never takes a user over" in directory.add_user(name, expect=409, **attributes)
    assert directory.found("Users", 'userName eq "root" or userName sw "invit"') == []
    for guess in (root.pk, "root"):
        directory.send("DELETE", f"Users/{guess}", expect=404)
        assert directory.members(directory.add_group("leads", str(guess))) == []
    # The deactivation counts, although the name stays.
    directory.patch(f"Users/{ann}", {"op": "replace", "value": {"userName": "invited", "active": False}})
    assert not User.objects.get(username="ann").is_active
    assert (list(local_users.values()), roles()) == (before, {"invited": "member"})


def test_the_log_names_the_group_whose_member_is_unknown(directory, caplog):
    caplog.set_level("INFO", "routerapp")
    directory.add_group("leads", "nobody")
    assert "A member of the group leads is left out" in caplog.text


def test_deactivating_ends_access_and_a_log_in_does_not_undo_it(directory, heron):
    ann = directory.add_user("ann", externalId="1", active=True)
    directory.add_group("staff", ann)
    user = log_in()
    key = add_key(OPERATOR, heron, {"name": "laptop"}, user)[0]
    for _ in range(2):  # the second time, after an operator has activated her
        directory.set_active(ann, False)
        with pytest.raises(ValidationError, match="deactivated"):
            log_in(groups=["staff"])
        save_user(OPERATOR, user, {"is_active": True})
    key.refresh_from_db()
    assert key.status == "revoked"

    directory.set_active(ann, True)
    directory.patch(f"Users/{ann}", {"op": "add", "path": "title", "value": "Clerk"})
    save_user(OPERATOR, user, {"is_active": False})
    directory.send("PUT", f"Users/{ann}", {"schemas": [USER], "userName": "ann", "externalId": "1", "active": True})
    assert not User.objects.get(pk=user.pk).is_active


def test_scims_groups_join_those_of_a_log_in_and_a_removal_beats_it(directory):
    ann = directory.add_user("ann", externalId="1")
    leads, twin, platform = (directory.add_group(name, ann) for name in ("leads", "leads", "platform"))
    assert is_operator(log_in(groups=["staff", "leads"]))
    directory.leave(platform, ann)
    directory.leave(leads, ann)
    assert (roles(), is_operator(User.objects.get(username="ann"))) == ({"ann": "admin"}, False)
    directory.send("DELETE", f"Groups/{twin}", expect=204)
    assert (roles(), Identity.objects.get().groups) == ({"ann": "member"}, ["staff"])

    directory.join(leads, ann)

    history = Change.objects.filter(actor="SCIM").order_by("pk")
    assert {("add", "user"), ("add", "group"), ("remove", "group"), ("add", "member")} <= {
        *history.values_list("action", "kind")
    }
    assert history.filter(kind="user").last().details == {"groups": {"old": ["staff"], "new": ["leads", "staff"]}}


def test_a_recheck_suspends_nobody_for_having_groups_only_from_scim(directory, heron, monkeypatch):
    directory.add_group("staff", directory.add_user("ann", externalId="1"), directory.add_user("never-logged-in"))
    sign_on(Claims({"iss": "https://id.example.com", "sub": "1"}, {}), "a refresh token")
    for user in User.objects.exclude(identity=None):
        add_key(OPERATOR, heron, {"name": "laptop"}, user)
    long_ago = timezone.now() - timedelta(days=2)
    Identity.objects.update(confirmed_at=long_ago, vouched_at=long_ago)
    provider = mock.AsyncMock(**{"metadata.return_value": {"issuer": "https://id.example.com"}})
    monkeypatch.setattr(recheck, "identity_provider", lambda: provider)
    monkeypatch.setattr(recheck, "_refreshed_claims", lambda stored: Claims({"sub": "1"}, {}))
    recheck.recheck_due(threading.Event())
    assert list(Identity.objects.values_list("groups", "suspended_at")) == [(["staff"], None)] * 2
    assert Identity.objects.get(subject="1").confirmed_at > long_ago


def test_scim_prolongs_only_the_roles_that_its_own_groups_give(directory, heron):
    def rights():
        user = User.objects.get(username="ann")
        return is_operator(user), Tenant.objects.usable_by(user).exists()

    ann = directory.add_user("ann", externalId="1")
    log_in(groups=["staff", "platform"])
    long_ago = timezone.now() - timedelta(days=31)
    Identity.objects.update(confirmed_at=long_ago, vouched_at=long_ago)
    Membership.objects.update(confirmed_at=long_ago)

    directory.add_group("golf", ann)
    assert rights() == (False, False)
    for name in ("leads", "staff"):
        group = directory.add_group(name, ann)
        assert rights() == (False, True)
        directory.leave(group, ann)
        assert rights() == (False, False)
    log_in(groups=["staff", "platform"])
    assert rights() == (True, True)


def test_one_change_of_a_group_treats_each_member_by_their_own_standing(directory, heron):
    people = {name: directory.add_user(name) for name in ("leaver", "lead", "by-hand", "suspended")}
    users = {name: User.objects.get(username=name) for name in people}
    staff = directory.add_group("staff", *people.values())
    save_member(OPERATOR, heron, users["by-hand"], "member")
    for user in users.values():
        add_key(OPERATOR, heron, {"name": "laptop"}, user)
    suspend(OPERATOR, users["suspended"], "the provider refused")

    directory.add_group("leads", people["lead"], people["suspended"])
    directory.send("DELETE", f"Groups/{staff}", expect=204)
    lift_suspension(OPERATOR, users["suspended"])

    assert roles() == {"lead": "admin", "by-hand": "member", "suspended": "admin"}
    assert [key.user for key in heron.keys.exclude(revoked_at=None)] == [users["leaver"]]
    assert set(User.objects.filter(is_staff=True).values_list("username", flat=True)) == {"root", "lead", "suspended"}
    last = Change.objects.filter(kind="member").first()
    assert (last.action, last.object_id) == ("remove", users["leaver"].pk)
    assert last.details == {"role": {"old": "member", "new": None}}


def test_a_group_cannot_be_renamed_to_anothers_object_id(directory):
    directory.add_group(OBJECT_ID, directory.add_user("ann"), externalId="its-own")
    assert Identity.objects.get().groups == ["its-own"]


def test_a_rename_that_is_cut_short_is_finished_by_its_repeat(directory, monkeypatch):
    leads = directory.add_group("leads", *map(directory.add_user, ("ann", "bob")))
    rename = {"op": "replace", "path": "displayName", "value": "staff"}

    def away_at_bob(actor, claimed):
        if any(identity.user.username == "bob" for identity in claimed):
            raise OperationalError
        regroup(actor, claimed)

    with monkeypatch.context() as patched:
        patched.setattr(groups, "_BATCH", 1)
        patched.setattr(groups, "regroup", away_at_bob)
        directory.patch(f"Groups/{leads}", rename, expect=503)
    assert roles() == {"ann": "member", "bob": "admin"}
    directory.patch(f"Groups/{leads}", rename)
    assert roles() == {"ann": "member", "bob": "member"}


def test_one_members_change_and_a_look_up_fetch_no_other_member(directory, monkeypatch):
    ann = directory.add_user("ann")
    staff, fetched = directory.add_group("staff"), []
    fetch_all = QuerySet._fetch_all

    def counting(rows):
        fetch_all(rows)
        fetched.append(len(rows._result_cache))

    def rows_fetched():
        fetched.clear()
        directory.join(staff, ann)
        assert directory.found("Users", 'userName eq "ann"') == [ann]
        assert directory.found("Groups", f'members eq "{ann}"', excludedAttributes="members") == [staff]
        directory.leave(staff, ann)
        return sum(fetched)

    monkeypatch.setattr(QuerySet, "_fetch_all", counting)
    alone = rows_fetched()
    for name in ("bob", "cy"):
        directory.join(staff, directory.add_user(name))
    assert rows_fetched() == alone > 0


def test_each_way_to_change_members(directory):
    ann, bob, cy = map(directory.add_user, ("ann", "bob", "cy"))
    group = directory.add_group("staff", ann)
    for operation, members in (
        ({"op": "add", "value": {"Members": [{"Value": bob}, {"value": "removed by hand"}]}}, [ann, bob]),
        ({"op": "remove", "path": "members", "value": []}, [ann, bob]),
        ({"op": "replace", "value": {f"{GROUP}:members": [{"value": bob}, {"value": cy}]}}, [bob, cy]),
        ({"op": "remove", "path": f'members[value eq "{ann}" or value eq "{cy}"]'}, [bob]),
        ({"op": "remove", "path": "members"}, []),
    ):
        changed = directory.patch(f"Groups/{group}", operation, expect=200, attributes="members")
        assert [each["value"] for each in changed.get("members", [])] == members, operation


def test_bad_input_is_refused_with_its_cause_and_changes_nothing(directory):
    ann = directory.add_user("ann")
    group, before = directory.add_group("staff"), everything_stored()
    for name, attributes, cause in (
        (" ", {}, "blank"),
        ("a\0", {}, "NUL"),
        ("x" * 300, {}, "at most 255"),
        ("big", {"title": "x" * 70_000}, "at most 65536"),
        ("odd", {"active": "perhaps"}, "boolean"),
    ):
        assert cause in directory.add_user(name, expect=400, **attributes)
    join = {"op": "add", "path": "members", "value": [{"value": ann}]}
    for operation in (
        {"op": "add", "path": "members", "value": [ann]},
        {"op": "remove", "path": 'members[type eq "User"]'},
        {"op": "replace", "path": f'members[value eq "{ann}"].value', "value": "x"},
        {"op": "replace", "path": "displayName", "value": "x" * 300},
        {"op": "replace", "path": "displayName", "value": "a\0"},
    ):
        directory.patch(f"Groups/{group}", join, operation, expect=400)
    for filter in ('title eq "x"', "userName pr", "userName eq", " or ".join(['id eq "1"'] * 101)):
        assert directory.send("GET", "Users", expect=400, filter=filter)["scimType"] == "invalidFilter"
    assert directory.found("Users", 'userName eq "\\u0000" or externalId eq ""') == []
    assert directory.send("GET", "Users", startIndex=10**30)["Resources"] == []
    assert Client().post("/scim/v2/Users", "{", MEDIA_TYPE, headers=directory.headers).status_code == 400
    assert (everything_stored(), ScimUser.objects.count()) == (before, 1)
