"""Rows that were stored before they had the ids of their server, key and user get the right ones."""

from tests.operations.release import RELEASES, rows_of
from tests.operations.upgrades.test_releases import empty_home, unpack  # noqa: F401

# After the release's calls, `sample` became `files`, and `crm` took its name.
LATER = """
UPDATE tenants_server SET name = 'files' WHERE id = 1;
UPDATE tenants_server SET name = 'sample' WHERE id = 2;
INSERT INTO tenants_change (time, tenant_id, tenant_slug, actor, via, action, kind, name, details) VALUES
  ('2026-12-26 10:00:00', 2, 'acme', '', 'cli', 'change', 'server', 'files', '{"name":{"old":"sample","new":"files"}}'),
  ('2026-12-26 11:00:00', 2, 'acme', '', 'cli', 'change', 'server', 'sample', '{"name":{"old":"crm","new":"sample"}}');
INSERT INTO tenants_auditrow (time, tenant_id, tenant_slug, key, client, method, server, tool, status, error) VALUES
  ('2026-12-01 00:00:00', 2, 'acme', 'agent', '', 'tools/call', 'sample', 'of_a_predecessor', 'ok', ''),
  ('2026-12-26 12:00:00', 2, 'acme', 'agent', '', 'tools/call', 'sample', 'later', 'ok', ''),
  ('2026-12-26 12:00:00', 2, 'acme', 'agent', '', 'tools/call', 'gone', 'of_gone', 'ok', '');
"""


def test_released_rows_follow_servers_that_were_renamed_before_the_upgrade(empty_sqlite_home):
    unpack(RELEASES / "0.1.0", empty_sqlite_home, LATER)

    def called(server):
        return {row["tool"] for row in empty_sqlite_home.json("-t", "acme", "audit", "--server", server)}

    assert called("files") == {"echo", "fail", "crash", "add", "big", "add_tool", "progress"}
    assert called("sample") == {"whoami", "later"}
    assert called("gone") == {"of_gone"}
    usage = empty_sqlite_home.json("-t", "acme", "usage", "--since", "2026-12-01")
    tools = {tool["tool"]: tool for tool in usage["tools"]}
    assert (tools["echo"]["server"], tools["whoami"]["server"]) == ("files", "sample")
    assert (tools["add"]["refused"], tools["echo"]["refused"]) == (1, 0)
    rows = rows_of(empty_sqlite_home)
    changes = [row["fields"] for row in rows if row["model"] == "tenants.change"]
    assert [change["action"] for change in changes if (change["kind"], change["object_id"]) == ("server", 1)] == [
        "add",
        "redefine",
        "change",
    ]


TOKENS = """
UPDATE tenants_change SET details = '{"args":{"old":null,"new":["serve","ghp_Zq7Lm2Xv9Kp4"]}}' WHERE id = 2;
UPDATE tenants_change SET details = '{"url":{"old":"http://127.0.0.1/?as=xoxb-Zq7Lm2Xv9Kp4","new":""}}' WHERE id = 3;
UPDATE tenants_serverstate SET reason = 'No ghp_Zq7Lm2Xv9Kp4', stderr_tail = 'Bad ghp_Zq7Lm2Xv9Kp4';
"""


def test_tokens_that_a_release_left_in_the_history_and_in_statuses_are_masked(empty_home):  # noqa: F811
    unpack_with(TOKENS, empty_home)

    rows = rows_of(empty_home)

    assert "Zq7Lm2Xv9Kp4" not in str(rows)
    details = {row["pk"]: row["fields"]["details"] for row in rows if row["model"] == "tenants.change"}
    assert details[2] == {"args": {"old": None, "new": ["serve", "********"]}}
    assert details[3] == {"url": {"old": "http://127.0.0.1/?as=********", "new": ""}}
    assert {row["fields"]["stderr_tail"] for row in rows if row["model"] == "tenants.serverstate"} == {"Bad ***"}


