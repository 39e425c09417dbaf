"""A server and its OAuth provider behind proxies and private certificate authorities, all on loopback."""

import asyncio
import socket
import ssl
from contextlib import ExitStack
from ipaddress import ip_network

import pytest

from config.environment import proxy_url
from routerapp.control.servers.changes import save_server
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.network.as_httpx import open_client
from routerapp.upstream.network.tls import Certificates
from routerapp.upstream.spec import Host
from tests.harness.oauth import OPERATOR
from tests.servers.authorization import AuthorizationServer
from tests.servers.authorization_resource import ProtectedServer
from tests.servers.certificates import Authority
from tests.servers.proxy import Proxy, forget_proxy_variables

pytest_plugins = ["tests.harness.oauth"]

OURS, THEIRS = Authority("Ours"), Authority("Theirs")


@pytest.fixture(autouse=True)
def _no_proxy_variables(monkeypatch):
    forget_proxy_variables(monkeypatch)


@pytest.fixture
def proxy():
    with Proxy("127.0.0.1", "crm.test", credentials="gateway:hunter2") as proxy:
        yield proxy


@pytest.fixture
def over_tls(oauth):
    """Starts a provider and a server with our certificates, and gives them with the settings of a machine client."""
    with ExitStack() as stack:

        def start(server=ssl.CERT_NONE, provider=ssl.CERT_NONE, version=ssl.TLSVersion.TLSv1_3):
            context = OURS.server_context(server)
            context.maximum_version = version
            issuer = stack.enter_context(AuthorizationServer(tls=OURS.server_context(provider)))
            site = stack.enter_context(ProtectedServer(issuer, context))
            client = {"client_id": "known", "client_secret": issuer.add_client("known")}
            return issuer, site, client | {"url": site.url, "oauth_grant": "client_credentials"}

        yield start


