"""Tasks that outlive the request that started them: a connection's `Tasks` and a worker's `Background`.

Work that grows with what a client or a server sent goes `off_loop`.
"""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Generic, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from routerapp.core.errors import ToolcribError

logger = logging.getLogger(__name__)
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_CANCEL_AGAIN_SECONDS = 3


class Tasks:
    """Keeps a reference to each running task, and logs its failure.

    `cancel_again_after` is for tasks in libraries that can swallow a cancellation, as the Redis clients do.
    """

    def __init__(self, cancel_again_after: float | None = None) -> None:
        self._cancel_again_after = cancel_again_after
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        # A context inherited from a Django view would tie the task to that view's executor.
        task = asyncio.get_running_loop().create_task(work, context=contextvars.Context())
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def wait(self, timeout: float | None = None) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)

    async def cancel(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await self.wait(self._cancel_again_after)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._report(error)

    def _report(self, error: BaseException) -> None:
        """A `ToolcribError` that nobody waits for is dropped."""
        if not isinstance(error, ToolcribError):
            logger.error("An upstream task failed", exc_info=error)


class Background(Tasks):
    """Also runs periodic jobs, and logs every failure."""

    def __init__(self) -> None:
        super().__init__(_CANCEL_AGAIN_SECONDS)
        self._periodic = Tasks(_CANCEL_AGAIN_SECONDS)

    def repeat(self, seconds: float, job: Callable[[], Awaitable[None]]) -> None:
        """Until `stop_repeating`."""
        self._periodic.start(self._repeat(seconds, job))

    async def stop_repeating(self) -> None:
        await self._periodic.cancel()

    async def _repeat(self, seconds: float, job: Callable[[], Awaitable[None]]) -> None:
        failing = False
        while True:
            await asyncio.sleep(seconds)
            try:
                await job()
                failing = False
            except Exception as error:  # keep running through an outage, and log it once
                if not failing:
                    self._report(error)
                failing = True

    def _report(self, error: BaseException) -> None:
        if isinstance(error, ToolcribError):
            logger.warning("%s", error)
        else:
            logger.error("Background work failed.", exc_info=error)


_turns: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()


async def off_loop(tenant: str, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Runs long work in a thread. A tenant's jobs take turns, so that it cannot hold every thread."""
    turn = _turns.setdefault((id(asyncio.get_running_loop()), tenant), asyncio.Lock())
    await turn.acquire()
    running = asyncio.get_running_loop().run_in_executor(None, job, *arguments)
    # A thread cannot be cancelled, so the turn lasts until the job has ended.
    running.add_done_callback(lambda _: turn.release())
    return await asyncio.shield(running)


class computed_once(Generic[T]):
    """`cached_property` without its lock, which before Python 3.12 all instances share, and so all tenants."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


async def is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
