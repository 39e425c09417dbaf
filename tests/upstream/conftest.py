import asyncio

import pytest

from tests.upstream.rig import Rig


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def rig(tmp_path, caplog):
    rig = Rig(tmp_path)
    with rig.stack:
        yield rig
        await rig.pool.close()
    assert (rig.pool.open_connections, rig.pool.children) == (0, 0)
    assert not [task for task in asyncio.all_tasks() if "routerapp" in repr(task)]
    assert not [record for record in caplog.get_records("call") + caplog.records if record.levelname == "ERROR"]


@pytest.fixture
async def skip_ahead(rig):
    """Moves the loop's clock on by some seconds. A timeout can then be long, and pass at the step that a test picks."""
    loop, skipped = asyncio.get_running_loop(), []
    now = loop.time
    loop.time = lambda: now() + sum(skipped)
    return skipped.append
