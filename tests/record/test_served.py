"""The record with real gateways and commands."""

import json
from http import HTTPStatus

from tests.harness.waiting import eventually
from tests.operations.traffic import Load, RoundRobinClient, admin_login, operator_token, scrape
from tests.servers.rest import rest_api


def sql(installation, statement):
    code = f"from django.db import connection; connection.cursor().execute({statement!r})"
    installation.cli("manage", "shell", "--no-imports", "-c", code)


def test_commands_seal_their_own_rows_and_verify_names_an_edit(installation):
    gateway = installation.serve()
    tenant = gateway.new_tenant()
    tenant.add_sample()
    gateway.stop()
    tenant.cli("call", "sample", "echo", '{"text": "x"}')
    sql(installation, "UPDATE tenants_auditrow SET tool = 'other'")
    tenant.add_key("late")
    sql(installation, "UPDATE tenants_change SET name = 'other' WHERE name = 'late'")

    done = installation.attempt("audit", "--verify")

    row, entry = tenant.last_call()["id"], tenant.json("history")[0]["id"]
    assert (done.returncode, done.stdout) == (1, f"Audit row {row} was changed.\nHistory entry {entry} was changed.\n")
    for options in (["--head", "0" * 64], ["--verify", "--head", "abc"], ["--verify", "--since", "1h"]):
        assert installation.attempt("audit", *options).returncode == 2


def test_the_log_verifies_after_one_of_two_workers_is_killed(installation):
    workers = [installation.serve(), installation.serve()]
    tenant = workers[0].new_tenant()
    tenant.add_sample()
    with Load(RoundRobinClient(workers, tenant, "stateless")) as load:
        load.await_more(load.answered, 100)
        earlier = installation.json("audit", "--verify")["head"]
        workers[1].kill()
        load.await_more(load.answered, 100)
    rows = tenant.audit()

    printed = installation.cli("audit", "--verify", "--head", earlier)

    assert printed.startswith(f"{len(rows)} calls and ")
    assert len(rows) >= len(load.answered)
    assert "Traceback" not in workers[0].log


def taken(received):
    return [json.loads(line) for post in received for line in post.body.splitlines()]


def test_the_sink_has_every_row_after_each_side_has_stopped_and_started(installation):
    with rest_api() as sink:
        installation.env["TOOLCRIB_AUDIT_SINK_URL"] = f"{sink.url}/in"
        installation.env["TOOLCRIB_AUDIT_SINK_HEADERS"] = "Authorization: Splunk s3cret"
        gateway = installation.serve()
        tenant, token = gateway.new_tenant(), operator_token(installation)
        tenant.add_sample()
        admin_login(gateway.http, gateway.admin_password)
        with Load(tenant.client()) as load:
            eventually(lambda: any(line["type"] == "call" for line in taken(sink.received)))
            sink.answer("/in", status=0)
            eventually(lambda: scrape(gateway, token)["toolcrib_audit_sink_up",] == 0)
            before = [post for post in sink.received if post.body != sink.received[-1].body]
            load.await_more(load.answered)
            assert scrape(gateway, token)["toolcrib_audit_sink_waiting",] > 0
            gateway.kill()
            sink.answer("/in", status=HTTPStatus.SERVICE_UNAVAILABLE)
            restarted = installation.serve(port=gateway.port)
            load.await_more(load.answered)
            restarted.kill()
            # No process is posting now, so what arrives from here on is what the sink accepts.
            sink.received.clear()
            sink.answers.clear()
            last = installation.serve(port=gateway.port)
            load.await_more(load.answered)
        rows = tenant.audit()
        changes = {entry["id"] for entry in installation.json("history", "--all-tenants", "--limit", 0)}
        head = installation.json("audit", "--verify")["head"]
        eventually(lambda: scrape(last, token)["toolcrib_audit_sink_waiting",] == 0)
        last.stop()
        tenant.cli("call", "sample", "echo", '{"text": "alone"}')
        eventually(lambda: b"alone" in sink.received[-1].body)  # the command waits only a second for the sink

    *lines, alone = taken(before + sink.received)
    calls = {line["id"]: line for line in lines if line["type"] == "call"}
    assert [row for row in rows if not row.items() <= calls.get(row["id"], {}).items()] == []
    assert {line["id"] for line in lines if line["type"] != "call"} == changes
    assert "login" in {line["type"] for line in lines}
    assert (lines[-1]["head"], alone["arguments"]) == (head, {"text": "alone"})
    assert {post.headers["authorization"] for post in sink.received} == {"Splunk s3cret"}
    assert "s3cret" not in gateway.log + restarted.log
    assert "Traceback" not in gateway.log + restarted.log + last.log
