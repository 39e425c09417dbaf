"""Starts a server on loopback, and reads what it uses."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

ECHO = [sys.executable, str(Path(__file__).with_name("echo.py"))]
_START_SECONDS = 120


class Server:
    def __init__(self, pid: int) -> None:
        self.process = psutil.Process(pid)

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._own())

    def megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self._own()) / 1e6

    def upstreams(self) -> list[psutil.Process]:
        return [child for child in self.process.children(recursive=True) if child.cmdline()[:2] == ECHO]

    def _own(self) -> set[psutil.Process]:
        return {self.process, *self.process.children(recursive=True)}.difference(self.upstreams())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def listening(command: Sequence[object], port: int, folder: Path, env: Mapping[str, str]) -> Iterator[Server]:
    log = folder / f"{port}.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*map(str, command)], stdin=subprocess.PIPE, stdout=output, stderr=output, cwd=folder, env=env
        ) as process,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _accepts(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield Server(process.pid)
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
