"""A server stays signed in through real gateways: across processes, restarts and expiry."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.harness.browser import log_in, page  # noqa: F401
from tests.harness.client import McpClient
from tests.harness.login import admin_of, log_in_to
from tests.harness.waiting import eventually
from tests.servers.launch import text_of

pytest_plugins = ["tests.harness.oauth"]


def whoami(client):
    return text_of(client.invoke("whoami", server="crm"))


def test_a_sign_in_from_the_admin_outlasts_a_restart_and_its_token(installation, provider, protected, page):  # noqa: F811
    provider.asks_consent, provider.expires_in, provider.leeway = True, 1, 600
    gateway = installation.serve(ALLOWED_NETWORKS="127.0.0.1")
    tenant = gateway.new_tenant()
    tenant.cli("add", "crm", "--no-host-access", protected.url)
    installation.cli(
        "-t", tenant.slug, "user", "add", "ada", "--role", "admin", "--password-stdin", input="ada's phrase"
    )
    # By another name than the provider's, so that the way back is cross-site, as it is in real life.
    log_in(page, f"http://localhost:{gateway.port}", "ada", "ada's phrase")

    page.get_by_role("navigation", name="Sections").get_by_role("link", name="Servers").click()
    page.get_by_role("link", name="crm", exact=True).click()
    page.get_by_role("link", name="Sign in").click()
    shown = page.locator("#redirect-url").inner_text()
    page.get_by_role("button", name="Continue to the provider").click()
    page.get_by_role("button", name="Allow").click()

    expect(page.get_by_text("Signed in to crm: 3 tools.")).to_be_visible()
    assert provider.sent_to("authorize")[0].query["redirect_uri"] == shown
    tenant.catch_up()
    answer = whoami(tenant.client())
    assert answer.endswith(": read")

    gateway.stop()
    tenant.gateway = installation.serve(port=gateway.port, ALLOWED_NETWORKS="127.0.0.1")
    assert whoami(tenant.client()) == answer
    provider.let_tokens_expire()
    assert whoami(tenant.client()) == answer
    assert len(provider.token_requests("authorization_code")) == 1

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_text("Signed out of crm.")).to_be_visible()
    tenant.catch_up()
    assert "needs sign-in" in whoami(tenant.client())


def test_calls_in_several_processes_that_find_the_token_expired_cause_one_refresh(installation, provider, protected):
    provider.expires_in, provider.leeway = 1, 600
    gateways = [installation.serve() for _ in range(3)]
    tenant = gateways[0].new_tenant()
    tenant.cli("add", "crm", protected.url)
    log_in_to(tenant)
    clients = [McpClient(each.http, f"{each.url}/t/{tenant.slug}/mcp", tenant.key) for each in gateways]
    [answer] = set(map(whoami, clients))
    # Slow, so that every call arrives while the first refresh is under way.
    provider.before_token = lambda form: time.sleep(1)

    for lose_token in (provider.let_tokens_expire, provider.access_tokens.clear):
        lose_token()
        provider.requests.clear()
        with ThreadPoolExecutor(15) as threads:
            assert list(threads.map(whoami, clients * 5)) == [answer] * 15
        assert len(provider.token_requests("refresh_token")) == 1


def test_when_sign_in_is_needed_again_the_tools_stay_listed_and_every_door_says_so(tenant, provider, protected):
    tenant.cli("add", "crm", protected.url)
    log_in_to(tenant)
    client = tenant.client()
    answer = whoami(client)
    provider.access_tokens.clear()
    provider.refresh_tokens.clear()

    failed = client.invoke("whoami", server="crm")

    assert failed["isError"]
    assert "toolcrib login crm" in text_of(failed)
    eventually(lambda: "needs sign-in" in client.tools()[0]["description"])
    assert "whoami()" in client.tools()[0]["description"]
    eventually(lambda: tenant.json("list")[0]["auth"] == "needs_sign_in")
    with admin_of(tenant) as admin:
        servers = admin.get("/admin/tenants/server/", params={"tenant": tenant.slug}).text
    assert re.search(r'class="badge \w+">needs sign in<', servers)

    log_in_to(tenant)
    assert whoami(client).partition(":")[2] == answer.partition(":")[2]
    eventually(lambda: "needs sign-in" not in client.tools()[0]["description"])


def test_a_token_that_a_tool_quotes_in_its_error_is_kept_from_the_caller_and_the_row(tenant, protected):
    tenant.cli("add", "crm", protected.url)
    log_in_to(tenant)

    result = tenant.client().invoke("complain", {"as_result": True}, server="crm")

    assert text_of(result) == tenant.last_call()["error"] == "[redacted secret] is not enough"
