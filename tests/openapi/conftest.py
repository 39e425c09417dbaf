import pytest

from tests.servers.rest import rest_api
from tests.upstream.conftest import anyio_backend, rig  # noqa: F401


@pytest.fixture
def shop():
    with rest_api() as server:
        yield server


@pytest.fixture
def elsewhere():
    with rest_api() as server:
        yield server
