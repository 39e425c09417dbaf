import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network
from socketserver import BaseRequestHandler

import pytest
from django.test import Client
from oauth2_provider.models import AccessToken, Application

from config.environment import schemes
from routerapp.upstream.network.tls import ssl_context
from tests.oauth.flow import REDIRECT, Flow, register, tenant_opened_by
from tests.servers.certificates import Authority

CODE = ["authorization_code", "refresh_token"]
CURSOR = "cursor://anysphere.cursor-mcp/oauth/callback"
# Each client's metadata, and the redirect that it then asks for, if that is not the first that it lists.
SHAPES = {
    "claude.ai": {
        "redirect_uris": ["https://claude.ai/api/mcp/auth_callback"],
        "grant_types": [*CODE, "urn:ietf:params:oauth:grant-type:jwt-bearer"],
    },
    "ChatGPT": {
        "redirect_uris": ["https://chatgpt.com/connector/oauth/abc"],
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
    },
    "Claude Code": {
        "redirect_uris": ["http://localhost/callback", "http://127.0.0.1/callback"],
        "asks": "http://localhost:51234/callback",
    },
    "Codex": {"redirect_uris": ["http://127.0.0.1/callback/abc"], "asks": "http://127.0.0.1:51234/callback/abc"},
    "VS Code": {
        "redirect_uris": ["http://127.0.0.1:33418/", "https://vscode.dev/redirect"],
        "grant_types": [*CODE, "urn:ietf:params:oauth:grant-type:device_code"],
    },
    "Cursor": {"redirect_uris": [CURSOR, "http://localhost:8787/callback", "https://www.cursor.com/callback"]},
    "Cline": {"redirect_uris": ["vscode://saoudrizwan.claude-dev/mcp-auth/callback/abc"]},
    "Warp": {"redirect_uris": ["warp://mcp/oauth2callback"]},
    "Gemini CLI": {"redirect_uris": ["http://localhost:7777/oauth/callback"], "scope": ""},
    "opencode": {"redirect_uris": ["http://127.0.0.1:19876/mcp/oauth/callback"]},
}


class Documents(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def publisher(settings, monkeypatch, tmp_path):
    """An HTTPS server on loopback, which the gateway trusts and may reach."""
    authority = Authority("publisher")
    (tmp_path / "ca.pem").write_text(authority.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1/32"),)
    ssl_context.cache_clear()
    with ThreadingHTTPServer(("127.0.0.1", 0), Documents) as server:
        server.socket = authority.server_context().wrap_socket(server.socket, server_side=True)
        server.url, server.fetches = f"https://127.0.0.1:{server.server_port}/client.json", 0
        server.document = {"client_id": server.url, "client_name": "Editor", "redirect_uris": [REDIRECT]}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
    ssl_context.cache_clear()


def logs_in(flow):
    tokens = flow.tokens(scope="mcp offline_access")
    return tenant_opened_by(flow.refresh(tokens).json()) == "acme"


def redirect_of(shape):
    return shape.get("asks", shape["redirect_uris"][0])


@pytest.mark.parametrize("name", SHAPES)
def test_each_client_registers_and_logs_in(person, name):
    assert logs_in(Flow(person, redirect=redirect_of(SHAPES[name])).register(**SHAPES[name]))
    assert not AccessToken.objects.exists()


@pytest.mark.parametrize("name", ["claude.ai", "ChatGPT", "Claude Code", "Codex", "VS Code"])
def test_each_client_logs_in_with_its_document(person, publisher, name):
    publisher.document |= SHAPES[name]
    assert logs_in(Flow(person, publisher.url, redirect_of(SHAPES[name])))
    assert publisher.fetches == 1


def test_opencodes_redirect_is_refused_while_its_document_does_not_list_it(person, publisher):
    page = Flow(person, publisher.url, redirect_of(SHAPES["opencode"])).page()
    assert (page.status_code, "Mismatching redirect URI" in page.text) == (400, True)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"client_id": "https://claude.ai/client.json"}, "not its own URL"),
        ({"padding": "x" * 20_000}, "larger than 16384 bytes"),
        ({"redirect_uris": ["http://web.example/callback"]}, "redirect_uris must"),
        ({"token_endpoint_auth_method": "client_secret_post"}, "token_endpoint_auth_method"),
    ],
)
def test_a_bad_document_is_refused_with_the_reason(person, publisher, changes, reason):
    publisher.document |= changes
    assert reason in Flow(person, publisher.url).page().text
    assert not Application.objects.exists()


