import pytest

from routerapp.control.access.members import set_groups
from tenants.models import AuditRow
from tests.admin.rules.desk import add_desk
from tests.admin.teams import OPERATOR, REMOTE_URL, add_member, logged_in


@pytest.fixture
def tenant(ours):
    """It has the desk's servers, which are not running, and no rules or calls."""
    ours.tenant.servers.all().delete()
    ours.tenant.rules.all().delete()
    AuditRow.objects.all().delete()
    add_desk(ours.tenant, lambda name: {"url": REMOTE_URL})
    return ours.tenant


@pytest.fixture
def admin(ours):
    return logged_in(ours.admin)


@pytest.fixture
def ivy(tenant):
    """An intern's membership."""
    return set_groups(OPERATOR, add_member(tenant, "ivy", "member").memberships.get(), ["interns"])
