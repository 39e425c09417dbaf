"""Starts the sample upstream, whose tools and options are described in sample/__main__.py.

command, *args = stdio_command("--era", "stateless")

with http_server("--transport", "sse", "--record", path) as server:
    server.url
"""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

SAMPLE = Path(__file__).parent / "sample"


@dataclass
class HttpServer:
    url: str
    process: subprocess.Popen

    @property
    def port(self):
        return urlsplit(self.url).port

    def stop(self):
        self.process.kill()
        self.process.wait()


class Download:
    """A command that, like a first `npx`, runs its server only after `finish`."""

    def __init__(self, folder, name="npx"):
        self._script, self._done, self._log = folder / name, folder / f"{name}.done", folder / f"{name}.pids"
        self._log.touch()
        self._script.write_text(
            '#!/bin/sh\necho $$ >> "$0.pids"\necho Downloading >&2\n'
            'until [ -e "$0.done" ]; do sleep 0.05; done\nexec "$@"\n'
        )
        self._script.chmod(0o755)

    @property
    def pids(self):
        return self._log.read_text().split()

    def command(self, *options):
        return [str(self._script), *stdio_command(*options)]

    def finish(self):
        self._done.touch()


def stdio_command(*options):
    return [sys.executable, "-S", str(SAMPLE), *map(str, options)]


def http_server(*options):
    """Streamable HTTP with JSON answers, unless the options say otherwise."""
    return serving(stdio_command("--transport", "http", *options))


@contextmanager
def serving(command):
    """Run a program that prints its URL once it listens."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        server = HttpServer(process.stdout.readline().strip(), process)
        try:
            assert server.url.startswith("http"), f"{command} did not start"
            yield server
        finally:
            server.stop()


def recorded(path, method=None):
    """The messages that a server started with `--record PATH` has received so far."""
    lines = Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []
    return [message for message in map(json.loads, lines) if method in (None, message.get("method"))]


def text_of(result):
    return result["content"][0]["text"]


def environment_of(client, server="sample"):
    """The variables that a sample server was given, credentials included."""
    backwards = json.loads(text_of(client.invoke("env", {"backwards": True}, server=server)))
    return {name: value[::-1] for name, value in backwards.items()}


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
