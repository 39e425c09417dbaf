"""No call goes unrecorded, and no secret is recorded."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from tests.harness.client import RpcError
from tests.harness.installation import Installation
from tests.harness.waiting import eventually
from tests.servers.launch import http_server, text_of


def test_every_outcome_has_its_status(tenant):
    tenant.add_sample("sample", "--disabled-tools", "env", "--call-timeout", 3)
    client = tenant.client()
    calls = {
        "ok": ("echo", {"text": "hi"}),
        "tool_error": ("fail", {}),
        "denied": ("env", {}),
        "invalid": ("add", {"a": "one"}),
        "timeout": ("sleep", {"seconds": 600}),
        "failed": ("crash", {}),
    }

    for tool, arguments in calls.values():
        client.invoke(tool, arguments)

    assert [(row["status"], row["tool"]) for row in reversed(tenant.audit())] == [
        (status, tool) for status, (tool, _) in calls.items()
    ]
    assert [call["params"]["name"] for call in tenant.received()] == ["echo", "fail", "sleep", "crash"]


def test_the_row_is_there_while_the_call_runs(tenant):
    tenant.add_sample()
    client = tenant.client()
    arguments = {"server": "sample", "tool": "progress", "arguments": {"steps": 1, "delay": 600}}
    message = client.message(
        "tools/call", {"name": "invoke_tool", "arguments": arguments, "_meta": {"progressToken": 1}}
    )

    with client.stream(message) as messages:
        next(messages)
        assert [row["status"] for row in tenant.json("audit")] == ["running"]


def test_secret_looking_arguments_are_masked_in_the_row_alone(tenant):
    tenant.add_sample()
    result = {"content": [], "password": "hunter2hunter2", "note": "kept"}

    assert tenant.client().invoke("result", {"result": result}).items() >= result.items()
    assert tenant.last_call()["arguments"] == {"result": {**result, "password": "***"}}


def test_a_tenant_can_keep_arguments_out_of_the_log(tenant):
    tenant.add_sample()
    tenant.set("--no-log-arguments")
    client = tenant.client()

    client.invoke("echo", {"text": "confidential"})
    client.invoke("add", {"a": "confidential", "b": 1})
    client.invoke("fail", {"text": "confidential"})
    client.post(client.message("tools/call", {"name": "invoke_tool", "arguments": {"arguments": "confidential"}}))

    client.invoke("echo", {"text": {"confidential": 1}})
    with pytest.raises(RpcError, match="confidential"):
        client.invoke("error", {"message": "confidential"})

    assert [row["arguments"] for row in tenant.audit()] == [None] * 6
    assert b"confidential" not in tenant.installation.stored_bytes()


def test_nul_and_lone_surrogates_go_through_and_spoil_no_other_row(tenant):
    tenant.add_sample()
    client = tenant.client()
    texts = ["a\0b", "a\ud800b", "plain", "\U0001f600"] * 4

    with ThreadPoolExecutor(16) as threads:
        echoed = list(threads.map(lambda text: text_of(client.invoke("echo", {"text": text})), texts))
    assert echoed == ["a\0b", "a\ufffdb", "plain", "\U0001f600"] * 4
    assert client.invoke("a\0\ud800", server="\0\udfff")["isError"]

    copies = [row["arguments"].get("text") for row in tenant.audit()]
    assert set(copies) == {"a\\u0000b", "a\\ud800b", "plain", "\U0001f600", None}
    assert len(copies) == 17


def test_long_arguments_are_cut_in_the_row_and_marked(tenant):
    tenant.add_sample()

    assert len(text_of(tenant.client().invoke("echo", {"text": "é" * 100_000}))) == 100_000

    kept = tenant.last_call()["arguments"]
    assert kept["truncated"] is True
    assert len(json.dumps(kept, ensure_ascii=False, separators=(",", ":")).encode()) <= 8192


def test_rows_outlive_their_key_and_server(tenant):
    tenant.add_sample()
    tenant.client().invoke("pid")

    tenant.cli("remove", "sample")
    tenant.cli("key", "revoke", "agent")

    assert tenant.last_call().items() >= {"key": "agent", "server": "sample", "tool": "pid"}.items()


def test_a_call_is_refused_while_its_row_cannot_be_written(tmp_path):
    with Installation(tmp_path, DATABASE_URL="") as installation:
        tenant = installation.serve().new_tenant()
        tenant.add_sample()
        client = tenant.client()
        with closing(sqlite3.connect(installation.home / "toolcrib.sqlite3", timeout=60)) as database:
            database.execute(
                "CREATE TRIGGER broken BEFORE INSERT ON tenants_auditrow BEGIN SELECT RAISE(FAIL, 'x'); END"
            )
            refused = client.invoke("echo", {"text": "unrecorded"})
            database.execute("DROP TRIGGER broken")

        assert "cannot write its audit log" in text_of(refused)
        assert text_of(client.invoke("echo", {"text": "recorded"})) == "recorded"
        assert [call["params"]["arguments"]["text"] for call in tenant.received()] == ["recorded"]


def test_after_kill_9_under_load_every_call_that_arrived_has_a_row(installation):
    gateway = installation.serve()
    tenant = gateway.new_tenant()
    tenant.add_sample()
    client = tenant.client()

    def load(worker):
        with suppress(httpx.TransportError):
            for number in range(2000):
                client.invoke("sleep", {"seconds": 600 if worker == 0 else 0, "then": f"{worker}-{number}"})

    def arrived():
        return {call["params"]["arguments"]["then"] for call in tenant.received()}

    with ThreadPoolExecutor(16) as threads:
        running = threads.map(load, range(16))
        eventually(lambda: len(arrived()) > 300 and "0-0" in arrived())
        gateway.kill()
        list(running)
    installation.serve()

    rows = {row["arguments"]["then"]: row["status"] for row in tenant.audit()}
    assert arrived() <= rows.keys()
    assert rows["0-0"] == "unknown"


def test_no_key_header_or_environment_value_is_in_the_database_or_the_log(installation):
    gateway = installation.serve("--verbose")
    tenant = gateway.new_tenant()
    secrets = [tenant.key, "header-4f9c2a71", "variable-8e0d63b5", gateway.admin_password]
    tenant.add_sample("sample", "--env", f"API_KEY={secrets[2]}")
    tenant.add_sample("broken", "--env", f"API_KEY={secrets[2]}", sample=["--fault", "exit-at-start"])
    with http_server() as server:
        tenant.change("add", "web", "--header", f"X-Api-Key: {secrets[1]}", server.url)
        client = tenant.client("handshake")
        assert '"x-api-key": "[redacted secret]"' in text_of(client.invoke("headers", server="web"))
        assert '"API_KEY": "[redacted secret]"' in text_of(client.invoke("env"))
        client.invoke("echo", {"text": f"{tenant.key} {secrets[2]}"})
        client.invoke("crash", {"stderr": secrets[2]})
        client.invoke("pid", server="broken")
    assert len(tenant.audit()) == 5
    stored = installation.stored_bytes()
    gateway.stop()

    assert tenant.slug.encode() in stored
    assert tenant.slug in gateway.log
    assert [secret for secret in secrets if secret.encode() in stored or secret in gateway.log] == []
