import pytest

from tests.sandbox.shell import need_bubblewrap


@pytest.fixture(autouse=True, scope="session")
def _bubblewrap():
    need_bubblewrap()
