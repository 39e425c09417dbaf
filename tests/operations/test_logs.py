import json
import logging
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config.logs import JsonFormatter, OncePerMinute, TextFormatter
from tests.harness.client import RpcError
from tests.harness.login import admin_of
from tests.harness.waiting import eventually


def record(message, level=logging.WARNING, at=1_000_000, error=None):
    exc_info = None
    if error:
        try:
            raise error
        except Exception:
            exc_info = sys.exc_info()
    return logging.makeLogRecord({"msg": message, "levelno": level, "created": at, "exc_info": exc_info})


def test_json_logs_have_a_line_for_each_call_with_its_rows_id_and_no_secret(installation):
    gateway = installation.serve(LOG_FORMAT="json")
    tenant = gateway.new_tenant()
    tenant.add_sample("sample", "-e", "API_KEY=upstream-secret")
    client = tenant.client()

    client.invoke("echo", {"text": "private-words"})
    with pytest.raises(RpcError, match="private-words"):
        client.invoke("error", {"message": "private-words"})
    client.invoke("add", {"a": "private-words"})
    client.invoke('forged"}\n{"status": "ok"}')
    client.invoke("crash", {"stderr": "upstream-secret"})
    rows = tenant.audit()[::-1]
    gateway.stop()

    calls = [line for line in map(json.loads, gateway.log.splitlines()) if "audit_id" in line]
    shared = ("tenant", "key", "client", "method", "server", "tool", "status", "result_bytes")
    assert len(calls) == 5
    for call, row in zip(calls, rows, strict=True):
        assert call.items() >= ({name: row[name] for name in shared} | {"audit_id": row["id"]}).items()
    for private in ("private-words", "upstream-secret", tenant.key):
        assert private not in gateway.log


def test_text_logs_leave_calls_to_the_audit_log(gateway, tenant):
    tenant.add_sample()

    tenant.client().invoke("echo", {"text": "hi"})

    assert f"Call {tenant.last_call()['id']} of {tenant.slug}" not in gateway.log


def test_an_unknown_format_stops_start_up_and_names_the_choices(installation):
    done = installation.run("list", env=installation.env | {"TOOLCRIB_LOG_FORMAT": "xml"})

    assert done.returncode == 1
    assert "TOOLCRIB_LOG_FORMAT: 'xml' is not one of text, json" in done.stderr


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(st.sampled_from('a"%\\\n\r\x1b\x85\u2028\0\ud800é')))
def test_no_text_can_begin_a_line_of_its_own(text):
    entry = record(text, error=ValueError(text))

    first, *traceback = TextFormatter().format(entry).splitlines()
    [line] = JsonFormatter().format(entry).splitlines()

    assert first.isprintable()
    assert all(each.startswith("  ") and each.isprintable() for each in traceback)
    assert json.loads(line)["message"] == text


def test_a_complaint_is_repeated_once_a_minute_and_hides_no_other():
    passes = OncePerMinute().filter

    assert [passes(record("away", at=1000 + second)) for second in (0, 1, 59, 60, 61)] == [1, 0, 0, 1, 0]
    assert passes(record("another", at=1061))
    assert all(passes(record("failed", error=error)) for error in (KeyError(1), KeyError(2)))
    assert all(passes(record("news", logging.INFO)) for _ in range(2))


def test_refusals_and_changes_are_lines_with_fields_and_no_secret(installation):
    gateway = installation.serve(LOG_FORMAT="json")
    tenant = gateway.new_tenant()
    tenant.add_sample("sample", "-e", "API_KEY=upstream-secret")
    csrf = gateway.http.get("/admin/login/").cookies["toolcrib_csrf"]

    def events(name):
        return [line for line in map(json.loads, gateway.log.splitlines()) if line.get("event") == name]

    for name in ("admin", "password-in-the-wrong-box"):
        gateway.http.post("/admin/login/", data={"username": name, "password": "guess", "csrfmiddlewaretoken": csrf})
    with admin_of(tenant):
        [login] = eventually(lambda: events("login"))
    gateway.http.get("/api/v1/tenants", headers={"authorization": "Bearer wrong-token"})
    for _ in range(50):
        gateway.http.post(tenant.url, headers={"authorization": "Bearer wrong-key"})
    [added] = eventually(lambda: [line for line in events("change") if line["kind"] == "server"])

    assert added.items() >= {"tenant": tenant.slug, "via": "cli", "action": "add", "name": "sample"}.items()
    assert login.items() >= {"user": tenant.slug, "address": "127.0.0.1", "method": "password"}.items()
    assert [line.get("user") for line in events("login_failed")] == ["admin", None]
    assert [line["address"] for line in events("token_refused")] == ["127.0.0.1"]
    assert len(events("key_refused")) == 20
    assert events("key_refused")[-1].items() >= {"tenant": tenant.slug, "reason": "invalid"}.items()
    for private in ("upstream-secret", "guess", "wrong-", tenant.key):
        assert private not in gateway.log
