import json

import psutil
import pytest

from tests.e2e.protocol.test_during_a_call import long_call
from tests.harness.waiting import eventually
from tests.servers.launch import http_server, text_of


def add_member(tenant, name):
    """Users belong to the shared gateway, so each name has the tenant's in it."""
    user = f"{name}-{tenant.slug}"
    (link,) = tenant.cli("user", "invite", user, "--role", "member").splitlines()
    assert link.startswith(f"{tenant.gateway.url}/invite/")
    return user


def test_a_persons_keys_share_a_connection_and_their_calls_bear_their_name(tenant):
    ann, bob = add_member(tenant, "ann"), add_member(tenant, "bob")
    owned = [("laptop", ann), ("laptop", bob), ("phone", ann)]
    keys = [*(tenant.add_key(name, "--user", user) for name, user in owned), tenant.key, tenant.add_key("other")]
    with http_server() as server:
        tenant.change("add", "sample", "--isolation", "person", server.url)

        assert [text_of(tenant.client(key=key).invoke("count")) for key in keys] == ["1", "1", "2", "1", "1"]

    assert [row["user"] for row in tenant.audit()] == [None, None, ann, bob, ann]
    assert json.loads(tenant.cli("audit", "--user", bob, "--jsonl"))["key"] == "laptop"
    assert f"{bob} (laptop)" in tenant.cli("audit")
    eventually(lambda: {(each["key"], each["user"]) for each in tenant.json("usage")["tools"]} >= set(owned))
    listed = tenant.json("key", "list", "--all-tenants", "--user", bob)
    assert [(key["tenant"], key["name"], key["user"]) for key in listed] == [(tenant.slug, "laptop", bob)]


@pytest.mark.parametrize("leave", [("set", "--inactive"), ("set", "--role", "viewer"), ("remove",)])
def test_leaving_closes_streams_cancels_calls_and_stops_the_persons_process(tenant, leave):
    ann = add_member(tenant, "ann")
    key = tenant.add_key("laptop", "--user", ann)
    tenant.add_sample("sample", "--isolation", "person")
    client = tenant.client(key=key)
    process = psutil.Process(int(text_of(client.invoke("pid"))))

    with client.stream(long_call(client)) as messages:
        next(messages)
        with client.listening() as stream:
            tenant.cli("user", leave[0], ann, *leave[1:])
            list(stream)
        *_, response = messages

    assert "no longer valid" in response["error"]["message"]
    assert client.post(client.message("tools/list")).status_code == 401
    assert (tenant.last_call()["status"], tenant.last_call()["user"]) == ("cancelled", ann)
    eventually(lambda: not process.is_running())
