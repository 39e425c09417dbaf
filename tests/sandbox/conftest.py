import pytest

from tests.harness.sandbox import need_bubblewrap


@pytest.fixture(autouse=True, scope="session")
def _bubblewrap():
    need_bubblewrap()
