"""What a worker's tenants share below the event loop: open files, the interpreter's lock and the garbage collector."""

import gc
import logging
import os
import resource
import sys
import time
from contextlib import suppress

logger = logging.getLogger(__name__)

# Stdio servers inherit the limit, and some programs try to close every descriptor below it.
_MOST_OPEN_FILES = 65_536
# The rest is kept for calls, servers and the database.
_SHARE_FOR_STREAMS = 0.75
# How long the loop waits for the lock while a thread works. A call takes the lock dozens of times.
_SWITCH_SECONDS = 0.001
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
_NEVER = 2**30
_SUDDEN_GROWTH_BLOCKS = 1_000_000
_LONGEST_DELAY_SECONDS = 120


def tune() -> None:
    """For a process that has imported what it needs, and now only serves."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    with suppress(ValueError):  # macOS allows less than its hard limit says
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A full collection would walk every imported module, and hold up all calls for a tenth of a second.
    gc.collect()
    gc.freeze()


def nearly_reached_file_limit() -> int | None:
    """The limit on open files, if few are left. A new descriptor gets the lowest free number."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    with suppress(OSError):
        os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
        if limit == resource.RLIM_INFINITY or lowest_free < limit * _SHARE_FOR_STREAMS:
            return None
    logger.warning("This worker is near its limit of %d open files, and refuses new streams. Raise ulimit -n.", limit)
    return limit


class Collector:
    """Runs the full collections, but not while a message of millions of values is in memory: each would walk it."""

    def __init__(self) -> None:
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, gc.get_threshold()[1], _NEVER)
        self._blocks, self._calm_at = sys.getallocatedblocks(), time.monotonic()

    async def collect_if_due(self) -> None:
        blocks, now = sys.getallocatedblocks(), time.monotonic()
        growth, self._blocks = blocks - self._blocks, min(blocks, self._blocks)
        if growth < _SUDDEN_GROWTH_BLOCKS:
            self._calm_at = now
        is_calm_or_overdue = growth < _SUDDEN_GROWTH_BLOCKS or now - self._calm_at > _LONGEST_DELAY_SECONDS
        # As Python does, it waits until the heap has grown by a share.
        if growth > self._blocks // 8 and is_calm_or_overdue:
            gc.collect()
            self._blocks, self._calm_at = sys.getallocatedblocks(), now
