"""Members connect their own accounts in a browser, while their MCP clients stay connected."""

import re
from contextlib import ExitStack, asynccontextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect

from tests.harness.browser import page  # noqa: F401
from tests.servers.authorization import Grant
from tests.servers.authorization_resource import ProtectedServer

pytest_plugins = ["tests.harness.oauth"]

PASSWORD = "a phrase for tests"


@asynccontextmanager
async def connected(url, key):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode="legacy") as client,
    ):
        yield client


def last_token(upstream):
    calls = [request for request in upstream.requests if b'"tools/call"' in request.body]
    return calls[-1].headers["Authorization"].removeprefix("Bearer ")


def test_two_members_get_the_link_connect_and_repeat_the_call_as_themselves(site, provider, protected, page):  # noqa: F811
    provider.asks_consent = True
    tenant, clients, signed_in = site.new_tenant(), {}, {}
    names = [f"{name}-{tenant.slug}" for name in ("ann", "bob")]
    page.set_viewport_size({"width": 375, "height": 740})
    with ProtectedServer(provider) as wiki, start_blocking_portal() as portal, ExitStack() as stack:
        tenant.cli("add", "crm", "--personal", protected.url)
        tenant.cli("add", "wiki", "--header", "Authorization: Bearer ${personal:TOKEN}", wiki.url)
        for name in names:
            tenant.cli("user", "add", name, "--role", "member", "--password-stdin", input=PASSWORD)
            provider.access_tokens[f"pasted-by-{name}"] = Grant(name, "read")
            key = tenant.add_key("laptop", "--user", name)
            clients[name] = stack.enter_context(portal.wrap_async_context_manager(connected(tenant.url, key)))

        def whoami(name, server):
            call = {"server": server, "tool": "whoami", "arguments": {}}
            return portal.call(clients[name].call_tool, "invoke_tool", call)

        def open_link(name, server):
            result = whoami(name, server)
            assert result.is_error
            link = re.search(r"http\S+/", result.content[0].text)[0]
            assert link == f"{site.url}/me/accounts/{tenant.slug}/{server}/"
            page.goto(link)

        for name in names:
            page.context.clear_cookies()
            open_link(name, "crm")
            page.get_by_label("Username").fill(name)
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Log in").click()
            expect(page.get_by_text(f"will be sent to {protected.origin}")).to_be_visible()
            page.get_by_role("button", name="Connect").click()
            page.get_by_role("button", name="Allow").click()
            expect(page.get_by_text("Connected. Go back to your client and repeat the call.")).to_be_visible()
            signed_in[name] = list(provider.access_tokens)[-1]
            assert not whoami(name, "crm").is_error

            open_link(name, "wiki")
            page.get_by_label("TOKEN").fill(f"pasted-by-{name}")
            page.get_by_role("button", name="Connect").click()
            expect(page.get_by_text("Connected. Go back to your client and repeat the call.")).to_be_visible()
            assert whoami(name, "wiki").content[0].text == f"{name}: read"

        assert len(set(signed_in.values())) == 2
        for name in names * 2:
            assert not whoami(name, "crm").is_error
            assert last_token(protected) == signed_in[name]
            assert whoami(name, "wiki").content[0].text == f"{name}: read"

        page.get_by_role("link", name="My page").click()
        expect(page.locator("#accounts .badge")).to_have_text(["connected", "connected"])
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Disconnect").first.click()
        expect(page.get_by_text("Disconnected from crm. The provider has revoked the tokens.")).to_be_visible()
        tenant.catch_up()
        assert [whoami(name, "crm").is_error for name in names] == [False, True]

    written = site.log + str(tenant.audit()) + tenant.cli("history", "--json") + tenant.cli("export")
    assert [secret for secret in ("pasted-by", *provider.secrets) if secret in written] == []
