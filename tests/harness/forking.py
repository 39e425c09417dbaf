"""Starts `python -m MODULE` by forking a process that has imported the libraries, which saves seconds each time.

The project's own modules are never imported ahead, so they load as in any new process, under its own settings.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

# None of these reads the environment or installs an event loop when it is imported.
_LIBRARIES = """
    click.testing cryptography.fernet cryptography.x509 django.contrib.admin django.core.handlers.asgi
    django.core.management django.db.migrations.executor django.template.defaulttags environ
    aiohttp httpx httpx2 jsonschema_rs
    limits.aio.strategies mcp rich.table twisted.internet.asyncioreactor twisted.internet.endpoints twisted.web.http
    uvicorn wcmatch.fnmatch django.test h11 httpcore2 pycparser
    cffi django.contrib.sitemaps django.contrib.syndication.views django.db.backends.sqlite3.base django_stubs_ext
    dotenv hyperlink jmespath jwcrypto.jwt oauthlib.oauth2 oauthlib.openid platformdirs requests tomllib uvloop
"""
_EXTRAS = "psycopg redis.asyncio"
_turn = threading.Lock()
_exit_status = None


class Forked(subprocess.Popen):
    """The process is not the test's child, so its parent reports its id and its exit status on a socket."""

    def _execute_child(self, args, executable, preexec_fn, close_fds, pass_fds, cwd, env, _1, _2, shell, *more):
        pipes = more[:6]
        its_ends = (pipes[0], pipes[3], pipes[5])
        self._reports, theirs = socket.socketpair()
        with theirs, _turn:
            streams = [inherited if given == -1 else given for inherited, given in enumerate(its_ends)]
            socket.send_fds(_server(), [b"."], [theirs.fileno(), *streams])
        self._reports.sendall(json.dumps([args[2:], str(cwd), {name: str(env[name]) for name in env}]).encode())
        self._reports.shutdown(socket.SHUT_WR)
        self._close_pipe_fds(*pipes)
        self.pid = self._read_number()

    def poll(self):
        return self._status_within(0)

    def wait(self, timeout=None):
        if self._status_within(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def _status_within(self, seconds):
        if self.returncode is None and select.select([self._reports], [], [], seconds)[0]:
            with self._reports:
                self.returncode = self._read_number()
        return self.returncode

    def _read_number(self):
        return int.from_bytes(self._reports.recv(4, socket.MSG_WAITALL), signed=True)


@cache
def _server():
    """The socket of the process that forks. It ends when this socket closes."""
    ours, theirs = socket.socketpair()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with theirs:
        command = [sys.executable, "-P", Path(__file__), str(theirs.fileno())]
        process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()])
    atexit.register(process.communicate)
    atexit.register(ours.close)
    return ours


def _serve(requests):
    """Returns only in a new process, with what it is to run."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return _fork_and_report(socket.socket(fileno=descriptors[0]), descriptors[1:])
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def _fork_and_report(reports, streams):
    request = json.loads(b"".join(iter(lambda: reports.recv(65_536), b"")))
    pid = os.fork()
    for number, descriptor in enumerate(streams):
        if pid == 0:
            os.dup2(descriptor, number)
        os.close(descriptor)
    if pid == 0:
        reports.close()
        return request
    try:
        reports.sendall(pid.to_bytes(4))
        reports.sendall(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]).to_bytes(4, signed=True))
    finally:
        os._exit(0)


def _run(arguments, cwd, env):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = [cwd, *env["PYTHONPATH"].split(os.pathsep)]
    for number, name, mode in ((0, "stdin", "r"), (1, "stdout", "w"), (2, "stderr", "w")):
        errors = "backslashreplace" if name == "stderr" else "surrogateescape"
        stream = open(number, mode, buffering=1, errors=errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it in a background job
    sys.argv[:] = arguments
    global _exit_status
    try:
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
    except SystemExit as end:
        _exit_status = end.code
        raise


def _exit_at_once():
    """The last exit handler. Freeing the libraries' objects would copy each page that is shared with the parent."""
    if isinstance(_exit_status, int):
        with suppress(OSError, ValueError):  # Python then reports it, as in any process
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(_exit_status)


if __name__ == "__main__":
    atexit.register(_exit_at_once)
    gc.disable()
    for library in _LIBRARIES.split():
        import_module(library)
    for library in _EXTRAS.split():
        with suppress(ImportError):
            import_module(library)
    # At full strength, each gateway's first admin and each login would cost over a second.
    import_module("django.contrib.auth.hashers").PBKDF2PasswordHasher.iterations = 1000
    gc.freeze()
    gc.enable()
    _run(*_serve(socket.socket(fileno=int(sys.argv[1]))))
