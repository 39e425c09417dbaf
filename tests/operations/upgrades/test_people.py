"""What 0.2.0 did not record about people is learnt from its history."""

import json
from itertools import count

from tests.operations.release import RELEASES, rows_of
from tests.operations.upgrades.test_releases import empty_home, unpack  # noqa: F401

VIEWER, MEMBER, ENGINEER, DAVE = 1, 2, 5, 6
_seconds = count(10)


def change(actor, action, kind, name, **details):
    tenant = "NULL" if kind == "user" else 2
    changed = json.dumps({field: {"old": old, "new": new} for field, (old, new) in details.items()})
    return f"""
        INSERT INTO tenants_change (time, tenant_id, tenant_slug, actor, via, action, kind, name, details, awaits_logging)
        VALUES ('2026-12-30 03:00:{next(_seconds)}', {tenant}, '', '{actor}', 'api', '{action}', '{kind}', '{name}', '{changed}', false);
    """  # noqa: E501


# `viewer` was called `otto`, and `member` had the name `viewer` before.
LATER = [
    "SET search_path = public;",
    """
    INSERT INTO auth_user (id, password, is_superuser, username, first_name, last_name, email, is_staff, is_active,
        date_joined) VALUES (6, 'x', false, 'dave', '', '', '', false, true, '2026-12-30 03:00:00');
    UPDATE tenants_key SET public_id = 'tck_rotated' WHERE name = 'agent';
    UPDATE tenants_membership SET from_group = false WHERE user_id = 5;
    UPDATE auth_user SET last_login = '2026-01-02 12:00:00' WHERE id = 5;
    UPDATE auth_user SET is_active = false WHERE username = 'admin';
    UPDATE tenants_tenant SET oauth = false;
    """,
    change("otto", "add", "user", "david", username=(None, "david")),
    change("otto", "invite", "member", "david"),
    change("viewer", "rotate", "key", "agent", id=("tck_first", "tck_rotated")),
    change("admin", "change", "user", "member", username=("viewer", "member")),
    change("admin", "change", "user", "viewer", username=("otto", "viewer")),
    change("admin", "change", "user", "dave", username=("david", "dave")),
    change("engineer", "change", "member", "engineer", from_group=(True, False)),
]


def test_the_upgrade_knows_people_by_id_and_ends_what_was_suspended(empty_home):  # noqa: F811
    later = LATER if empty_home.env["TOOLCRIB_DATABASE_URL"] else LATER[1:]
    unpack(RELEASES / "0.2.0", empty_home, "".join(later))

    rows = rows_of(empty_home)

    def stored(model, *fields):
        return [tuple(map(row["fields"].get, fields)) for row in rows if row["model"] == f"tenants.{model}"]

    assert (DAVE, VIEWER, "otto", False) in stored("invitee", "user", "inviter", "inviter_name", "is_confirmed")
    assert dict(stored("key", "name", "secret_seen_by"))["agent"] == MEMBER
    assert (ENGINEER, True) in stored("membership", "user", "from_group")
    assert [time[:10] for (time,) in stored("identity", "confirmed_at")] == ["2026-01-02"]
    assert stored("identity", "vouched_at") == stored("identity", "confirmed_at")
    assert [revoked_at is not None for (revoked_at,) in stored("token", "revoked_at")] == [True]
    assert stored("grant", "app") == []


def test_an_invitation_from_before_the_upgrade_holds_no_name(empty_sqlite_home):
    unpack(RELEASES / "0.2.0", empty_sqlite_home)

    empty_sqlite_home.cli("user", "add", "invited")

    assert {user["name"]: user["tenants"] for user in empty_sqlite_home.json("user", "list")}["invited"] == {}
    assert "taken" in empty_sqlite_home.attempt("user", "add", "engineer").stderr
