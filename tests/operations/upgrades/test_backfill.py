"""Rows that were stored before they had a server's id get the right one."""

from tests.operations.release import RELEASES, rows_of
from tests.operations.upgrades.test_releases import unpack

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
UPDATE tenants_hourlyusage SET listings = 4;
"""


def test_released_rows_follow_servers_that_were_renamed_before_the_upgrade(empty_sqlite_home):
    unpack(RELEASES / "0.1.0", empty_sqlite_home, LATER)

    def called(server):
        return {row["tool"] for row in empty_sqlite_home.json("-t", "acme", "audit", "--server", server)}

    assert called("files") == {"echo", "fail", "crash", "add", "big", "add_tool", "progress"}
    assert called("sample") == {"whoami", "later"}
    assert called("gone") == {"of_gone"}
    tools = {tool["tool"]: tool for tool in empty_sqlite_home.json("-t", "acme", "usage")["tools"]}
    assert (tools["echo"]["server"], tools["whoami"]["server"]) == ("files", "sample")
    assert (tools["add"]["refused"], tools["echo"]["refused"]) == (1, 0)
    rows = rows_of(empty_sqlite_home)
    changes = [row["fields"] for row in rows if row["model"] == "tenants.change"]
    assert [change["action"] for change in changes if change["server_id"] == 1] == ["add", "redefine", "change"]
    assert [row["fields"]["router_listings"] for row in rows if row["model"] == "tenants.hourlyusage"] == [4]