@pytest.mark.parametrize("scheme", ["socks", "socks5", "ftp"])
def test_a_proxy_variable_does_not_break_a_server_or_a_sign_in_that_is_exempt(oauth, proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", scheme))
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")

    assert oauth.call(oauth.sign_in(oauth.server())).endswith("read")
    assert proxy.asked == []


def test_a_proxy_variable_that_applies_and_cannot_be_used_is_named(oauth, protected, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", "socks"))
    server = oauth.server()

    for use in (oauth.call, oauth.sign_in):
        with pytest.raises(UpstreamError, match="ALL_PROXY cannot be used"):
            use(server)
    assert protected.requests == []


def test_without_host_access_every_request_goes_through_the_egress_proxy(
    oauth, provider, protected, proxy, settings, monkeypatch
):
    settings.TOOLCRIB_EGRESS_PROXY = proxy.url
    monkeypatch.setenv("NO_PROXY", "*")
    server = oauth.machine(host_access=False, headers={"Proxy-Authorization": "Basic dGVuYW50"})

    assert oauth.call(server).startswith("known")

    oauth.restart()
    received = provider.requests + protected.requests
    assert len(proxy.asked) >= len(received)
    assert not any("Proxy-Authorization" in request.headers for request in received)


def test_a_server_with_host_access_does_not_use_the_egress_proxy(oauth, proxy, settings):
    settings.TOOLCRIB_EGRESS_PROXY = proxy.url

    assert oauth.call(oauth.machine()).startswith("known")
    assert proxy.asked == []


def test_the_egress_proxy_resolves_the_name_and_carries_mutual_tls(oauth, over_tls, proxy, settings):
    settings.TOOLCRIB_EGRESS_PROXY = proxy.url
    provider, site, machine = over_tls(server=ssl.CERT_REQUIRED)
    named = {"url": site.url.replace("127.0.0.1", "crm.test"), "token_url": f"{provider.origin}/token"}

    assert oauth.call(oauth.server(host_access=False, **machine | named | OURS.client())).startswith("known")
    assert set(proxy.asked) == {("CONNECT", "crm.test"), ("CONNECT", "127.0.0.1")}


@pytest.mark.parametrize(("fault", "scheme"), [("403", "https"), ("407", "https"), ("407", "http"), ("down", "http")])
def test_an_egress_proxy_that_refuses_is_named_and_not_passed_by(oauth, protected, proxy, settings, fault, scheme):
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1/32"),)
    proxy.names.clear()
    proxy.credentials += "!" * (fault == "407")
    server = oauth.server(host_access=False, url=protected.url.replace("http", scheme))

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = f"http://gateway:hunter2@127.0.0.1:{deaf.getsockname()[1]}"
        settings.TOOLCRIB_EGRESS_PROXY = down if fault == "down" else proxy.url
        for use in (oauth.call, oauth.sign_in):
            with pytest.raises(UpstreamError, match=f"TOOLCRIB_EGRESS_PROXY: {fault.strip('down')}") as caught:
                use(server)
            assert "hunter2" not in str(caught.value)
    assert protected.requests == []


@pytest.mark.parametrize("host_access", [True, False])
def test_a_ca_is_trusted_for_its_server_and_provider_and_no_other_server(oauth, over_tls, settings, host_access):
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1/32"),)
    machine = over_tls()[2] | {"host_access": host_access}

    assert oauth.call(oauth.server(ca_cert=OURS.pem, **machine)).startswith("known")

    with pytest.raises(UpstreamError, match=r"not trusted .* give that as --ca-cert"):
        oauth.call(oauth.server(tenant="globex", **machine))
    with pytest.raises(UpstreamError, match=r"not trusted .* Check that --ca-cert"):
        oauth.call(oauth.server(tenant="initech", ca_cert=THEIRS.pem, **machine))


def test_a_ca_does_not_excuse_a_certificate_for_another_name(oauth, over_tls):
    _, site, _ = over_tls()

    with pytest.raises(UpstreamError, match="not valid for 'localhost'"):
        oauth.call(oauth.server(url=site.url.replace("127.0.0.1", "localhost"), ca_cert=OURS.pem))


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_server_that_wants_a_client_certificate_gets_its_own_or_the_option_is_named(oauth, over_tls, version):
    _, site, machine = over_tls(server=ssl.CERT_REQUIRED, version=version)

    assert oauth.call(oauth.server(**machine, **OURS.client())).startswith("known")

    with pytest.raises(UpstreamError, match="set --client-cert and --client-key"):
        oauth.call(oauth.server(name="without", url=site.url, ca_cert=OURS.pem))
    with pytest.raises(UpstreamError, match="check --client-cert and --client-key"):
        oauth.call(oauth.server(name="wrong", url=site.url, **THEIRS.client() | {"ca_cert": OURS.pem}))


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_server_that_hangs_up_with_no_alert_gets_the_same_advice(anyio_backend):
    """As those on asyncio do."""
    context = OURS.server_context(ssl.CERT_REQUIRED)
    async with (
        await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0, ssl=context) as server,
        open_client(Host(), True, Certificates(OURS.pem)) as client,
    ):
        with pytest.raises(UpstreamError, match="set --client-cert and --client-key"):
            await client.get(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")


@pytest.mark.parametrize("text", ["socks5://a", "proxy:3128", "http://u:hunter2/@a", "http://a/path", "http://"])
def test_an_egress_proxy_that_cannot_be_used_is_refused_at_start_and_not_quoted(text):
    with pytest.raises(ValueError, match=r"^give an http:// or https:// URL"):
        proxy_url(text)


def test_a_provider_is_shown_the_client_certificate_only_if_a_setting_names_it(oauth, over_tls):
    provider, _, machine = over_tls(provider=ssl.CERT_REQUIRED)
    server = oauth.server(**machine, **OURS.client())
    with pytest.raises(UpstreamError, match="name it with --issuer or --token-url"):
        oauth.call(server)
    assert provider.requests == []

    save_server(OPERATOR, server, {"issuer": provider.issuer, **machine, **OURS.client()})

    assert oauth.call(server).startswith("known")


@pytest.mark.parametrize("key", ["hunter2", THEIRS.client()["client_key"]], ids=["text", "another"])
def test_a_variable_that_does_not_hold_the_key_names_the_option(oauth, over_tls, monkeypatch, key):
    monkeypatch.setenv("CRM_KEY", key)

    with pytest.raises(UpstreamError, match="--client-key must be"):
        oauth.call(oauth.server(url=over_tls()[1].url, **OURS.client() | {"client_key": "${CRM_KEY}"}))
