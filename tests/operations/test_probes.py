"""/healthz, /readyz and /metrics."""

import os

import pytest

from routerapp.gateway import metrics
from routerapp.store.audit import AuditEntry
from tests.harness.waiting import eventually
from tests.operations.traffic import operator_token, readiness, scrape, token_of_new_user


@pytest.fixture(scope="module")
def token(gateway):
    return operator_token(gateway.installation)


def metrics_with(gateway, secret):
    return gateway.http.get("/metrics", headers={"authorization": f"Bearer {secret}"})


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/readyz/", "/metrics"])
def test_a_probe_may_name_the_worker_by_its_address(gateway, token, path):
    headers = {"host": "10.1.2.3:8000"} | ({"authorization": f"Bearer {token}"} if path == "/metrics" else {})

    assert gateway.http.get(path, headers=headers).status_code == 200
    assert gateway.http.head(path, headers=headers).status_code == 200


def test_readiness_names_each_part(gateway):
    redis = "ok" if os.environ.get("TEST_REDIS_URL") else "unused"

    eventually(lambda: readiness(gateway) == {"status": "ok", "database": "ok", "redis": redis})


def test_a_draining_worker_is_alive_but_not_ready(installation):
    gateway = installation.serve()
    tenant = gateway.new_tenant()
    tenant.add_sample()
    client = tenant.client()
    slow = {"server": "sample", "tool": "progress", "arguments": {"delay": 600}}
    params = {"name": "invoke_tool", "arguments": slow, "_meta": {"progressToken": 1}}

    with client.stream(client.message("tools/call", params)):
        assert readiness(gateway)["status"] == "ok"  # and leaves a connection open, as a balancer would
        gateway.process.terminate()

        eventually(lambda: readiness(gateway)["status"] == "draining")
        assert gateway.http.get("/readyz").status_code == 503
        assert gateway.http.get("/healthz").status_code == 200


def test_metrics_count_calls_by_tenant_server_and_status(gateway, tenant, token):
    tenant.add_sample()
    client, before = tenant.client(), scrape(gateway, token)

    client.invoke("echo", {"text": "one"})
    client.invoke("echo", {"text": "two"})
    client.invoke("fail")
    assert tenant.client(key="wrong").post({}).status_code == 401

    samples = scrape(gateway, token)
    ours = {name[1:3]: value for name, value in samples.items() if name[::3] == ("toolcrib_calls_total", tenant.slug)}
    assert ours == {("sample", "ok"): 2, ("sample", "tool_error"): 1}
    for name, more in ((("toolcrib_call_duration_seconds_count",), 3), (("toolcrib_http_refusals_total", "401"), 1)):
        assert samples[name] == before.get(name, 0) + more
    assert samples["toolcrib_workers",] == 1
    assert samples["toolcrib_stdio_children",] >= 1


def test_nothing_that_a_caller_makes_up_becomes_a_label(gateway, tenant, token):
    tenant.add_sample()
    client = tenant.client()

    for number in range(3):
        client.invoke(f"invented{number}")
        client.invoke("echo", server=f"invented{number}")
        gateway.http.post(f"/t/invented{number}/mcp")

    assert "invented" not in metrics_with(gateway, token).text
    counted = [
        value for name, value in scrape(gateway, token).items() if name[::3] == ("toolcrib_calls_total", tenant.slug)
    ]
    assert counted == [3, 3]


def test_servers_past_the_limit_share_one_label():
    for number in range(metrics.MAX_LABELLED_SERVERS + 10):
        entry = AuditEntry(0, 1, "busy", "agent", "", "tools/call", f"server{number}", "echo", None)
        metrics.report_call(entry, of_known_server=True)

    lines = [line for line in metrics.exposition().decode().splitlines() if line.startswith("toolcrib_calls_total")]

    assert sum('tenant="busy"' in line for line in lines) <= metrics.MAX_LABELLED_SERVERS
    assert any('tenant="(other)"' in line for line in lines)


def test_only_an_operators_token_reads_the_metrics(gateway, tenant):
    member = token_of_new_user(gateway.installation, "-t", tenant.slug, "--role", "admin")

    answers = [gateway.http.get("/metrics"), *(metrics_with(gateway, each) for each in ("wrong", tenant.key, member))]

    assert [answer.status_code for answer in answers] == [401, 401, 401, 403]
    assert not any("toolcrib_" in answer.text for answer in answers)
