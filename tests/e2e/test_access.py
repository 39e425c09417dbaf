"""Who may use an endpoint: keys, tenants, sessions, Host and Origin."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.harness.client import McpClient, RpcError
from tests.harness.waiting import PROMISED_SECONDS, eventually
from tests.servers.launch import text_of


def status_of(client, **headers):
    return client.post(client.message("tools/list"), headers).status_code


def test_every_way_of_lacking_a_key_gets_the_same_answer(gateway, tenant):
    other = gateway.new_tenant()
    revoked, token = tenant.add_key("old"), tenant.installation.cli("token", "add", "admin")
    tenant.change("key", "revoke", "old")
    client = tenant.client()
    unknown_tenant = McpClient(gateway.http, f"{gateway.url}/t/nobody/mcp", tenant.key)
    wrong = [None, "", "Bearer", f"Basic {tenant.key}", tenant.key, b"Bearer \xff"]
    wrong += [f"Bearer {key}" for key in (tenant.key[:-1], tenant.key + "x", revoked, other.key, token)]

    responses = [client.post(client.message("tools/list"), {"authorization": value}) for value in wrong]
    responses.append(unknown_tenant.post(client.message("tools/list")))

    answers = {(response.status_code, response.text, response.headers["www-authenticate"]) for response in responses}
    assert [answer[0] for answer in answers] == [401]
    assert status_of(client) == 200


@pytest.mark.parametrize("method", ["POST", "GET", "DELETE", "PUT"])
def test_one_tenants_key_does_not_open_anothers_endpoint(gateway, tenant, method):
    other = gateway.new_tenant()
    headers = other.client("handshake").headers() | {"authorization": f"Bearer {tenant.key}"}

    assert gateway.http.request(method, other.url, headers=headers).status_code == 401


def test_nothing_of_another_tenant_shows_or_can_be_reached(gateway, tenant, era):
    other = gateway.new_tenant()
    other.add_sample("payroll")
    tenant.add_sample()
    assert text_of(other.client().invoke("echo", {"text": "theirs"}, server="payroll")) == "theirs"
    client = tenant.client(era)

    seen = [client.request(f"{name}/list") for name in ("tools", "prompts", "resources", "resources/templates")]
    seen += [client.call("get_tool_schema", arguments) for arguments in ({}, {"query": "echo"})]
    assert "payroll" not in str(seen)
    assert client.invoke("echo", {"text": "mine"}, server="payroll")["isError"]
    with pytest.raises(RpcError):
        client.request("resources/read", {"uri": "toolcrib://payroll/sample://greeting"})
    with pytest.raises(RpcError):
        client.request("prompts/get", {"name": "payroll_greet"})
    assert len(other.received("payroll")) == len(other.audit()) == 1


def test_a_session_is_valid_only_with_the_key_that_opened_it(gateway, tenant):
    session = tenant.client("handshake").session
    for thief in (tenant.client("handshake", tenant.add_key("second")), gateway.new_tenant().client("handshake")):
        thief.session = session

        assert status_of(thief) == 404
        assert gateway.http.get(thief.url, headers=thief.headers()).status_code == 404
        assert gateway.http.delete(thief.url, headers=thief.headers()).status_code == 404


@pytest.mark.parametrize("session", ["made-up", "a.b", ".", b"\xe9.\xe9"])
def test_a_made_up_session_is_not_found(tenant, session):
    assert status_of(tenant.client("handshake"), **{"mcp-session-id": session}) == 404


def test_a_deleted_session_has_ended(gateway, tenant):
    client = tenant.client("handshake")

    assert gateway.http.delete(client.url, headers=client.headers()).status_code == 200
    assert status_of(client) == 404


def test_a_revoked_key_stops_working_within_two_seconds(tenant, era):
    client = tenant.client(era)
    assert status_of(client) == 200

    tenant.cli("key", "revoke", "agent")
    time.sleep(PROMISED_SECONDS)

    assert status_of(client) == 401


def test_a_changed_filter_takes_effect_within_two_seconds(tenant):
    tenant.add_sample()
    client = tenant.client()
    assert text_of(client.invoke("echo", {"text": "before"})) == "before"

    tenant.cli("set", "sample", "--disabled-tools", "ec*")
    time.sleep(PROMISED_SECONDS)

    assert client.invoke("echo", {"text": "after"})["isError"]
    assert len(tenant.received()) == 1


def test_a_key_expires_with_no_edit(tenant):
    soon = (datetime.now(UTC) + timedelta(seconds=5)).isoformat(timespec="seconds")
    client = tenant.client(key=tenant.add_key("brief", "--expires", soon))

    eventually(lambda: status_of(client) == 401)

    assert datetime.now(UTC) >= datetime.fromisoformat(soon)


def test_a_removed_tenants_key_does_not_open_a_new_tenant_of_that_name(tenant):
    client = tenant.client()
    assert status_of(client) == 200

    tenant.installation.cli("tenant", "remove", tenant.slug, "--yes")
    tenant.installation.cli("tenant", "add", tenant.slug)
    tenant.catch_up()

    assert status_of(client) == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "evil.example"},
        {"host": "127.0.0.1.evil.example"},
        {"origin": "http://evil.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(tenant, headers):
    assert status_of(tenant.client(), **headers) == 403


def test_the_gateways_own_origin_is_served(gateway, tenant):
    assert status_of(tenant.client(), origin=gateway.url) == 200
    assert (
        status_of(tenant.client(), host=f"localhost:{gateway.port}", origin=f"http://localhost:{gateway.port}") == 200
    )


def test_the_public_url_decides_the_host_and_origin(installation):
    client = installation.serve(PUBLIC_URL="https://tools.example.com").new_tenant().client()

    assert status_of(client, host="tools.example.com", origin="https://tools.example.com") == 200
    assert status_of(client, host="tools.example.com", origin="http://tools.example.com") == 403
