import os

import pytest
from django.db import connection

from routerapp.control.access.users import add_user
from tests.admin.teams import OPERATOR, logged_in
from tests.harness.browser import page  # noqa: F401
from tests.harness.installation import Installation


@pytest.fixture
def served(transactional_db, settings, tmp_path):
    """A gateway from the built package, on the test's own database, so that it serves `ours` and `theirs`."""
    server = os.environ.get("TEST_POSTGRES_URL", "sqlite:///").rpartition("/")[0]
    url = f"{server}/{connection.settings_dict['NAME']}"
    with Installation(tmp_path, from_wheel=True, HOME=settings.TOOLCRIB_HOME, DATABASE_URL=url) as installation:
        running = installation.serve()
        yield running
    assert "Traceback" not in running.log, running.log


@pytest.fixture
def operator(db):
    """A client that is logged in as one."""
    return logged_in(add_user(OPERATOR, {"username": "root", "is_superuser": True}))
