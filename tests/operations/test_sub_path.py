"""deploy/nginx.conf, with the location that it gives for a sub-path, in front of two workers."""

import json
import ssl
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.harness.browser import log_in, page  # noqa: F401
from tests.harness.installation import Installation
from tests.harness.sso import identity_provider  # noqa: F401
from tests.harness.waiting import PATIENCE_SECONDS
from tests.operations.services import Nginx

pytest_plugins = ["tests.harness.oauth"]

PASSWORD = "a phrase for tests"


@pytest.fixture(scope="module")
def behind_nginx(tmp_path_factory, identity_provider):  # noqa: F811
    with Nginx(sub_path=True) as nginx, Installation(tmp_path_factory.mktemp("sub-path")) as cluster:
        url, certificate = f"{nginx.url}/toolcrib", nginx.folder / "fullchain.pem"
        cluster.env |= {"TOOLCRIB_PUBLIC_URL": f"{url}/", "SSL_CERT_FILE": str(certificate)}
        cluster.env |= {f"TOOLCRIB_{name}": value for name, value in identity_provider.settings.items()}
        cluster.env["TOOLCRIB_SECOND_FACTOR"] = "optional"
        servers = zip(("daphne", "uvicorn"), nginx.worker_ports, strict=True)
        workers = [cluster.serve("--server", server, port=port) for server, port in servers]
        tenant = workers[0].new_tenant("--oauth", "--sso-group", "eng=member")
        tenant.add_sample()
        trusted = ssl.create_default_context(cafile=certificate)
        with httpx.Client(base_url=nginx.url, verify=trusted, timeout=PATIENCE_SECONDS, trust_env=False) as http:
            yield SimpleNamespace(url=url, cluster=cluster, worker=workers[0], tenant=tenant, http=http)


@pytest.fixture
def browser(page):  # noqa: F811
    """The page, which takes nginx's certificate. A link that leaves the sub-path gets a 404, and fails the test."""
    page.context.new_cdp_session(page).send("Security.setIgnoreCertificateErrors", {"ignore": True})
    return page


def test_an_sdk_client_logs_in_and_calls_a_tool(behind_nginx, browser):
    site, tenant = behind_nginx, behind_nginx.tenant
    tenant.cli("user", "add", "ann", "--role", "member", "--password-stdin", input=PASSWORD)
    call = {"server": "sample", "tool": "echo", "arguments": {"text": "through the sub-path"}}
    program = [sys.executable, "-m", "tests.e2e.people.python_client"]
    client = site.cluster.start([*program, f"{site.url}/t/{tenant.slug}/mcp", "invoke_tool", json.dumps(call)])

    shown = browser.goto(client.stdout.readline())
    browser.get_by_label("Username").fill("ann")
    browser.get_by_label("Password").fill(PASSWORD)
    browser.get_by_role("button", name="Log in").click()
    browser.get_by_role("button", name="Allow").click()

    assert client.stdout.readline() == "through the sub-path\n"
    assert shown.headers["cross-origin-opener-policy"] == "unsafe-none"
    assert [row["user"] for row in tenant.audit()] == ["ann"]
    browser.goto(site.url)
    assert browser.url == f"{site.url}/me/"
    expect(browser.get_by_text(f"{site.url}/t/{tenant.slug}/mcp").first).to_be_visible()


def test_the_admin_works_and_signs_in_to_a_server(behind_nginx, browser, provider, protected):
    site = behind_nginx
    site.tenant.cli("add", "crm", protected.url)
    provider.asks_consent = True
    log_in(browser, site.url, "admin", site.worker.admin_password)

    links = browser.locator("a[href^='/']").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert len(links) > 5
    assert [link for link in links if not link.startswith("/toolcrib/")] == []
    assert {cookie["path"] for cookie in browser.context.cookies()} == {"/toolcrib"}

    browser.goto(f"{site.url}/admin/tenants/server/")
    browser.get_by_role("link", name="crm", exact=True).first.click()
    browser.get_by_role("link", name="Sign in", exact=True).first.click()
    browser.get_by_role("button", name="Continue to the provider").click()
    browser.get_by_role("button", name="Allow").click()
    expect(browser.get_by_text("Signed in to crm:")).to_be_visible()
    assert urlsplit(browser.url).path.startswith("/toolcrib/admin/")


def test_people_arrive_by_invitation_single_sign_on_and_scim(behind_nginx, browser, identity_provider):  # noqa: F811
    site = behind_nginx
    browser.goto(site.tenant.cli("user", "invite", "mia", "--role", "member"))
    for box in browser.locator("input[type=password]").all():
        box.fill(PASSWORD)
    browser.keyboard.press("Enter")
    expect(browser).to_have_url(f"{site.url}/me/")

    browser.context.clear_cookies()
    identity_provider.set_person("sam", groups=["eng"])
    browser.goto(f"{site.url}/admin/tenants/")
    identity_provider.log_in_on(browser, "sam")
    expect(browser).to_have_url(f"{site.url}/me/")

    headers = {"Authorization": f"Bearer {site.cluster.cli('token', 'add', 'admin', '--only', 'scim')}"}
    user = {"schemas": ["urn:ietf:params:scim:schemas:core:2.0:User"], "userName": "uma"}
    made = site.http.post("/toolcrib/scim/v2/Users", json=user, headers=headers)
    location = f"{site.url}/scim/v2/Users/{made.json()['id']}"
    assert made.headers["location"] == made.json()["meta"]["location"] == location
    assert site.http.get(location, headers=headers).json()["userName"] == "uma"


def test_metadata_is_where_each_kind_of_client_looks_and_probes_need_no_prefix(behind_nginx):
    site, endpoint = behind_nginx, f"/toolcrib/t/{behind_nginx.tenant.slug}/mcp"

    for path in ("/.well-known/oauth-authorization-server/toolcrib", "/toolcrib/.well-known/openid-configuration"):
        metadata = site.http.get(path).json()
        assert (metadata["issuer"], metadata["token_endpoint"]) == (site.url, f"{site.url}/oauth/token")
    resource = site.http.get(f"/.well-known/oauth-protected-resource{endpoint}").json()
    assert resource["resource"] == f"{site.url}/t/{site.tenant.slug}/mcp"
    assert site.http.post(endpoint, headers={"Origin": site.url.removesuffix("/toolcrib")}).status_code == 401
    assert site.http.get("/toolcrib/api/v1/").json()["docs"] == "/toolcrib/api/v1/docs"
    assert site.http.get("/admin/").status_code == 404
    assert site.worker.http.get("/readyz").status_code == 200
