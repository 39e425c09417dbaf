"""Runs Python in pydantic-monty's processes, which have no files, network or environment. It is the `code` extra."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING

from routerapp.catalog.views.run_code import MODULES
from routerapp.core.errors import ToolcribError
from routerapp.core.limits import (
    MAX_SCRIPT_CALLS,
    MAX_SCRIPT_CPU_SECONDS,
    MAX_SCRIPT_MEMORY_BYTES,
    MAX_SCRIPT_SECONDS,
    MIB,
)
from routerapp.core.text import clip
from routerapp.gateway.scripts.adapting import PRELUDE, Adapted
from routerapp.gateway.scripts.awaiting import ADVICE
from routerapp.gateway.scripts.places import AT_ONCE, Places

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty, MontyError, ResourceLimits

_NICENESS = 10
# The interpreter numbers the pieces of code that it is fed.
_PRELUDE_FILE = "<python-input-0>"
_MAX_MESSAGE_LENGTH = 4000
_MAX_PAUSES = 25 * MAX_SCRIPT_CALLS
_LIMITS: "ResourceLimits" = {
    "max_feed_duration_secs": MAX_SCRIPT_CPU_SECONDS,
    "max_memory": MAX_SCRIPT_MEMORY_BYTES,
    "max_suspensions": _MAX_PAUSES,
}


class ScriptError(ToolcribError):
    """`summary` quotes nothing of the script or of its results, so an audit row may keep it."""

    def __init__(self, summary: str, detail: str = "", line: int | None = None) -> None:
        where = f"Line {line}: " if line else ""
        super().__init__(f"{where}{summary}{detail and ': '}{clip(detail, _MAX_MESSAGE_LENGTH)}")
        self.summary, self.line = where + summary, line


class LimitError(ScriptError):
    def __init__(self, limit: str, line: int | None = None) -> None:
        super().__init__(f"The script passed the limit of {limit}.", line=line)


class ShapeError(ScriptError):
    """The script may have taken a result for something else."""


class Interpreter:
    """It starts with the first script."""

    def __init__(self) -> None:
        self._stack = AsyncExitStack()
        self._pool: AsyncMonty | None = None
        self._starting = asyncio.Lock()
        self._places = Places()

    async def run(
        self,
        tenant_id: int,
        script: Adapted,
        invoke: Callable[..., Awaitable[object]],
        on_print: Callable[[str, str], None],
    ) -> object:
        """The last expression. Cancelling this kills the script's process."""
        pool = self._pool or await self._start()
        from pydantic_monty import MontyError

        try:
            async with self._places.take(tenant_id), pool.checkout(limits=_LIMITS) as session:
                if pid := session.worker_pid:
                    with suppress(OSError):  # it has just died, which running it will report
                        os.setpriority(os.PRIO_PROCESS, pid, _NICENESS)
                await session.feed_run(PRELUDE)
                return await session.feed_run(script.code, external_lookup={"invoke": invoke}, print_callback=on_print)
        except MontyError as error:
            raise _explained(error, script) from None

    async def close(self) -> None:
        await self._stack.aclose()

    async def _start(self) -> "AsyncMonty":
        try:
            from pydantic_monty import AsyncMonty
        except ImportError:
            raise ScriptError("Scripts cannot run, because an operator has yet to install toolcrib[code].") from None
        async with self._starting:
            self._pool = self._pool or await self._stack.enter_async_context(
                AsyncMonty(
                    max_processes=AT_ONCE,
                    # A process runs one script, so nothing of one tenant's is ever in another's.
                    max_checkouts_per_worker=1,
                    pre_warm=1,
                    execution_clock="cpu" if sys.platform == "linux" else "wall",
                    request_timeout=MAX_SCRIPT_SECONDS,
                )
            )
        return self._pool


def _explained(error: "MontyError", script: Adapted) -> ScriptError:
    frames = error.traceback() if hasattr(error, "traceback") else []
    lines = [script.lines.get(frame.line, frame.line) for frame in frames if frame.filename != _PRELUDE_FILE]
    line, cause = lines[-1] if lines else None, error.exception()
    if getattr(error, "timed_out", False) or (isinstance(cause, TimeoutError) and "time limit exceeded" in str(cause)):
        return LimitError(f"{MAX_SCRIPT_CPU_SECONDS} seconds of CPU time", line)
    if isinstance(cause, MemoryError):
        return LimitError(f"{MAX_SCRIPT_MEMORY_BYTES // MIB} MiB of memory", line)
    if isinstance(cause, RuntimeError) and str(cause).startswith("suspension limit"):
        return LimitError(f"{_MAX_PAUSES:,} waits for a call or a sleep", line)
    if isinstance(cause, TypeError | AttributeError) and "coroutine" in str(cause):
        return ScriptError(type(cause).__name__, f"{cause}. {ADVICE}", line)
    if isinstance(cause, ImportError):
        return ScriptError(type(cause).__name__, f"{cause}. Scripts have {', '.join(MODULES)} and io.StringIO.", line)
    kind = ShapeError if isinstance(cause, TypeError | AttributeError | LookupError | ValueError) else ScriptError
    return kind(type(cause).__name__, str(cause), line)
