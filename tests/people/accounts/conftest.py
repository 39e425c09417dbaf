from ipaddress import ip_network

import pytest

from tenants.models import Tenant
from tests.admin.teams import add_member
from tests.people.accounts.steps import HEADERS, TOKEN
from tests.servers.authorization import Grant


@pytest.fixture
def acme(oauth, provider, settings):
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1/32"),)
    provider.access_tokens[TOKEN] = Grant("someone", "read")
    return Tenant.objects.create(slug="acme")


@pytest.fixture
def pasted(acme, oauth):
    return oauth.server(headers=HEADERS, host_access=False)


@pytest.fixture
def signing(acme, oauth):
    return oauth.server(personal=True, host_access=False)


@pytest.fixture
def mia(acme):
    return add_member(acme, "mia", "member")


@pytest.fixture
def ada(acme):
    return add_member(acme, "ada", "admin")
