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
    for pid, its_group in _marked(mark).items():
        if its_group != group:
            found |= _send(pid, number)
    return found


def is_running(group: int, mark: int) -> bool:
    """An orphan that has exited stays a zombie until init collects it, which in a container may be never."""
    if sys.platform == "linux" and mark:
        return any(map(_is_alive, _marked(mark)))
    return _send(-group, 0)


def kill_tree(group: int, mark: int) -> None:
    # A process may fork between being found and being killed.
    for _ in range(3):
        if not signal_tree(group, mark, signal.SIGKILL):
            return


def _marked(mark: int) -> dict[int, int]:
    """Each process with its group."""
    groups = {}
    if sys.platform == "linux" and mark:
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208 - pathlib is slow to import
            try:
                if resource.prlimit(pid, MARK_LIMIT)[0] == mark:
                    groups[pid] = os.getpgid(pid)
            except OSError:
                continue
    return groups


def _is_alive(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            return not stat.read().rpartition(b") ")[2].startswith(b"Z")
    except OSError:
        return False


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
        trees = {tree for tree in trees if is_running(*tree)}
    for tree in trees:
        kill_tree(*tree)


if __name__ == "__main__":
    main()