def unpack_with(sql, home):
    on_postgresql = "SET search_path = public; SET timezone = 'UTC';" if home.env["TOOLCRIB_DATABASE_URL"] else ""
    unpack(RELEASES / "0.2.0", home, on_postgresql + sql)


# `member` called with their key `laptop`, and became `ann`. The key became `desktop`. Another then took both names.
RENAMED = """
UPDATE auth_user SET username = 'ann' WHERE id = 2;
UPDATE auth_user SET username = 'member', date_joined = '2026-12-30 05:30:00' WHERE id = 5;
UPDATE tenants_key SET name = 'desktop' WHERE id = 3;
UPDATE tenants_key SET name = 'laptop', user_id = 5, created_at = '2026-12-30 05:40:00', revoked_at = NULL WHERE id = 1;
INSERT INTO tenants_change
  (time, tenant_id, tenant_slug, actor, via, action, kind, name, details, awaits_logging) VALUES
  ('2026-12-30 04:00:00', 2, 'acme', 'admin', 'api', 'change', 'key', 'desktop',
   '{"name":{"old":"laptop","new":"desktop"},"user":{"old":null,"new":"member"}}', false),
  ('2026-12-30 05:00:00', NULL, '', 'admin', 'api', 'change', 'user', 'ann',
   '{"username":{"old":"member","new":"ann"}}', false);
INSERT INTO tenants_auditrow
  (time, tenant_id, tenant_slug, server_id, server, "key", "user", tool, status, client, method, error) VALUES
  ('2026-12-30 03:10:00', 2, 'acme', 1, 'sample', 'laptop', 'member', 'pid', 'ok', '', 'tools/call', ''),
  ('2026-12-30 03:20:00', 2, 'acme', 1, 'sample', 'laptop', 'member', 'pid', 'failed', '', 'tools/call', ''),
  ('2026-12-30 06:00:00', 2, 'acme', 1, 'sample', 'laptop', 'member', 'pid', 'ok', '', 'tools/call', '');
INSERT INTO tenants_toolusage
  (tenant_id, server_id, server, "key", "user", tool, calls, errors, refused, last_called_at) VALUES
  (2, 1, 'sample', 'laptop', 'member', 'pid', 3, 1, 0, '2026-12-30 06:00:01');
UPDATE tenants_toolusage SET calls = 5, errors = 2 WHERE tool = 'echo';
"""


def test_released_rows_follow_renamed_keys_and_people_and_usage_gets_its_hours(empty_home):  # noqa: F811
    unpack_with(RENAMED, empty_home)

    def times(*filters):
        return [row["time"][11:16] for row in empty_home.json("-t", "acme", "audit", *filters)]

    def used(since, until):
        tools = empty_home.json(
            "-t", "acme", "usage", "--since", f"2026-12-30T{since}", "--until", f"2026-12-30T{until}"
        )
        return [[each[name] for name in ("tool", "key", "user", "calls", "errors")] for each in tools["tools"]]

    assert times("--user", "ann") == times("--key", "desktop") == ["03:20", "03:10"]
    assert times("--user", "member") == times("--key", "laptop") == ["06:00"]
    assert used("03:00", "07:00") == [["pid", "desktop", "ann", 2, 1], ["pid", "laptop", "member", 1, 0]]
    assert used("04:00", "06:00") == []
    # Four of these calls have no audit row any more.
    assert ["echo", "agent", None, 5, 2] in used("02:00", "03:00")
    changes = [row["fields"] for row in rows_of(empty_home) if row["model"] == "tenants.change"]
    of_key = [each for each in changes if (each["kind"], each["object_id"]) == ("key", 3)]
    assert [(each["action"], each["owner"]) for each in of_key] == [("add", "member"), ("change", "member")]
    assert (list(of_key[1]["details"]), of_key[1]["actor_id"]) == (["name"], 4)
    assert [each["name"] for each in changes if (each["kind"], each["object_id"]) == ("member", 2)] == ["member"]
