import gc
import os
from contextlib import ExitStack
from importlib import import_module
from ipaddress import ip_network
from unittest import mock

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.models.signals import post_migrate
from django.test import override_settings
from hypothesis.internal.conjecture import providers

from tests.admin.teams import add_team
from tests.api.world import World
from tests.harness.client import ERAS
from tests.harness.databases import copy_sqlite, name_in, postgres_database
from tests.harness.installation import Installation
from tests.harness.rows import Prebuilt

# `scripts/test` leaves these to `--all`: tests with a browser, a cluster or an installation of their own, and fuzzing.
_BROWSER_OR_CLUSTER = {"page", "postgres", "redis"}
_OWN_INSTALLATION = {"installation", "never_run", "served", "sqlite_home", "empty_sqlite_home", "empty_home"}
_FUZZING = "test_fuzz*.py"

# These run again on PostgreSQL and Redis: each test that queries in its own process, and a gateway's tests of what it
# stores, counts and tells other workers.
_QUERYING_FIXTURES = {"db", "transactional_db"}
_GATEWAY_FIXTURES = {"gateway", "site", "installation", "never_run"}
_STORING_PATHS = (
    "tests/cli/",
    "tests/e2e/guards/",
    "tests/e2e/people/",
    "tests/e2e/personal/",
    "tests/e2e/records/",
    "tests/e2e/protocol/test_accounts.py",
    "tests/e2e/protocol/test_changes.py",
    "tests/e2e/protocol/test_during_a_call.py",
    "tests/e2e/protocol/test_odd_replies.py",
    "tests/e2e/protocol/test_questions.py",
    "tests/e2e/protocol/test_status.py",
    "tests/e2e/test_access.py",
    "tests/e2e/test_calls.py",
    "tests/e2e/test_sign_in.py",
    "tests/library/",
    "tests/operations/",
    "tests/people/",
)
# These are long, and vary only what no database sees: a file's dialect, a browser, a proxy or a provider's habits.
_SQLITE_IS_ENOUGH = (
    "tests/cli/test_login.py",
    "tests/control/importing/test_keeping.py",
    "tests/control/test_network.py",
    "tests/control/test_providers.py",
)

# These run early, on one worker. At the end they would leave cores idle, and each worker would start its own services.
_LONGEST = ("tests/e2e/test_installed.py", "tests/sandbox/test_defaults.py", "tests/operations/")


def pytest_sessionstart():
    # Rights come from roles, and Django would make its unused permissions again after each test that commits.
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
    # Hypothesis draws constants from the modules imported so far, so a seed's examples would depend on earlier tests.
    providers._get_local_constants = providers.Constants


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every library again


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(_LONGEST))
    for item in items:
        fixtures = set(item.fixturenames)
        if fixtures & (_BROWSER_OR_CLUSTER | _OWN_INSTALLATION) or item.path.match(_FUZZING):
            item.add_marker("slow")
        queries = fixtures & _QUERYING_FIXTURES or item.get_closest_marker("django_db")
        stores = fixtures & _GATEWAY_FIXTURES and item.nodeid.startswith(_STORING_PATHS)
        if (queries or stores) and not (fixtures & _BROWSER_OR_CLUSTER or item.nodeid.startswith(_SQLITE_IS_ENOUGH)):
            item.add_marker("on_postgres")


def _deleting_rows(operations, style, tables, **options):
    """After each test that commits. PostgreSQL's TRUNCATE makes new files, which takes a third of a second."""
    return [f'DELETE FROM "{table}"' for table in tables]


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker):
    """A copy of the migrated database, emptied as after a test that commits."""
    import_module("oauth2_provider.models")  # the product loads them late, and a flush must know every table
    with ExitStack() as cleanup:
        if server := os.environ.get("TEST_POSTGRES_URL"):
            connection.settings_dict["NAME"] = name_in(cleanup.enter_context(postgres_database(server)))
            cleanup.enter_context(mock.patch.object(type(connection.ops), "sql_flush", _deleting_rows))
        else:
            copy_sqlite(connection.settings_dict["NAME"])
        with django_db_blocker.unblock():
            call_command("flush", interactive=False, verbosity=0)
        yield


@pytest.fixture(scope="session", autouse=True)
def _commands_can_be_saved():
    """In this process, on a host with no bubblewrap too. The refusal is tested in processes of its own."""
    with mock.patch("routerapp.control.servers.confining.check_bubblewrap"):
        yield


@pytest.fixture(scope="module")
def prebuilt_world(django_db_setup, django_db_blocker, upstream):
    """Once a module, so that the times in its rows stay recent."""
    with django_db_blocker.unblock(), override_settings(TOOLCRIB_ALLOWED_NETWORKS=(ip_network("127.0.0.1"),)):
        return Prebuilt(lambda: World(upstream.url))


@pytest.fixture(scope="module")
def prebuilt_ours(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        return Prebuilt(lambda: add_team("heron"))


@pytest.fixture(scope="module")
def prebuilt_theirs(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        return Prebuilt(lambda: add_team("zebra"))


@pytest.fixture
def ours(db, prebuilt_ours):
    return prebuilt_ours.insert()


@pytest.fixture
def theirs(db, prebuilt_theirs):
    return prebuilt_theirs.insert()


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
    with Installation(tmp_path_factory.mktemp("gateway"), shared=True) as shared:
        running = shared.serve()
        yield running
    assert "Traceback" not in running.log, running.log


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """As `gateway`, from the built package, for browsers."""
    with Installation(tmp_path_factory.mktemp("site"), from_wheel=True, shared=True) as shared:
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
