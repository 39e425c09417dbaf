"""Credentials are found nowhere, even when a server or its provider quotes them."""

import re
import sys
from functools import partial
from pathlib import Path

from tests.harness.login import admin_of, log_in_to
from tests.harness.people import PASSWORD, Browser
from tests.scim.directory import USER
from tests.servers import certificates
from tests.servers.launch import serving, text_of

pytest_plugins = ["tests.harness.oauth"]

MARK = "MARKED-7f3a"
TELLTALE = [sys.executable, "-S", str(Path(certificates.__file__).with_name("telltale.py"))]
_OAUTH_SERVERS = ("crm", "machine")


def every_page(admin):
    """All that links lead to from the admin's home page."""
    pages, waiting = {}, ["/admin/"]
    while waiting:
        if (url := waiting.pop()) not in pages:
            pages[url] = admin.get(url).text
            waiting += re.findall(r'href="(/admin/[^"?#]*)"', pages[url])
    return pages


def api_replies(admin, slug, servers):
    base = f"/api/v1/tenants/{slug}"
    replies = [admin.get(f"{base}/{path}") for path in ("servers", "config", "audit", "audit/export", "history")]
    replies += [admin.post(f"{base}/servers/{name}/test") for name in servers]
    return [reply.raise_for_status().text for reply in replies]


def add_a_server_for_each_kind(tenant, url):
    """Returns their names, and the secrets that cannot carry the mark."""
    client = certificates.Authority("ours").client()
    for name, pem in client.items():
        (tenant.installation.folder / name).write_text(pem)
    tenant.installation.cli("library", "add", "entry", "--header", "X-Api-Key: ${input:KEY}", url)
    mounted = tenant.installation.folder / "mounted-secret"
    mounted.write_text(f"{MARK}-file\n")
    kinds = {
        "variable": ["--env", f"API_TOKEN={MARK}-variable", "--", *TELLTALE],
        "reference": ["--env", "API_TOKEN=${HOST_TOKEN}", "--", *TELLTALE],
        "file": ["--env", f"API_TOKEN=${{file:{mounted}}}", "--", *TELLTALE],
        "argument": ["--", *TELLTALE, "--token", f"{MARK}-argument"],
        "header": ["--header", f"Authorization: Bearer {MARK}-header", url],
        "query": [f"{url}?api_key={MARK}-query"],
        "password": [url.replace("://", f"://bob:{MARK}-password@")],
        "input": ["--from", "entry", "--set", f"KEY={MARK}-input"],
        "personal": ["--header", "Authorization: Bearer ${personal:TOKEN}", url],
        "certificate": ["--client-cert", "client_cert", "--client-key", "client_key", url],
    }
    for name, options in kinds.items():
        tenant.cli("add", name, *options)
    return list(kinds), client["client_key"].splitlines()[1:2]


def connect_account(browser, url, token):
    hidden = dict(re.findall(r'name="(seal|csrfmiddlewaretoken)" value="([^"]*)"', browser.get(url).text))
    assert browser.post(url, data={**hidden, "value-TOKEN": token}).is_redirect


def have_each_tell_all(client, servers):
    replies = []
    for server in servers:
        for how in ("result", "fail", "error", "crash")[: 4 if server == "argument" else 3]:
            arguments = {"server": server, "tool": "tell", "arguments": {"how": how}}
            call = {"name": "invoke_tool", "arguments": arguments, "_meta": {"progressToken": 1}}
            replies.append(client.post(client.message("tools/call", call)).text)
            assert replies[-1].count("I was given") >= 2, replies[-1]
            assert "[redacted secret]" in replies[-1] or server == "certificate", replies[-1]
    return replies


def have_the_provider_quote_its_secrets(tenant, provider, protected):
    grant = ["--oauth-grant", "client_credentials", "--client-id", "robot"]
    tenant.cli("add", "machine", *grant, "--client-secret", provider.add_client("robot"), protected.url)
    tenant.cli("add", "crm", protected.url)
    seen = [log_in_to(tenant)]
    client = tenant.client()

    def call_all(tool):
        calls = [{"name": "invoke_tool", "arguments": {"server": server, "tool": tool}} for server in _OAUTH_SERVERS]
        seen.extend(client.post(client.message("tools/call", call)).text for call in calls)

    call_all("complain")
    provider.access_tokens.clear()
    assert all(text_of(client.invoke("whoami", server=server)).count(":") == 1 for server in _OAUTH_SERVERS)
    # From here on the provider refuses every token request, and quotes it.
    provider.access_tokens.clear()
    provider.refuses_resource = True
    call_all("whoami")
    assert [row["status"] for row in tenant.audit()] == ["failed"] * 2 + ["ok"] * 2 + ["failed"] * 2
    assert len(provider.secrets) >= 7
    return seen


def provision_someone(gateway, operator):
    """Returns the SCIM token, and the replies to it, two of which are refusals."""
    token = gateway.installation.cli("token", "add", operator, "--name", "directory", "--only", "scim")
    send = partial(gateway.http.post, headers={"Authorization": f"Bearer {token}"})
    person = {"schemas": [USER], "userName": "bea", "password": f"{MARK}-provisioned"}
    replies = [send(path, json=person) for path in ("/scim/v2/Users", "/scim/v2/Users", "/api/v1/users")]
    assert [reply.status_code for reply in replies] == [201, 409, 401]
    return token, [reply.text for reply in replies]


def test_no_kind_of_credential_is_returned_stored_logged_shown_or_audited(installation, provider, protected):
    installation.env["HOST_TOKEN"] = f"{MARK}-reference"
    gateway = installation.serve("--verbose", LOG_FORMAT="json")
    tenant = gateway.new_tenant()
    seen = have_the_provider_quote_its_secrets(tenant, provider, protected)

    with serving([*TELLTALE, "--transport", "http"]) as telltale, Browser(gateway.url) as ada:
        servers, secrets = add_a_server_for_each_kind(tenant, telltale.url)
        tenant.cli("user", "add", "ada", "--role", "member", "--password-stdin", input=PASSWORD)
        key = tenant.add_key("hers", "--user", "ada")
        ada.log_in("ada")
        account = f"/me/accounts/{tenant.slug}/personal/"
        connect_account(ada, account, f"{MARK}-personal")
        seen += [ada.get(account).text]
        seen += have_each_tell_all(tenant.client("handshake", key), servers)
        seen += [ada.get("/me/").text]
        with admin_of(tenant, ["--superuser"]) as admin:
            scim_token, replies = provision_someone(gateway, tenant.slug)
            pages = every_page(admin)
            seen += [*replies, *pages.values(), *api_replies(admin, tenant.slug, [*_OAUTH_SERVERS, "header", "query"])]
            secrets += [key, tenant.key, admin.headers["Authorization"].split()[1], scim_token, PASSWORD]

    assert any("auditrow" in url and url.endswith("/change/") for url in pages)
    commands = [["list"], ["export"], ["audit", "--json"], ["history"], ["doctor"], ["tools", "crm"]]
    for command in commands + [["get", name] for name in (*servers, "machine")]:
        done = installation.attempt("-t", tenant.slug, *command)
        assert done.returncode != 2, done.stderr
        seen += [done.stdout, done.stderr]
    seen += [gateway.log, gateway.output, installation.stored_bytes().decode("latin-1")]
    everything = "\n".join(seen)
    assert re.findall(rf".{{0,80}}{MARK}.{{0,20}}", everything) == []
    assert [secret for secret in [*secrets, *provider.secrets] if secret in everything] == []
