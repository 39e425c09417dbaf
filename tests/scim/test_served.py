"""Against a real gateway."""

import json
import secrets

import httpx2
import pytest
from scim2_client.engines.httpx2 import SyncSCIMClient
from scim2_tester import Status, check_server
from scim2_tester.utils import ResourceManager

from tests.harness.waiting import PATIENCE_SECONDS, eventually
from tests.scim.directory import Directory


@pytest.fixture(scope="module")
def token(gateway):
    return gateway.installation.cli("token", "add", "admin", "--only", "scim")


@pytest.mark.slow
def test_scim2_tester_finds_no_error(gateway, token, monkeypatch):
    def clean_up_once(manager, clean_up=ResourceManager.cleanup):
        """After each check the tester would delete again all that it has ever made, and ignore the answers."""
        clean_up(manager)
        manager.resources.clear()

    monkeypatch.setattr(ResourceManager, "cleanup", clean_up_once)
    options = {"headers": {"Authorization": f"Bearer {token}"}, "timeout": PATIENCE_SECONDS, "trust_env": False}
    with httpx2.Client(base_url=f"{gateway.url}/scim/v2", **options) as http:
        results = check_server(SyncSCIMClient(http), seed=27)
    problems = [each for each in results if each.status in (Status.ERROR, Status.CRITICAL, Status.DEVIATION)]
    assert [(each.resource_type, each.title, each.reason) for each in problems] == []
    assert {each.resource_type for each in results if each.status == Status.SUCCESS} >= {"User", "Group"}


def test_a_provisioned_persons_calls_follow_their_groups_and_their_deactivation(gateway, tenant, token):
    directory, name = Directory(token, gateway.http), f"ann-{secrets.token_hex(4)}"
    ann = directory.add_user(name, active=True)
    staff, interns = directory.add_group(f"staff-{name}"), directory.add_group(f"interns-{name}")
    tenant.set("--sso-group", f"staff-{name}=member")
    tenant.cli("rule", "add", "interns", "--group", f"interns-{name}", "--effect", "deny")
    tenant.add_sample()
    directory.join(staff, ann)
    key = tenant.add_key("laptop", "--user", name)

    def is_denied():
        return bool(tenant.client(key=key).invoke("echo", {"text": "hi"}).get("isError"))

    assert not is_denied()
    directory.join(interns, ann)
    eventually(is_denied)
    directory.leave(interns, ann)
    eventually(lambda: not is_denied())
    directory.set_active(ann, False)
    eventually(lambda: gateway.http.post(tenant.url, headers={"Authorization": f"Bearer {key}"}).status_code == 401)
    directory.send("DELETE", f"Users/{ann}", expect=204)


def test_a_narrow_token_opens_only_its_own_route(gateway, tenant, token):
    cli = gateway.installation.cli
    for_metrics = json.loads(cli("token", "add", "admin", "--only", "metrics", "--json"))
    assert for_metrics["only"] == "metrics"
    tenant.cli("user", "add", tenant.slug, "--role", "admin")

    def statuses(secret):
        urls = ("/scim/v2/Users", "/metrics", "/api/v1/me", tenant.url, "/admin/", "/me/")
        return [gateway.http.get(url, headers={"Authorization": f"Bearer {secret}"}).status_code for url in urls]

    gateway.http.cookies.clear()
    assert statuses(token) == [200, 401, 401, 401, 302, 302]
    assert statuses(for_metrics["token"]) == [401, 200, 401, 401, 302, 302]
    assert statuses(cli("token", "add", "admin"))[:3] == [200, 200, 200]
    assert statuses(cli("token", "add", tenant.slug, "--only", "scim"))[:3] == [403, 401, 401]
    assert statuses(tenant.key)[:3] == [401, 401, 401]
