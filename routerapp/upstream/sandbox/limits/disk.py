"""What a sandbox stores, and the room that the gateway keeps for itself on the same disk.

Measuring a home is slow, so that is done only when the disk's free space has fallen by enough to matter.
"""

import math
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from routerapp.core.confinement.sizes import parse_size
from routerapp.core.limits import MIB
from routerapp.upstream.errors import SandboxError
from routerapp.upstream.sandbox.limits.processes import bytes_used, deleted_bytes
from routerapp.upstream.sandbox.mounts import HOME

# With less free than this, or than a quarter of a small disk, a sandbox that goes on writing is stopped.
_FLOOR_BYTES = 256 * MIB
# One write can fill a disk between two looks. Deleting a file of this size then gives the gateway room.
_RESERVE_BYTES = 32 * MIB
_FASTEST_BYTES_A_SECOND = 2000 * MIB
_REMEASURE_SECONDS = 300
_FILLED = "it was filling the gateway's disk. It starts again once there is room."


class DiskMeter:
    """Raises `SandboxError` if this home filled the disk, and the disk is still full."""

    def __init__(self, bubblewrap: str, home: Path, disk_limit: str) -> None:
        if not (du := shutil.which("du") or shutil.which("du", path=os.defpath)):
            raise SandboxError("The sandbox needs du to measure its home. Install coreutils.")
        # The capability lets it into folders that the server has made unreadable.
        self._du = [bubblewrap, "--unshare-user", "--cap-add", "CAP_DAC_READ_SEARCH", "--ro-bind", "/", "/", du]
        self._home = home
        self._limit, self._most_bytes = disk_limit, parse_size(disk_limit)
        self._reserve = home.parent.parent / ".reserve"
        self._mark = home.with_name(f".full-{home.name}")
        disk = os.statvfs(home)
        self._floor = min(_FLOOR_BYTES, disk.f_blocks * disk.f_frsize // 4)
        self._room = self._room_then = self._room_now()
        self._fallen = self._used = self._used_with_room = 0
        self._measured_at, self._measuring_seconds = -math.inf, 0.0
        # The sandbox's root as the gateway sees it, while it runs.
        self.root: Path | None = None
        if self._room > 0:
            self._mark.unlink(missing_ok=True)
            self._keep_reserve()
        elif self._mark.exists():
            raise SandboxError(f"The server was stopped, because {_FILLED}")
        if self._room < self._most_bytes:  # it could fill the disk before the first look
            self._measure()
            self._used_with_room = self._used

    @property
    def interval(self) -> float:
        return min(max(self._room / _FASTEST_BYTES_A_SECOND, 0.02), 0.2)

    @property
    def is_low(self) -> bool:
        return self._room_now() <= 0

    def excess(self) -> str | None:
        before, self._room = self._room, self._room_now()
        self._fallen += max(before - self._room, 0)  # a rise may be another's doing
        in_tmp = _bytes_in_own_tmp(self.root) if self.root else 0
        if self._needs_measuring(in_tmp):
            self._measure()
        if self._room <= 0 and self._used > self._used_with_room + MIB:
            return _FILLED
        if self._used + in_tmp > self._most_bytes:
            return (
                f"its home and /tmp passed their disk limit of {self._limit}. An operator can raise that with "
                f"--disk-limit, or delete files from sandboxes/{self._home.parent.name}/{self._home.name}."
            )
        return None

    def make_room(self) -> None:
        """For after a sandbox was stopped for what it stores, when it can no longer take the room."""
        if self.is_low:
            with suppress(OSError):
                self._reserve.unlink(missing_ok=True)
                self._mark.touch()

    def _needs_measuring(self, in_tmp: int) -> bool:
        age = time.monotonic() - self._measured_at
        could_have_passed = self._fallen > min(self._most_bytes - self._used - in_tmp, max(self._room_then, MIB))
        # On a tight disk the figure is kept fresh, so that earlier growth is not blamed when another fills it.
        is_stale = self._room < self._most_bytes and self._fallen > MIB and age > 100 * self._measuring_seconds
        return could_have_passed or is_stale or age > _REMEASURE_SECONDS

    def _room_now(self) -> int:
        """Above the floor. A disk that is out of inodes is as full as one that is out of blocks."""
        disk = os.statvfs(self._home)
        blocks = min(disk.f_bavail, disk.f_favail * 4) if disk.f_files else disk.f_bavail
        return blocks * disk.f_frsize - self._floor

    def _keep_reserve(self) -> None:
        size = min(_RESERVE_BYTES, self._floor // 2)
        with suppress(OSError), self._reserve.open("ab") as file:
            if file.tell() < size < self._room:
                os.posix_fallocate(file.fileno(), 0, size)

    def _measure(self) -> None:
        self._room_then, self._measured_at = self._room, time.monotonic()
        self._used = self._size_of_home() + (deleted_bytes(self.root, f"{HOME}/") if self.root else 0)
        self._room, self._measuring_seconds = self._room_now(), time.monotonic() - self._measured_at
        self._fallen = max(self._room_then - self._room, 0)
        if self._room > 0:
            self._used_with_room = self._used

    def _size_of_home(self) -> int:
        done = subprocess.run([*self._du, "-sk", self._home], capture_output=True, check=False)
        return 1024 * int(done.stdout.split()[0]) if done.stdout else 0  # a home that is gone has no size


def _bytes_in_own_tmp(root: Path) -> int:
    """A server that was given the host's /tmp has none of its own, and that disk holds others' files."""
    tmp = root / "tmp"
    return 0 if tmp.stat().st_dev == Path("/tmp").stat().st_dev else bytes_used(tmp)
