"""Ends process trees. As a program, it ends those of a gateway that was killed. Standard library only.

A tree is a process group and, on Linux, every process that carries the group's mark. The mark is a random value for
a resource limit that the kernel no longer enforces. Descendants inherit it even if they start their own session,
clear their environment or outlive their parent.
"""

import os
import resource
import signal
import sys
import time

MARK_LIMIT = 10  # RLIMIT_LOCKS, which the resource module does not name
GRACE_SECONDS = 1.0
POLL_SECONDS = 0.02


def signal_tree(group: int, mark: int, number: int) -> bool:
    """Returns whether any process was there. A mark of 0 means none."""
    found = _send(-group, number)
    for pid in _strays(group, mark):
        found |= _send(pid, number)
    return found


def kill_tree(group: int, mark: int) -> None:
    # A process may fork between being found and being killed.
    for _ in range(3):
        if not signal_tree(group, mark, signal.SIGKILL):
            return


def _strays(group: int, mark: int) -> list[int]:
    strays = []
    if sys.platform == "linux" and mark:
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208 - pathlib is slow to import
            try:
                if resource.prlimit(pid, MARK_LIMIT)[0] == mark and os.getpgid(pid) != group:
                    strays.append(pid)
            except OSError:
                continue
    return strays


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def main() -> None:
    """Each line of input is `+ GROUP MARK` or `- GROUP MARK`. It ends when the gateway does, however that happens."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    trees = set()
    for line in sys.stdin:
        change, group, mark = line.split()
        if change == "+":
            trees.add((int(group), int(mark)))
        else:
            trees.discard((int(group), int(mark)))
    trees = {tree for tree in trees if signal_tree(*tree, signal.SIGTERM)}
    deadline = time.monotonic() + GRACE_SECONDS
    while trees and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        trees = {tree for tree in trees if signal_tree(*tree, 0)}
    for tree in trees:
        kill_tree(*tree)


if __name__ == "__main__":
    main()
