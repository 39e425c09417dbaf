"""Tokens and client secrets are found nowhere, even when a server or its provider quotes them."""

import re

from tests.harness.login import admin_of, log_in_to
from tests.servers.launch import text_of

pytest_plugins = ["tests.harness.oauth"]

_SERVERS = ("crm", "machine")


def every_page(admin):
    """All that links lead to from the admin's home page."""
    pages, waiting = {}, ["/admin/"]
    while waiting:
        if (url := waiting.pop()) not in pages:
            pages[url] = admin.get(url).text
            waiting += re.findall(r'href="(/admin/[^"?#]*)"', pages[url])
    return pages


def api_replies(admin, slug):
    base = f"/api/v1/tenants/{slug}"
    replies = [admin.get(f"{base}/{path}") for path in ("servers", "config", "audit", "audit/export", "history")]
    replies += [admin.post(f"{base}/servers/{name}/test") for name in _SERVERS]
    return [reply.raise_for_status().text for reply in replies]


def test_no_token_or_client_secret_is_stored_logged_shown_or_audited(installation, provider, protected):
    gateway = installation.serve("--verbose", LOG_FORMAT="json")
    tenant = gateway.new_tenant()
    grant = ["--oauth-grant", "client_credentials", "--client-id", "robot"]
    tenant.cli("add", "machine", *grant, "--client-secret", provider.add_client("robot"), protected.url)
    tenant.cli("add", "crm", protected.url)
    seen = [log_in_to(tenant)]
    client = tenant.client()

    def call_all(tool):
        calls = [{"name": "invoke_tool", "arguments": {"server": server, "tool": tool}} for server in _SERVERS]
        seen.extend(client.post(client.message("tools/call", call)).text for call in calls)

    call_all("complain")
    provider.access_tokens.clear()
    assert all(text_of(client.invoke("whoami", server=server)).count(":") == 1 for server in _SERVERS)
    # From here on the provider refuses every token request, and quotes it.
    provider.access_tokens.clear()
    provider.refuses_resource = True
    call_all("whoami")

    assert [row["status"] for row in tenant.audit()] == ["failed"] * 2 + ["ok"] * 2 + ["failed"] * 2
    with admin_of(tenant, ["--superuser"]) as admin:
        pages = every_page(admin)
        seen += [*pages.values(), *api_replies(admin, tenant.slug)]
    assert any("auditrow" in url and url.endswith("/change/") for url in pages)
    for command in (["list"], ["get", "machine"], ["export"], ["audit", "--json"], ["doctor"], ["tools", "crm"]):
        done = installation.attempt("-t", tenant.slug, *command)
        seen += [done.stdout, done.stderr]
    seen += [gateway.log, gateway.output, installation.stored_bytes().decode("latin-1")]
    assert len(provider.secrets) >= 7
    assert [secret for secret in provider.secrets if any(secret in text for text in seen)] == []
