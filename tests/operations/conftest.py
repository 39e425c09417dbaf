import secrets

import pytest

from tests.harness.databases import copy_postgres
from tests.harness.installation import Installation
from tests.operations.services import Postgres, Redis


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="package")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="package")
def new_cluster(postgres, redis, tmp_path_factory):
    """Makes an installation on a new database of these servers."""

    def new(migrated=True):
        name = f"test_{secrets.token_hex(4)}"
        postgres.query(f"CREATE DATABASE {name}")
        url = f"{postgres.url.rpartition('/')[0]}/{name}"
        if migrated:
            copy_postgres(postgres.url, url)
        return Installation(tmp_path_factory.mktemp("cluster"), DATABASE_URL=url, REDIS_URL=redis.url)

    return new


@pytest.fixture(scope="package")
def workers(new_cluster):
    """Two workers of one installation, one on each server program, each with a port of its own."""
    with new_cluster() as cluster:
        pair = [cluster.serve("--server", server) for server in ("daphne", "uvicorn")]
        yield pair
    for worker in pair:
        assert "Traceback" not in worker.log, worker.log


@pytest.fixture
def team(workers):
    """A tenant of those workers."""
    return workers[0].new_tenant()


@pytest.fixture
def sqlite_home(tmp_path):
    with Installation(tmp_path / "original", DATABASE_URL="", REDIS_URL="") as fresh:
        yield fresh


@pytest.fixture
def empty_sqlite_home(tmp_path):
    with Installation(tmp_path / "original", migrated=False, DATABASE_URL="", REDIS_URL="") as fresh:
        yield fresh
