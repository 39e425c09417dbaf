"""How soon a server that failed may be tried again."""

import asyncio
import math
import time

from routerapp.upstream.errors import UpstreamError

FIRST_DELAY_SECONDS = 0.25
LONGEST_DELAY_SECONDS = 15
# A caller would rather wait this long than be refused.
_LONGEST_WAIT_SECONDS = 2


def delay_after(failures: int) -> float:
    """The first restart is immediate."""
    return 0 if failures < 2 else min(FIRST_DELAY_SECONDS * 2.0 ** min(failures - 2, 16), LONGEST_DELAY_SECONDS)


class Backoff:
    def __init__(self) -> None:
        self._failures = 0
        self._error: UpstreamError | None = None
        self._until = 0.0

    @property
    def remaining(self) -> float:
        return max(self._until - time.monotonic(), 0)

    def record(self, error: UpstreamError) -> None:
        self._failures += 1
        self._error = error
        self._until = time.monotonic() + delay_after(self._failures)

    def reset(self) -> None:
        self._failures = 0

    def refuse_if_long(self) -> None:
        if self._error and self.remaining > _LONGEST_WAIT_SECONDS:
            message = f"{str(self._error).rstrip('.')}. It can be tried again in {math.ceil(self.remaining)} s."
            raise self._error.reworded(message, self._error.stderr_tail)

    async def wait(self) -> None:
        if remaining := self.remaining:
            await asyncio.sleep(remaining)
