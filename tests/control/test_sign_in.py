from ipaddress import ip_network

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from routerapp.control.actor import Actor
from routerapp.control.servers import sign_in
from routerapp.control.servers.auth_state import auth_state
from routerapp.control.servers.changes import save_server
from routerapp.core.errors import ToolcribError
from routerapp.upstream.errors import SignInNeededError, UpstreamError
from tenants.models import Change, Membership
from tests.harness.oauth import OPERATOR, REDIRECT_URI, approve
from tests.servers.authorization import AuthorizationServer

pytest_plugins = ["tests.harness.oauth"]


def member(server, role):
    user = User.objects.create(username=role)
    Membership.objects.create(tenant=server.tenant, user=user, role=role)
    return Actor.of(user, "admin")


@pytest.fixture
def elsewhere(settings):
    """A provider of the test's own, on a loopback address outside the one that is allowed."""
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1/32"),)
    try:
        server = AuthorizationServer("127.0.0.2")
    except OSError:
        pytest.skip("This system has only one loopback address.")
    with server:
        yield server
    assert server.requests == []


def test_a_sign_in_sets_the_grant_lists_the_tools_and_is_recorded(oauth):
    server = oauth.server()
    revision = server.revision
    oauth.sign_in(server)
    assert (server.oauth_grant, server.state.status, server.state.tool_count) == ("authorization_code", "ok", 3)
    assert auth_state(server) == "signed_in"
    assert server.revision != revision
    assert Change.objects.first().action == "sign in"


def test_a_sign_out_revokes_and_removes_the_tokens_and_keeps_the_tools_listed(oauth, provider):
    server = oauth.sign_in(oauth.server())
    oauth.call(server)
    assert sign_in.sign_out(OPERATOR, server) is True
    assert not provider.refresh_tokens
    assert not server.credentials.filter(kind="tokens")
    assert (auth_state(server), server.state.tool_count) == ("needs_sign_in", 3)
    with pytest.raises(SignInNeededError):
        oauth.call(server)


def test_a_sign_out_works_when_the_server_cannot_be_reached(oauth, protected, monkeypatch):
    monkeypatch.setenv("CRM_URL", protected.url)
    server = oauth.sign_in(oauth.server(url="${CRM_URL}"))
    monkeypatch.delenv("CRM_URL")
    assert sign_in.sign_out(OPERATOR, server) is False
    assert not server.credentials.exists()


def test_a_refusal_changes_nothing(oauth, provider):
    provider.denies = True
    server = oauth.server()
    with pytest.raises(UpstreamError, match="Access was denied"):
        oauth.sign_in(server)
    server.refresh_from_db()
    assert server.oauth_grant == ""


def test_only_the_browser_that_began_can_finish(oauth, provider):
    server = oauth.server()
    callback = approve(sign_in.begin(OPERATOR, server, REDIRECT_URI, "mine").url)
    with pytest.raises(UpstreamError, match="different browser"):
        sign_in.finish(OPERATOR, server, callback, "theirs")
    assert not provider.sent_to("token")


def test_a_provider_without_registration_is_explained_with_the_redirect_url(oauth, provider):
    provider.registers_clients = False
    with pytest.raises(UpstreamError, match=f"Register one there with the redirect URL {REDIRECT_URI} "):
        oauth.sign_in(oauth.server())
    assert oauth.call(oauth.sign_in(oauth.registered(name="erp", scope="write"))) == "known: write"


def test_a_server_that_wants_an_api_key_is_not_taken_for_oauth(oauth, protected):
    protected.publishes_metadata = False
    server = oauth.server()
    sign_in.sign_out(OPERATOR, server)
    assert server.state.status == "needs_sign_in"
    assert not sign_in.offers_sign_in(server)
    with pytest.raises(UpstreamError, match="API key"):
        oauth.sign_in(server)


@pytest.mark.parametrize(
    ("configured", "registers", "used"), [(False, False, True), (False, True, False), (True, True, True)]
)
def test_the_metadata_document_is_used_if_it_is_configured_or_the_only_way(
    oauth, provider, settings, configured, registers, used
):
    document = "https://tools.test/oauth/client-metadata.json"
    settings.TOOLCRIB_PUBLIC_URL, settings.TOOLCRIB_CLIENT_METADATA_URL = "https://tools.test", document * configured
    provider.takes_documents, provider.registers_clients = True, registers
    provider.add_client(document, REDIRECT_URI)
    provider.clients[document].secret = ""
    assert oauth.call(oauth.sign_in(oauth.server())).startswith(document) is used


