"""A server stays signed in, whatever its provider's habits."""

import threading
import time

import pytest

from routerapp.control.servers import sign_in
from routerapp.control.servers.changes import save_server
from routerapp.core.errors import RpcError
from routerapp.store.credentials import CredentialStore
from routerapp.upstream.errors import SignInNeededError, UpstreamError
from tests.harness.oauth import OPERATOR, REDIRECT_URI
from tests.servers.authorization import AuthorizationServer
from tests.servers.authorization_site import Reply

pytest_plugins = ["tests.harness.oauth"]


@pytest.fixture
def pass_time(monkeypatch):
    """Moves the clock that the gateway and the provider share."""

    def advance(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return advance


def rejections(protected):
    return [request for request in protected.requests if not protected.provider.grant_of(bearer(request))]


def bearer(request):
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def test_a_call_reads_nothing_from_the_database(oauth, monkeypatch):
    server = oauth.sign_in(oauth.server())
    first = oauth.call(server)
    monkeypatch.delattr(CredentialStore, "_get")
    assert oauth.call(server) == first


def test_five_calls_with_an_expired_token_cause_one_refresh(oauth, provider, pass_time):
    server = oauth.sign_in(oauth.server())
    answer = oauth.call(server)
    pass_time(4000)
    calls = [oauth.start_call(server) for _ in range(5)]
    assert [call.result(60)["content"][0]["text"] for call in calls] == [answer] * 5
    assert len(provider.token_requests("refresh_token")) == 1


def test_a_failed_refresh_never_deletes_a_newer_token(oauth, provider):
    server = oauth.sign_in(oauth.server())
    arrived, proceed = threading.Event(), threading.Event()

    def refuse_slowly(form):
        if form["grant_type"] != "refresh_token":
            return None
        arrived.set()
        proceed.wait(60)
        return Reply(400, {"error": "invalid_grant"})

    provider.before_token = refuse_slowly
    provider.access_tokens.clear()
    call = oauth.start_call(server)
    assert arrived.wait(60)
    oauth.sign_in(server)
    proceed.set()
    assert call.result(60)["content"]
    oauth.restart()
    assert oauth.call(server).endswith("read")


def test_a_refresh_reply_without_a_refresh_token_keeps_the_old_one_across_restarts(oauth, provider, pass_time):
    provider.rotates_refresh_tokens = False
    server = oauth.sign_in(oauth.server())
    for _ in range(2):
        pass_time(4000)
        oauth.restart()
        assert oauth.call(server).endswith("read")
    first, second = provider.token_requests("refresh_token")
    assert first.form["refresh_token"] == second.form["refresh_token"]


def test_a_provider_that_is_down_does_not_sign_the_server_out(oauth, provider, pass_time):
    server = oauth.sign_in(oauth.server())
    pass_time(4000)
    provider.before_token = lambda form: Reply(503)
    with pytest.raises(UpstreamError, match="503") as caught:
        oauth.call(server)
    assert not isinstance(caught.value, SignInNeededError)
    provider.before_token = lambda form: None
    pass_time(60)
    oauth.restart()
    assert oauth.call(server).endswith("read")


@pytest.mark.parametrize("quirk", ["form_encoded", "nests_user_token"], ids=["GitHub", "Slack"])
def test_a_token_reply_of_an_unusual_shape_is_accepted(oauth, provider, pass_time, quirk):
    setattr(provider, quirk, True)
    server = oauth.sign_in(oauth.server())
    pass_time(4000)
    assert oauth.call(server).endswith("read")
    assert len(provider.token_requests("refresh_token")) == 1


def test_a_token_without_an_expiry_is_used_until_it_is_rejected(oauth, provider, pass_time):
    provider.expires_in = None
    server = oauth.sign_in(oauth.server())
    pass_time(400 * 86_400)
    oauth.call(server)
    assert not provider.token_requests("refresh_token")
    provider.access_tokens.clear()
    oauth.call(server)
    assert len(provider.token_requests("refresh_token")) == 1


def test_leaving_out_the_resource_is_a_setting_and_never_a_fallback(oauth, provider, pass_time):
    provider.refuses_resource = True
    server = oauth.server()
    with pytest.raises(UpstreamError, match="turn off send_resource"):
        oauth.sign_in(server)
    assert len(provider.sent_to("authorize")) == 1
    save_server(OPERATOR, server, {"send_resource": False})
    oauth.sign_in(server)
    pass_time(4000)
    assert oauth.call(server).endswith("read")


@pytest.mark.parametrize("kind", ["registered", "machine"])
def test_sending_the_secret_in_the_body_is_a_setting_and_never_a_fallback(oauth, provider, kind):
    provider.metadata = {"token_endpoint_auth_methods_supported": provider.auth_methods}
    provider.auth_methods = ["client_secret_post"]
    server = getattr(oauth, kind)()

    def connect():
        return oauth.call(server if kind == "machine" else oauth.sign_in(server))

    with pytest.raises(UpstreamError, match="client authentication setting"):
        connect()
    assert all("client_secret" not in request.form for request in provider.sent_to("token"))
    save_server(OPERATOR, server, {"client_auth": "client_secret_post"})
    assert connect().startswith("known")


def test_a_provider_that_lists_only_the_body_gets_the_secret_there(oauth, provider):
    provider.auth_methods = ["client_secret_post"]
    assert oauth.call(oauth.machine()).startswith("known")
    assert len(provider.sent_to("token")) == 1


def test_an_issuer_with_a_path_is_discovered(oauth, provider):
    provider.path = "/realms/acme"
    assert oauth.call(oauth.sign_in(oauth.server())).endswith("read")


def test_a_failed_discovery_lists_the_urls_tried(oauth, provider):
    provider.path, provider.publishes_metadata = "/realms/acme", False
    with pytest.raises(UpstreamError) as caught:
        oauth.sign_in(oauth.server())
    assert len(provider.requests) == 3
    for request in provider.requests:
        assert f"{provider.origin}{request.path} (404)" in str(caught.value)


def test_a_client_that_the_provider_dropped_is_registered_again(oauth, provider):
    server = oauth.sign_in(oauth.server())
    before = oauth.call(server)
    provider.clients.clear()
    provider.access_tokens.clear()
    with pytest.raises(SignInNeededError):
        oauth.call(server)
    assert oauth.call(oauth.sign_in(server)) != before


def test_a_reset_forgets_a_client_that_was_dropped_before_its_first_use(oauth, provider):
    server = oauth.server()
    sign_in.begin(OPERATOR, server, REDIRECT_URI, "browser")
    provider.clients.clear()
    sign_in.sign_out(OPERATOR, server, reset_client=True)
    assert oauth.call(oauth.sign_in(server)).endswith("read")


def test_configured_scopes_are_sent_whatever_the_server_advertises(oauth):
    assert oauth.call(oauth.sign_in(oauth.server(scope="repo read:org"))).endswith(": repo read:org")


def test_the_next_sign_in_asks_for_the_scope_that_a_call_lacked(oauth):
    server = oauth.sign_in(oauth.server())
    with pytest.raises(SignInNeededError, match="more scopes"):
        oauth.call(server, "purge")
    assert oauth.call(server).endswith(": read")
    assert oauth.call(oauth.sign_in(server), "purge").endswith(": read admin")


@pytest.mark.parametrize("given", ["token_url", "issuer", "nothing"])
def test_a_machine_token_is_fetched_once_and_renewed_before_it_expires(oauth, provider, protected, pass_time, given):
    provider.publishes_metadata = given != "token_url"
    where = {"token_url": {"token_url": f"{provider.issuer}/token"}, "issuer": {"issuer": provider.issuer}}
    server = oauth.machine(scope="sync audit", **where.get(given, {}))
    assert [oauth.call(server), oauth.call(server)] == ["known: sync audit"] * 2
    assert len(provider.sent_to("token")) == 1
    pass_time(3580)
    oauth.call(server)
    assert len(provider.sent_to("token")) == 2
    assert not [request for request in rejections(protected) if bearer(request)]


def test_a_machine_client_accepts_the_origin_as_the_resource(oauth, provider, protected):
    protected.resource = protected.origin
    oauth.call(oauth.machine())
    assert provider.sent_to("token")[0].form["resource"] == protected.origin


def test_a_revoked_machine_token_is_replaced_every_time(oauth, provider, protected):
    server = oauth.machine()
    for _ in range(6):
        oauth.call(server)
        provider.access_tokens.clear()
    assert (len(provider.sent_to("token")), len(protected.calls)) == (6, 6)


def test_a_call_is_retried_only_once(oauth, provider, protected):
    server = oauth.machine()
    oauth.call(server)
    protected.rejects_every_token = True
    with pytest.raises(UpstreamError, match="rejected a new access token"):
        oauth.call(server, "purge")
    assert len([request for request in protected.requests if b"purge" in request.body]) == 2


def test_a_changed_secret_works_at_once_after_the_old_one_failed(oauth, provider):
    server = oauth.machine()
    oauth.call(server)
    secret = provider.add_client("known")
    provider.access_tokens.clear()
    with pytest.raises(UpstreamError, match="invalid_client"):
        oauth.call(server)
    save_server(OPERATOR, server, {"client_secret": secret})
    assert oauth.call(server).startswith("known")


def test_a_secret_in_a_variable_is_read_again_when_the_provider_refuses_it(oauth, provider, monkeypatch):
    server = oauth.machine(client_secret="${CRM_SECRET}", issuer="${CRM_ISSUER}", scope="${CRM_SCOPE:-sync}")
    monkeypatch.setenv("CRM_ISSUER", provider.issuer)
    for _ in range(2):
        monkeypatch.setenv("CRM_SECRET", provider.add_client("known"))
        provider.access_tokens.clear()
        assert oauth.call(server) == "known: sync"


def test_a_client_secret_does_not_follow_the_server_to_another_provider(oauth, provider, protected):
    server = oauth.machine()
    oauth.call(server)
    with AuthorizationServer() as other:
        protected.provider = other
        with pytest.raises(UpstreamError, match="reset the client"):
            oauth.call(server)
        assert not other.sent_to("token")
        other.clients = provider.clients
        sign_in.sign_out(OPERATOR, server, reset_client=True)
        assert oauth.call(server).startswith("known")


def test_a_token_that_the_server_quotes_is_masked(oauth):
    with pytest.raises(RpcError, match=r"^\[redacted secret\] may not"):
        oauth.call(oauth.sign_in(oauth.server()), "complain")


def test_two_tenants_with_one_url_do_not_share_a_sign_in(oauth):
    oauth.call(oauth.sign_in(oauth.server()))
    with pytest.raises(SignInNeededError):
        oauth.call(oauth.server(tenant="globex", oauth_grant="authorization_code"))
