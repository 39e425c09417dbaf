"""Signing in at providers that depart from the specification, each copied on the mock."""

from urllib.parse import parse_qsl, urlsplit

import pytest

from routerapp.control.servers import sign_in
from routerapp.control.servers.changes import save_server
from routerapp.upstream.errors import SignInNeededError, UpstreamError
from tests.harness.oauth import OPERATOR, REDIRECT_URI

pytest_plugins = ["tests.harness.oauth"]


def outlasts_its_token(oauth, provider, server):
    provider.access_tokens.clear()
    return oauth.call(server) and len(provider.token_requests("refresh_token")) == 1


def asked(server):
    """The query of the address that a person would open."""
    return dict(parse_qsl(urlsplit(sign_in.begin(OPERATOR, server, REDIRECT_URI, "browser").url).query, True))


@pytest.fixture
def google(provider, protected):
    provider.gives_refresh_token = lambda query: query.get("access_type") == "offline"
    protected.guards_only_calls = True
    return provider


@pytest.fixture
def entra(provider):
    provider.path, provider.registers_clients = "/organizations/v2.0", False
    provider.gives_refresh_token = lambda query: "offline_access" in query["scope"].split()
    provider.iss = lambda: None
    provider.metadata = {
        "issuer": provider.origin + "/{tenantid}/v2.0",
        "scopes_supported": ["openid", "offline_access"],
        "code_challenge_methods_supported": None,
        "authorization_response_iss_parameter_supported": None,
    }
    return provider


def test_google_gives_a_refresh_token_with_no_setting(oauth, google):
    assert outlasts_its_token(oauth, google, oauth.sign_in(oauth.registered()))


def test_a_server_that_guards_only_its_calls_is_known_to_take_a_sign_in(oauth, google, protected, settings):
    settings.TOOLCRIB_PROBE_SECONDS = 30
    server = oauth.server()
    assert sign_in.offers_sign_in(server) == "optional"
    with pytest.raises(SignInNeededError):
        oauth.call(server)
    assert oauth.call(oauth.sign_in(server)).endswith("read")

    protected.publishes_metadata = False
    assert not sign_in.offers_sign_in(oauth.server(name="open"))


def test_a_refresh_token_that_needs_a_parameter_names_the_option(oauth, provider):
    provider.gives_refresh_token = lambda query: query.get("token_access_type") == "offline"
    server = oauth.sign_in(oauth.server())
    with pytest.raises(SignInNeededError, match="--auth-param"):
        outlasts_its_token(oauth, provider, server)

    save_server(OPERATOR, server, {"auth_params": {"token_access_type": "offline"}})
    assert outlasts_its_token(oauth, provider, oauth.sign_in(server))


@pytest.mark.parametrize(
    ("host", "auth_params", "prompt"),
    [
        ("accounts.google.com", {}, "consent"),
        ("accounts.google.com", {"prompt": "select_account"}, "select_account"),
        ("accounts.google.com", {"prompt": ""}, None),
        ("login.microsoftonline.com", {}, None),
    ],
)
def test_the_prompt_suits_the_provider_unless_it_is_given(oauth, provider, host, auth_params, prompt):
    """The address is only read. Nothing opens it."""
    provider.metadata = {"authorization_endpoint": f"https://{host}/authorize"}
    scope = "read offline_access" if "microsoft" in host else "read"
    assert asked(oauth.registered(scope=scope, auth_params=auth_params)).get("prompt") == prompt


@pytest.mark.parametrize("scope", ["", "read"])
def test_offline_access_can_be_left_out(oauth, entra, scope):
    query = asked(oauth.registered(scope=scope, auth_params={"access_type": ""}))
    assert (query["scope"], query.get("access_type")) == ("read", None)


def test_offline_access_is_added_only_for_a_person_at_a_provider_that_has_it(oauth, provider):
    assert asked(oauth.registered(scope="write"))["scope"] == "write"
    provider.metadata = {"scopes_supported": ["offline_access"]}
    assert oauth.call(oauth.machine(name="erp", scope="write")) == "known: write"
    assert asked(oauth.registered(name="hr", scope="write"))["scope"] == "write offline_access"


def test_client_credentials_send_the_parameters_with_the_token_request(oauth, provider):
    oauth.call(oauth.machine(auth_params={"audience": "crm"}))
    (request,) = provider.token_requests("client_credentials")
    assert (request.form["audience"], request.form.get("access_type")) == ("crm", None)


@pytest.mark.parametrize("tenant", [None, "72f988bf-86f1"])
def test_entra_works_with_a_scope_and_its_issuer_for_all_tenants(oauth, entra, tenant):
    entra.iss = lambda: tenant and f"{entra.origin}/{tenant}/v2.0"
    assert outlasts_its_token(oauth, entra, oauth.sign_in(oauth.registered(scope="api://crm/use")))


@pytest.mark.parametrize(
    "issuer", ["https://other.test/{tenantid}/v2.0", "ORIGIN/{tenantid}/v1.0", "http://{tenantid}/organizations/v2.0"]
)
def test_an_issuer_for_all_tenants_must_fit_where_it_was_found(oauth, entra, issuer):
    entra.metadata["issuer"] = issuer.replace("ORIGIN", entra.origin)
    with pytest.raises(UpstreamError, match="--lenient-issuer"):
        asked(oauth.registered())


@pytest.mark.parametrize("grant", ["authorization_code", "client_credentials"])
def test_a_resource_that_is_not_the_servers_url_must_be_given(oauth, provider, protected, grant):
    protected.resource = "api://crm"
    server = oauth.registered(oauth_grant=grant)
    use = oauth.call if grant == "client_credentials" else lambda server: oauth.call(oauth.sign_in(server))
    with pytest.raises(UpstreamError, match=r"'api://crm'.*--resource"):
        use(server)
    assert not provider.sent_to("token")

    save_server(OPERATOR, server, {"resource": "api://crm"})
    assert use(server).startswith("known")
    assert {request.form["resource"] for request in provider.sent_to("token")} == {"api://crm"}


@pytest.mark.parametrize(
    ("issuer", "iss"),
    [("https://auth.test", "https://auth.test"), ("https://auth.test", None), (None, None)],
    ids=["atlassian", "both", "figma"],
)
def test_another_issuer_or_a_missing_iss_needs_lenient_issuer(oauth, provider, issuer, iss):
    provider.metadata, provider.iss = {"issuer": issuer or provider.issuer}, lambda: iss
    server = oauth.server()
    with pytest.raises(UpstreamError, match="--lenient-issuer"):
        oauth.sign_in(server)
    assert not provider.sent_to("token")

    save_server(OPERATOR, server, {"lenient_issuer": True})
    assert outlasts_its_token(oauth, provider, oauth.sign_in(server))


@pytest.mark.parametrize(
    ("lenient", "metadata"),
    [(True, {}), (True, {"issuer": "https://auth.test"}), (False, {"published_issuer": "https://third.test"})],
)
def test_an_answer_from_a_third_issuer_is_always_refused(oauth, provider, lenient, metadata):
    provider.metadata, provider.iss = metadata, lambda: "https://third.test"
    with pytest.raises(UpstreamError, match="iss is not"):
        oauth.sign_in(oauth.server(lenient_issuer=lenient))
    assert not provider.sent_to("token")
