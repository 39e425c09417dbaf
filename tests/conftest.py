import pytest
from django.db.models.signals import post_migrate

from tests.harness.client import ERAS
from tests.harness.installation import Installation

_NO_DATABASE = ("tests/catalog/", "tests/upstream/")
_OWN_DATABASE = {"new_cluster", "sqlite_home", "empty_sqlite_home", "empty_home"}


def pytest_sessionstart():
    # Rights come from roles, and Django would make its unused permissions again after each test that commits.
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that are worth running again on PostgreSQL."""
    for item in items:
        if not item.nodeid.startswith(_NO_DATABASE) and not _OWN_DATABASE & set(item.fixturenames):
            item.add_marker("shared_database")


@pytest.fixture
def installation(request, tmp_path):
    """A new one, for a test that starts or stops gateways itself. A browser gets the built package."""
    with Installation(tmp_path, from_wheel="page" in request.fixturenames) as fresh:
        yield fresh


@pytest.fixture
def never_run(tmp_path):
    """An installation before its first command."""
    with Installation(tmp_path, migrated=False) as fresh:
        yield fresh


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    """A real daphne that many tests share, each with tenants of its own."""
    with Installation(tmp_path_factory.mktemp("gateway")) as shared:
        running = shared.serve()
        yield running
    assert "Traceback" not in running.log, running.log


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """As `gateway`, from the built package, for browsers."""
    with Installation(tmp_path_factory.mktemp("site"), from_wheel=True) as shared:
        running = shared.serve()
        yield running
    assert "Traceback" not in running.log, running.log


@pytest.fixture
def tenant(gateway):
    added = gateway.new_tenant()
    yield added
    gateway.installation.cli("tenant", "remove", added.slug, "--yes")


@pytest.fixture(params=ERAS)
def era(request):
    return request.param
