import pytest

from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user
from routerapp.control.tenants import save_tenant
from tenants.models import Tenant
from tests.admin.teams import OPERATOR
from tests.scim.directory import Directory


@pytest.fixture
def root(db, settings):
    settings.TOOLCRIB_OIDC_ISSUER, settings.TOOLCRIB_OIDC_OPERATOR_GROUP = "https://id.example.com", "platform"
    return add_user(OPERATOR, {"username": "root", "email": "root@example.com", "is_superuser": True})


@pytest.fixture
def heron(root):
    return save_tenant(OPERATOR, Tenant(), {"slug": "heron", "sso_groups": {"staff": "member", "leads": "admin"}})


@pytest.fixture
def directory(root, heron):
    return Directory(add_token(OPERATOR, root, {"only": "scim"})[1])
