from urllib.parse import urlsplit

import pytest
from django.urls import resolve

from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user
from tests.api.world import Caller
from tests.harness.oauth import OPERATOR

pytest_plugins = ["tests.harness.oauth"]

CRM = "/tenants/acme/servers/crm"


@pytest.fixture
def operator(oauth):
    return Caller(add_token(OPERATOR, add_user(OPERATOR, {"username": "olga", "is_superuser": True}), {})[1])


def test_client_credentials_are_tried_at_once(oauth, operator):
    oauth.machine()

    assert operator.ok("POST", f"{CRM}/sign-in")["url"] is None
    assert operator.get(CRM)["status"] == "ok"

    operator.ok("PATCH", CRM, {"client_secret": "wrong"})
    assert operator.send("POST", f"{CRM}/sign-in").status_code == 502


def test_a_person_is_sent_to_the_servers_page_in_the_admin(oauth, operator):
    server = oauth.server()

    page = resolve(urlsplit(operator.ok("POST", f"{CRM}/sign-in")["url"]).path)

    assert page.view_name == "admin:tenants_server_sign_in"
    assert [*map(str, page.kwargs.values())] == [str(server.pk)]


def test_a_sign_out_revokes_the_tokens(oauth, operator, provider):
    oauth.sign_in(oauth.server())

    assert operator.ok("POST", f"{CRM}/sign-out") == {"auth": "needs_sign_in", "revoked": True}
    assert not provider.refresh_tokens