def test_no_document_is_fetched_for_a_stranger_or_from_a_private_address(person, publisher, settings):
    flow = Flow(person, publisher.url)
    assert Client().get(flow.url()).status_code == 302
    assert flow.exchange("code").status_code == 401
    settings.TOOLCRIB_ALLOWED_NETWORKS = ()
    assert "Its address is private" in flow.page().text
    assert publisher.fetches == 0


def test_registration_refuses_unsafe_redirects_and_other_grants(person):
    unsafe = [
        "http://web.example/",
        "other://app/callback",
        "https:/a",
        "javascript:alert(1)",
        "https://a.example\\.b.example/",
    ]
    for uri in [*unsafe, "https://a@b.example/", "https://a.example/#x", "https://a.example/ http://b.example/", 7]:
        assert register({"redirect_uris": [uri]}).json()["error"] == "invalid_redirect_uri"
    for metadata in ({"redirect_uris": [REDIRECT], "grant_types": ["client_credentials"]}, [], "{"):
        assert register(metadata).json()["error"] == "invalid_client_metadata"
    assert not Application.objects.exists()


def test_a_redirect_that_is_not_allowed_is_left_out_of_a_registration(person):
    flow = Flow(person, redirect="other://app/callback").register(redirect_uris=["other://app/callback", REDIRECT])
    assert Application.objects.get().redirect_uris == REDIRECT
    assert flow.page().status_code == 400


@pytest.mark.parametrize("redirect", ["com.example.app:/callback", "com.example.app://claude.ai/callback"])
def test_an_operator_allows_a_scheme_and_consent_names_it(person, settings, publisher, redirect):
    assert "TOOLCRIB_REDIRECT_SCHEMES" in register({"redirect_uris": [redirect]}).text
    settings.TOOLCRIB_REDIRECT_SCHEMES = schemes("zed, Com.Example.App://")
    allowed = ["https", "http", *settings.TOOLCRIB_REDIRECT_SCHEMES]
    settings.OAUTH2_PROVIDER = settings.OAUTH2_PROVIDER | {"ALLOWED_REDIRECT_URI_SCHEMES": allowed}
    publisher.document["redirect_uris"] = [redirect]
    for flow in (Flow(person, redirect=redirect).register(), Flow(person, publisher.url, redirect)):
        assert "<strong>the app that opens com.example.app: links</strong>" in flow.page().text
        assert logs_in(flow)


@pytest.mark.parametrize("text", ["http", "JavaScript:", "data", "zed://oauth/callback", "*"])
def test_only_an_apps_own_scheme_can_be_allowed(text):
    with pytest.raises(ValueError, match="not an app's own scheme"):
        schemes(text)


def test_a_document_out_of_reach_names_the_setting_that_stops_their_use(person, publisher, settings, client):
    publisher.RequestHandlerClass = BaseRequestHandler  # it hangs up
    assert "TOOLCRIB_CLIENT_DOCUMENTS=false" in Flow(person, publisher.url).page().text
    settings.TOOLCRIB_CLIENT_DOCUMENTS = False
    assert not client.get("/.well-known/oauth-authorization-server").json()["client_id_metadata_document_supported"]


def test_registration_is_limited_for_each_address(person):
    metadata = {"redirect_uris": [REDIRECT]}
    assert [register(metadata).status_code for _ in range(31)] == [201] * 30 + [429]
    assert register(metadata, REMOTE_ADDR="192.0.2.1").status_code == 201
