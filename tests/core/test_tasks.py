import asyncio
from contextlib import suppress

from routerapp.core import tasks


def test_background_work_that_swallows_a_cancellation_is_cancelled_again(monkeypatch):
    monkeypatch.setattr(tasks, "_CANCEL_AGAIN_SECONDS", 0.01)

    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def start_and_cancel():
        background = tasks.Background()
        task = background.start(stubborn())
        await asyncio.sleep(0)
        await asyncio.wait_for(background.cancel(), 60)
        return task

    assert asyncio.run(start_and_cancel()).cancelled()
