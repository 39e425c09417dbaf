import pytest

from routerapp.control.access.users import add_user
from routerapp.control.tenants import save_tenant
from tenants.models import Tenant
from tests.admin.teams import OPERATOR


@pytest.fixture(autouse=True)
def tenant(db, settings):
    settings.TOOLCRIB_OIDC_OPERATOR_GROUP = "platform"
    add_user(OPERATOR, {"username": "root", "email": "root@example.com", "is_superuser": True})
    groups = {"audit": "viewer", "staff": "member", "leads": "admin", "example.com": "member"}
    return save_tenant(OPERATOR, Tenant(), {"slug": "heron", "sso_groups": groups})
