"""A home folder and a database of their own, the commands that act on them, and real gateways that serve them.

With TEST_POSTGRES_URL and TEST_REDIS_URL set, installations use those servers.
"""

import atexit
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from tests.harness.databases import ROOT, copy_sqlite, postgres_database
from tests.harness.forking import Forked
from tests.harness.tenant import Tenant
from tests.harness.waiting import PATIENCE_SECONDS, eventually

TOOLCRIB = [sys.executable, "-m", "routerapp"]
_CONSOLE = [sys.executable, "-m", "tests.harness.console"]
# Without bytecode, every process would compile the whole project as it starts.
_NOT_INHERITED = ("TOOLCRIB_", "PYTHONDONTWRITEBYTECODE")


class Installation:
    """Settings are given without their prefix. An empty one is unset: DATABASE_URL="" is always SQLite.

    Its database is a copy of a migrated one. With `migrated=False` it is empty, and the home folder does not exist.
    With `from_wheel=True` it runs the built package rather than the checkout.
    With `shared=True` its commands keep one connection, since no test may move or stop a database that others use.
    """

    # Sample servers write records beside the test, and must run without bubblewrap. So `add` and `import` get
    # --no-sandbox, unless they choose for themselves or a test of the default sets this.
    sandboxes = False

    def __init__(self, folder, migrated=True, from_wheel=False, shared=False, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.home = self.folder / "home"
        self._cleanup = ExitStack()
        self._console = None
        self._console_command = [*_CONSOLE, "--stay-connected"] if shared else _CONSOLE
        self._turn = threading.Lock()
        if "DATABASE_URL" not in settings and (server := os.environ.get("TEST_POSTGRES_URL")):
            settings["DATABASE_URL"] = self._cleanup.enter_context(postgres_database(server, migrated))
        elif migrated and not settings.get("DATABASE_URL"):
            self.home.mkdir(mode=0o700)
            copy_sqlite(self.home / "toolcrib.sqlite3")
        defaults = {"REDIS_URL": os.environ.get("TEST_REDIS_URL", ""), "EMBEDDING_MODEL": "none", "PROBE_SECONDS": 0}
        defaults["WATCH_SECONDS"] = 0  # or a check on a timer could clear a status, or add a request, in mid-test
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.env |= _variables({"HOME": self.home, **defaults, **settings}) | {"PYTHONPATH": str(ROOT)}
        if from_wheel:
            self.env["PYTHONPATH"] = os.pathsep.join([str(_unpacked_wheel()), str(ROOT)])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def cli(self, *arguments, input=None):
        """The output of a command that must succeed."""
        done = self.attempt(*arguments, input=input)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json"))

    def attempt(self, *arguments, input=None):
        """Runs in a process that outlasts the command. `run` starts a fresh one."""
        with self._turn:
            self._console = self._console or self.start(self._console_command)
            print(json.dumps([self._words(arguments), input]), file=self._console.stdin, flush=True)
            return subprocess.CompletedProcess(arguments, *json.loads(self._console.stdout.readline()))

    def run(self, *arguments, input=None, check=False, **options):
        process = self.start([*TOOLCRIB, *self._words(arguments)], stderr=subprocess.PIPE, **options)
        output = process.communicate(input, timeout=2 * PATIENCE_SECONDS)
        assert not (check and process.returncode), output
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def _words(self, arguments):
        words = [*map(str, arguments)]
        at = 2 if words[:1] in (["-t"], ["--tenant"]) else 0
        says = any(word in ("--sandbox", "--no-sandbox", "--from", "--help") for word in _options_in(words))
        says |= "--" not in words and any("://" in word for word in words)
        if words[at : at + 1] in (["add"], ["import"]) and not (says or self.sandboxes):
            words.insert(at + 1, "--no-sandbox")
        return words

    def start(self, command, forked=True, **options):
        """A process that ends with this installation. With `forked=False`, Python itself starts anew."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        options = {"env": self.env, "cwd": self.folder, **pipes, **options}
        command = [*map(str, command)]
        begin = Forked if forked and command[:2] == [sys.executable, "-m"] else subprocess.Popen
        process = self._cleanup.enter_context(begin(command, **options))
        self._cleanup.callback(_end, process)
        return process

    def serve(self, *options, port=0, command=TOOLCRIB, **settings):
        gateway = Gateway(self, [*command, "serve", "--port", port, *options], self.env | _variables(settings))
        self._cleanup.callback(gateway.http.close)
        return gateway

    def stored_bytes(self):
        """All that someone who copies the database would get."""
        if url := self.env.get("TOOLCRIB_DATABASE_URL"):
            return subprocess.run(["pg_dump", url], capture_output=True, check=True).stdout
        return b"".join(path.read_bytes() for path in self.home.glob("toolcrib.sqlite3*"))


class Gateway:
    def __init__(self, installation, command, env):
        self.installation = installation
        self._files = installation.folder / f"gateway-{secrets.token_hex(4)}"
        with self._files.with_suffix(".out").open("w") as out, self._files.with_suffix(".log").open("w") as log:
            self.process = installation.start(command, env=env, stdout=out, stderr=log)
        self.url = eventually(self._address)
        self.port = urlsplit(self.url).port
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE_SECONDS, trust_env=False, limits=httpx.Limits())
        self.http.get("/t/-/mcp")  # uvicorn announces itself before it accepts

    @property
    def output(self):
        return self._files.with_suffix(".out").read_text()

    @property
    def log(self):
        return self._files.with_suffix(".log").read_text()

    @property
    def admin_password(self):
        """Of the user admin, if this was the installation's first gateway."""
        return re.search(r"Password: +(\S+)", self.output)[1]

    def new_tenant(self, *options):
        return Tenant(self, *options)

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _address(self):
        assert self.process.poll() is None, self.log
        found = re.search(r"listening on (\S+)\n", self.output)
        return found and found[1]


def _options_in(words):
    return words[: words.index("--")] if "--" in words else words


def _variables(settings):
    return {f"TOOLCRIB_{name}": str(value) for name, value in settings.items()}


def _end(process):
    process.terminate()
    try:
        process.wait(PATIENCE_SECONDS)
    finally:
        process.kill()


@cache
def _unpacked_wheel():
    folder = Path(tempfile.mkdtemp(prefix="toolcrib-tests-"))
    atexit.register(shutil.rmtree, folder)
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, capture_output=True, check=True)
    shutil.unpack_archive(next(folder.glob("*.whl")), folder, "zip")
    return folder
