"""A provider, a server that it protects, and a pool that calls that server with the stored credentials.

A test module gets the fixtures with `pytest_plugins = ["tests.harness.oauth"]`, by when it has imported this one:
PYTEST_DONT_REWRITE.
"""

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from routerapp.control.actor import Actor
from routerapp.control.servers import sign_in
from routerapp.control.servers.changes import save_server
from routerapp.store.credentials import auth_for
from routerapp.store.specs import spec_of, this_host
from routerapp.upstream.pool.pool import Pool
from routerapp.upstream.spec import AccountSpec
from tenants.models import Server, Tenant
from tests.harness.waiting import PATIENCE_SECONDS
from tests.servers.authorization import AuthorizationServer
from tests.servers.authorization_resource import ProtectedServer

OPERATOR = Actor("operator", "cli")
REDIRECT_URI = "http://127.0.0.1/callback"


@pytest.fixture
def provider():
    with AuthorizationServer() as server:
        yield server


@pytest.fixture
def protected(provider):
    with ProtectedServer(provider) as server:
        yield server


@pytest.fixture
def oauth(transactional_db, provider, protected):
    with start_blocking_portal() as portal:
        rig = OAuthRig(provider, protected, portal)
        yield rig
        rig.restart()


def approve(authorization_url):
    """Where the provider sends the browser next."""
    response = httpx.get(authorization_url, trust_env=False, timeout=PATIENCE_SECONDS)
    assert response.is_redirect, response.text
    return response.headers["location"]


class OAuthRig:
    def __init__(self, provider, protected, portal):
        self._provider, self._protected, self._portal = provider, protected, portal
        self._pool = None

    def server(self, tenant="acme", **settings):
        server = Server(tenant=Tenant.objects.get_or_create(slug=tenant)[0])
        save_server(OPERATOR, server, {"name": "crm", "url": self._protected.url, "host_access": True} | settings)
        return server

    def registered(self, **settings):
        secret = self._provider.add_client("known", REDIRECT_URI)
        return self.server(**{"client_id": "known", "client_secret": secret} | settings)

    def machine(self, **settings):
        return self.registered(oauth_grant="client_credentials", **settings)

    def sign_in(self, server, actor=OPERATOR):
        request = sign_in.begin(actor, server, REDIRECT_URI, "browser")
        sign_in.finish(actor, server, approve(request.url), "browser")
        return server

    def start_call(self, server, tool="whoami"):
        self._pool = self._pool or Pool(this_host(), self, auth_for)
        spec = spec_of(Server.objects.get(pk=server.pk))
        return self._portal.start_task_soon(self._pool.request, AccountSpec(spec), "tools/call", {"name": tool}, None)

    def call(self, server, tool="whoami"):
        return self.start_call(server, tool).result(60)["content"][0]["text"]

    def restart(self):
        if self._pool:
            self._portal.call(self._pool.close)
        self._pool = None

    def listed(self, *_):
        pass

    failed = listed
