"""A row says who called, who approved and what went wrong, and stays with its server and tenant."""

from tests.harness.agent import Agent
from tests.harness.waiting import eventually
from tests.servers.launch import text_of


def test_a_row_tells_two_keys_of_one_name_apart_and_says_who_decided(tenant):
    tenant.add_sample("sample", "--approval-tools", "echo")
    first = tenant.json("key", "get", "agent")["id"]
    agent = Agent(tenant)
    approved, denied = agent.ask_for("echo", text="yes"), agent.ask_for("echo", text="no")
    tenant.cli("approvals", "approve", approved)
    tenant.cli("approvals", "deny", denied)
    agent.use("echo", text="yes")
    agent.use("echo", text="no")
    tenant.cli("key", "revoke", "agent")
    Agent(tenant, key=tenant.add_key("agent")).use("add", a=1, b=2)

    second, admin = tenant.json("key", "get", "agent")["id"], tenant.json("approvals", "get", approved)["decided_by"]
    assert [(row["status"], row["key_id"], row["approval"], row["decided_by"]) for row in tenant.audit()[::-1]] == [
        ("needs_approval", first, approved, admin),
        ("needs_approval", first, denied, admin),
        ("ok", first, approved, admin),
        ("denied", first, denied, admin),
        ("ok", second, None, None),
    ]
    assert tenant.cli("audit", "--key-id", first, "--count") == "4"
    assert tenant.cli("audit", "--status", "error", "--count") == "1"
    assert ",key_id,user,approval,decided_by,parent,trace_id,decision," in tenant.cli("audit", "--csv").splitlines()[0]


def test_a_tools_error_has_its_reason_masked_and_bounded(tenant):
    tenant.add_sample()
    tenant.client().invoke("fail", {"text": "No such repo for password=hunter2 " + "x" * 5000})

    reason = tenant.last_call()["error"]
    assert reason.startswith("No such repo for password=*** xxx")
    assert len(reason) == 1000


def test_a_tools_error_loses_its_servers_credential_and_keeps_its_plain_settings(tenant):
    tenant.add_sample("sample", "--env", "VENDOR_TOKEN=opensesame", "--env", "LOG_LEVEL=warning")

    result = tenant.client().invoke("fail", {"text": "warning: cannot use opensesame"})

    assert text_of(result) == "warning: cannot use [redacted secret]"
    assert tenant.last_call()["error"].endswith(": cannot use [redacted secret]")


def test_calls_and_totals_follow_a_renamed_server_and_count_refusals_apart(tenant):
    tenant.add_sample()
    tenant.client().invoke("add", {"a": 1, "b": 2})
    tenant.client().invoke("add", {"a": "one"})
    tenant.change("set", "sample", "--name", "renamed")
    tenant.add_sample()
    tenant.client().invoke("add", {"a": 1, "b": 2}, server="renamed")
    tenant.client().invoke("add", {"a": 1, "b": 2})

    def totals():
        return [(tool["server"], tool["calls"], tool["refused"]) for tool in tenant.json("usage")["tools"]]

    assert eventually(lambda: totals() == [("renamed", 3, 1), ("sample", 1, 0)])
    assert [row["server"] for row in tenant.json("audit", "--server", "renamed")] == ["renamed", "sample", "sample"]
    assert tenant.cli("audit", "--server", "sample", "--count") == "1"


def test_a_removed_tenants_handle_finds_its_rows_after_its_slug_is_used_again(tenant):
    cli, json = tenant.installation.cli, tenant.installation.json
    tenant.client().invoke("echo")
    cli("tenant", "remove", tenant.slug, "--yes")
    cli("tenant", "add", tenant.slug)

    [handle] = [each["handle"] for each in json("tenant", "list", "--removed") if each["slug"] == tenant.slug]

    assert [row["tool"] for row in json("-t", handle, "audit")] == ["echo"]
    assert json("-t", handle, "history")[0]["action"] == "remove"
    assert tenant.json("audit") == []
