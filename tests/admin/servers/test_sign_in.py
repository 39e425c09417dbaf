from ipaddress import ip_network
from urllib.parse import parse_qs, urlsplit

import pytest
from django.contrib.messages import get_messages
from django.test import Client

from routerapp.admin.base import page_url
from routerapp.control.access.members import save_member
from routerapp.control.servers.auth_state import auth_state
from routerapp.control.servers.changes import save_server
from tests.admin.teams import add_member, logged_in
from tests.harness.oauth import OPERATOR, approve

pytest_plugins = ["tests.harness.oauth"]

HOST = {"host": "127.0.0.1:8000"}
DOCUMENT = "/oauth/client-metadata.json"


@pytest.fixture
def server(oauth, settings):
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1/32"),)
    return oauth.server(host_access=False)


@pytest.fixture
def ada(server):
    return add_member(server.tenant, "ada", "admin")


@pytest.fixture
def browser(ada):
    return logged_in(ada)


def begin(browser, server, **headers):
    return browser.post(page_url(server, "sign_in"), headers=HOST | headers)


def callback_of(browser, server, **headers):
    return approve(begin(browser, server, **headers).url)


def sign_in(browser, server):
    response = browser.get(callback_of(browser, server))
    server.refresh_from_db()
    return response


def said(response):
    return str(list(get_messages(response.wsgi_request))[-1])


def test_an_admin_signs_in_and_out(browser, server, oauth, provider):
    assert page_url(server, "sign_in") in browser.get(page_url(server)).text

    done = sign_in(browser, server)

    assert (done.url, said(done)) == (page_url(server), "Signed in to crm: 3 tools.")
    assert oauth.call(server).endswith("read")
    assert page_url(server, "sign_out") in browser.get(page_url(server)).text
    assert said(browser.post(page_url(server, "sign_out"))).endswith("The provider has revoked the tokens.")
    assert not provider.refresh_tokens
    assert not server.credentials.filter(kind="tokens")


def test_the_redirect_url_that_is_shown_is_the_one_to_register(browser, server, provider):
    provider.registers_clients = False
    page = browser.get(page_url(server, "sign_in"), headers=HOST)
    shown = page.text.partition('id="redirect-url">')[2].partition("<")[0]
    assert "does not register clients" in page.text
    assert shown.startswith("http://127.0.0.1:8000/oauth/callback/")
    assert not server.credentials.exists()

    save_server(OPERATOR, server, {"client_id": "known", "client_secret": provider.add_client("known", shown)})

    assert said(sign_in(browser, server)) == "Signed in to crm: 3 tools."


@pytest.mark.parametrize(
    ("public_url", "returns_to"),
    [("http://127.0.0.1:8000", "http://localhost:9000/"), ("https://tools.test", "https://tools.test/")],
)
def test_the_browser_returns_to_where_its_cookie_is(browser, server, settings, public_url, returns_to):
    settings.TOOLCRIB_PUBLIC_URL = public_url
    assert callback_of(browser, server, host="localhost:9000").startswith(returns_to)


def test_a_sign_in_that_could_not_return_is_not_begun(browser, server, settings, provider):
    settings.TOOLCRIB_PUBLIC_URL = "https://tools.test"
    assert "returns to https://tools.test" in said(begin(browser, server, origin="http://127.0.0.1:8000"))
    assert provider.requests == []


def test_only_the_browser_that_began_can_finish(browser, server, ada, provider):
    callback = callback_of(browser, server)
    colleague = add_member(server.tenant, "bob", "admin")

    for other in (Client(), logged_in(ada), logged_in(colleague)):
        refusal = other.get(callback)
        assert (refusal.status_code, "did not begin" in refusal.text) == (403, True)

    assert not provider.sent_to("token")
    assert said(browser.get(callback)).startswith("Signed in")


def test_two_sign_ins_in_one_browser_each_reach_their_own_server(browser, server, oauth):
    other = oauth.server(name="erp", host_access=False)
    first, second = callback_of(browser, server), callback_of(browser, other)
    assert [browser.get(first).url, browser.get(second).url] == [page_url(server), page_url(other)]


def test_a_reloaded_callback_spends_its_code_once(browser, server, provider):
    callback = callback_of(browser, server)
    assert [said(browser.get(callback)) for _ in range(2)] == ["Signed in to crm: 3 tools."] * 2
    assert len(provider.sent_to("token")) == 1


