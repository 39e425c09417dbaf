import pytest

from tests.sandbox.boxes import Boxes
from tests.sandbox.shell import need_bubblewrap


@pytest.fixture(autouse=True, scope="session")
def _bubblewrap():
    need_bubblewrap()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def boxes(tmp_path):
    boxes = Boxes(tmp_path)
    yield boxes
    await boxes.pool.close()
