"""A sandbox's processes and their memory, read from its own /proc."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from routerapp.core.confinement.sizes import parse_size
from routerapp.core.limits import MAX_SANDBOX_PROCESSES

# Pages of programs and other files are left out, since the kernel can drop them.
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
_PRIVATE = re.compile(rb"^(?:Pss_Anon|SwapPss):\s*(\d+)", re.MULTILINE)
_SHARED = re.compile(rb"^Pss_Shmem:\s*(\d+)", re.MULTILINE)
_OPEN_FILES_SECONDS = 1
_SECOND_LOOK_SECONDS = 0.05


class ProcessMeter:
    """`root` is the sandbox's root, as the gateway sees it."""

    interval = 0.2

    def __init__(self, root: Path, memory_limit: str) -> None:
        self._root = root
        self._limit, self._most_bytes = memory_limit, parse_size(memory_limit)
        self._in_memfds, self._counted_at = 0, time.monotonic()

    def excess(self) -> str | None:
        processes = processes_in(self._root)
        if len(processes) > MAX_SANDBOX_PROCESSES:
            return f"it passed the limit of {MAX_SANDBOX_PROCESSES} processes."
        if not self._passes_memory_limit(processes):
            return None
        # A process that is just starting or ending seems to hold all of its parent's memory.
        time.sleep(_SECOND_LOOK_SECONDS)
        if not self._passes_memory_limit(processes_in(self._root)):
            return None
        return f"it passed its memory limit of {self._limit}. An operator can raise that with --memory-limit."

    def _passes_memory_limit(self, processes: list[str]) -> bool:
        if time.monotonic() - self._counted_at > _OPEN_FILES_SECONDS:
            self._in_memfds, self._counted_at = deleted_bytes(self._root, "/memfd:"), time.monotonic()
        in_files = bytes_used(self._root / "dev") + self._in_memfds
        # This sum is quick, but it counts a page once for each process that shares it.
        resident = [_bytes_in(_read(f"{each}/status"), _RESIDENT) for each in processes]
        if sum(resident) + in_files <= self._most_bytes:
            return False
        shares = [_read(f"{each}/smaps_rollup") for each in processes]
        private = sum(_bytes_in(share, _PRIVATE) or whole for share, whole in zip(shares, resident, strict=True))
        mapped = sum(_bytes_in(share, _SHARED) for share in shares)
        return private + max(mapped, in_files) > self._most_bytes


def processes_in(root: Path) -> list[str]:
    """The folder of each in /proc, but for bubblewrap's own."""
    proc = f"{root}/proc"
    return [f"{proc}/{name}" for name in os.listdir(proc) if name.isdigit() and name != "1"]  # noqa: PTH208


def bytes_used(file_system: Path) -> int:
    usage = os.statvfs(file_system)
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize


def deleted_bytes(root: Path, named: str) -> int:
    """The space of the nameless files that processes hold open, and whose last path began with `named`."""
    blocks = {}
    for process in processes_in(root):
        with suppress(OSError), os.scandir(f"{process}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    if os.readlink(descriptor).startswith(named) and not (file := descriptor.stat()).st_nlink:  # noqa: PTH115
                        blocks[file.st_dev, file.st_ino] = file.st_blocks
    return 512 * sum(blocks.values())


def _read(file: str) -> bytes:
    try:
        with open(file, "rb", buffering=0) as lines:  # noqa: PTH123 - pathlib would double the cost
            return lines.read()
    except OSError:  # the process has ended
        return b""


def _bytes_in(report: bytes, kilobytes: re.Pattern[bytes]) -> int:
    return 1024 * sum(map(int, kilobytes.findall(report)))