def test_an_answer_on_another_providers_path_is_refused(browser, server, provider):
    query = urlsplit(callback_of(browser, server)).query
    assert "path must be" in said(browser.get(f"/oauth/callback/another?{query}"))
    assert not provider.sent_to("token")


@pytest.mark.parametrize("query", ["", "?state=", "?state=unknown&code=x", "?state=%00"])
def test_a_callback_that_nobody_began_is_refused(browser, query):
    assert browser.get(f"/oauth/callback/abc{query}").status_code == 403


def test_a_denial_is_explained(browser, server, provider):
    provider.denies = True
    refused = sign_in(browser, server)
    assert (refused.url, said(refused)) == (
        page_url(server, "sign_in"),
        "Access was denied at the authorization server.",
    )


def test_an_admin_who_was_demoted_meanwhile_cannot_finish(browser, server, ada, provider):
    callback = callback_of(browser, server)
    save_member(OPERATOR, server.tenant, ada, "viewer")
    assert browser.get(callback).status_code == 403
    assert not provider.sent_to("token")


def test_a_viewer_and_another_tenants_admin_can_neither_sign_in_nor_out(browser, server, oauth):
    sign_in(browser, server)
    viewer = logged_in(add_member(server.tenant, "vic", "viewer"))
    stranger = logged_in(add_member(oauth.server(tenant="globex").tenant, "sam", "admin"))

    for client, status in ((viewer, 403), (stranger, 404)):
        attempts = [client.get(page_url(server, "sign_in")), begin(client, server)]
        attempts += [client.post(page_url(server, "sign_out"), data) for data in ({}, {"reset_client": ""})]
        assert [attempt.status_code for attempt in attempts] == [status] * 4

    assert page_url(server, "sign_in") not in viewer.get(page_url(server)).text
    assert auth_state(server) == "signed_in"


def test_another_site_can_neither_sign_in_nor_out(browser, server):
    browser.handler.enforce_csrf_checks = True
    assert [browser.post(page_url(server, page)).status_code for page in ("sign_in", "sign_out")] == [403, 403]
    assert browser.get(page_url(server, "sign_out")).status_code == 405


def test_a_reset_registers_a_new_client(browser, server, provider):
    begin(browser, server)
    provider.clients.clear()
    assert "reset its client" in said(browser.post(page_url(server, "sign_out"), {"reset_client": ""}))
    assert said(sign_in(browser, server)).startswith("Signed in")


def test_a_machine_token_is_fetched_on_the_spot(browser, oauth, provider):
    machine = oauth.machine(name="erp")
    assert "Fetch a token" in browser.get(page_url(machine, "sign_in")).text
    assert said(begin(browser, machine)) == "Signed in to erp: 3 tools."
    provider.add_client("known")
    assert "invalid_client" in said(begin(browser, machine))


def test_the_page_says_why_there_is_no_sign_in(browser, server, oauth, protected, settings):
    def page(of):
        return browser.get(page_url(of, "sign_in")).text

    assert "stdio server" in page(oauth.server(name="local", url="", command="true"))
    assert "Only an operator" in page(oauth.server(name="hidden", url="${CRM_URL}"))
    protected.publishes_metadata = False
    assert "publishes no OAuth metadata" in page(server)
    settings.TOOLCRIB_ALLOWED_NETWORKS = ()
    assert "TOOLCRIB_ALLOWED_NETWORKS" in page(server)


def test_a_provider_that_reads_our_metadata_document_needs_no_registration(browser, server, provider, settings):
    assert Client().get(DOCUMENT).status_code == 404
    settings.TOOLCRIB_PUBLIC_URL = "https://tools.test"
    document = Client().get(DOCUMENT).json()
    assert document["client_id"] == f"https://tools.test{DOCUMENT}"
    provider.takes_documents, provider.registers_clients = True, False
    provider.add_client(document["client_id"], *document["redirect_uris"])
    provider.clients[document["client_id"]].secret = ""

    asked = begin(browser, server).url

    assert parse_qs(urlsplit(asked).query)["client_id"] == [document["client_id"]]
    assert said(browser.get(approve(asked))).startswith("Signed in")