@pytest.mark.parametrize("field", ["url", "client_id", "issuer"])
def test_tokens_do_not_outlive_the_url_client_or_provider_that_they_were_for(oauth, provider, field):
    server = oauth.sign_in(oauth.server())
    save_server(OPERATOR, server, {"description": "Customers", "call_timeout": 5})
    assert server.credentials.exists()
    save_server(OPERATOR, server, {field: provider.origin})
    assert not server.credentials.exists()


def test_a_viewer_and_another_tenants_admin_can_neither_sign_in_nor_out(oauth):
    server = oauth.sign_in(oauth.server())
    for actor in (member(server, "viewer"), member(oauth.server(tenant="globex"), "admin")):
        with pytest.raises(PermissionDenied):
            oauth.sign_in(server, actor)
        with pytest.raises(PermissionDenied):
            sign_in.sign_out(actor, server)
    assert auth_state(server) == "signed_in"


@pytest.mark.parametrize("settings_", [{"url": "${CRM_URL}"}, {"headers": {"Authorization": "Bearer operator"}}])
def test_an_admin_neither_learns_nor_replaces_what_an_operator_set(oauth, settings_):
    server = oauth.server(**settings_)
    with pytest.raises(PermissionDenied, match="Only an operator"):
        oauth.sign_in(server, member(server, "admin"))


def test_a_stdio_server_has_no_sign_in(oauth):
    with pytest.raises(ToolcribError, match="stdio server"):
        oauth.sign_in(oauth.server(url="", command="true"))


def test_a_server_without_host_access_signs_in_only_inside_the_allowed_networks(oauth, protected, settings):
    server = oauth.server(host_access=False)
    admin = member(server, "admin")
    with pytest.raises(UpstreamError, match="TOOLCRIB_ALLOWED_NETWORKS"):
        oauth.sign_in(server, admin)
    assert protected.requests == []
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1/32"),)
    assert oauth.call(oauth.sign_in(server, admin)).endswith("read")


@pytest.mark.parametrize("endpoint", ["issuer", "token_endpoint", "registration_endpoint"])
def test_a_discovered_url_passes_the_address_guard(oauth, provider, protected, elsewhere, endpoint):
    if endpoint == "issuer":
        protected.provider = elsewhere
    provider.metadata = {endpoint: f"{elsewhere.origin}/endpoint"}
    with pytest.raises(UpstreamError, match="TOOLCRIB_ALLOWED_NETWORKS"):
        oauth.sign_in(oauth.server(host_access=False))


@pytest.mark.parametrize("field", ["issuer", "token_url"])
def test_a_given_url_passes_the_address_guard(oauth, elsewhere, field):
    with pytest.raises(UpstreamError, match="TOOLCRIB_ALLOWED_NETWORKS"):
        oauth.call(oauth.machine(host_access=False, **{field: elsewhere.origin}))


def test_a_redirect_does_not_lead_a_token_request_out_of_its_origin(oauth, provider, elsewhere):
    provider.redirects = {"/moved": "/token", "/away": f"{elsewhere.origin}/token"}
    assert oauth.call(oauth.machine(host_access=False, token_url=f"{provider.origin}/moved")).startswith("known")
    with pytest.raises(UpstreamError, match="307"):
        oauth.call(oauth.machine(name="erp", host_access=False, token_url=f"{provider.origin}/away"))


def test_a_server_without_host_access_expands_no_variable(oauth, provider, settings, monkeypatch):
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1/32"),)
    monkeypatch.setenv("CRM_SCOPE", "private")
    assert oauth.call(oauth.machine(host_access=False, scope="${CRM_SCOPE}")) == "known: ${CRM_SCOPE}"


@pytest.mark.parametrize("variable", ["CRM_UNSET", "TOOLCRIB_HOME"])
def test_an_unset_or_reserved_variable_is_named_and_nothing_is_sent(oauth, provider, variable):
    with pytest.raises(UpstreamError, match=variable):
        oauth.sign_in(oauth.registered(client_secret=f"${{{variable}}}"))
    assert provider.requests == []
