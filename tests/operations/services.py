"""PostgreSQL, Redis and nginx of the tests' own, on free loopback ports, which a test may stop, freeze and start."""

import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from tests.harness.installation import ROOT
from tests.harness.waiting import PATIENCE_SECONDS, eventually

# Below the ports that the system gives out, which another test could get before the service has started.
_ports = itertools.count(20_000 + secrets.randbelow(12_000))


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This test needs {what}.")
    return found


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(_ports))) as probe:
            return probe.getsockname()[1]


class Service:
    stop_signal = signal.SIGTERM

    def __init__(self):
        # Not under pytest's folder, which only its owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="toolcrib-service-"))
        self.port = free_port()
        self.run_as = {}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command(), cwd=self.folder, stdout=log, stderr=log, **self.run_as)

        def is_up():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return self.answers()

        eventually(is_up)

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(PATIENCE_SECONDS)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections are still accepted, and nothing is answered."""
        server = psutil.Process(self.process.pid)
        with suspended([server]), suspended(server.children()):
            yield


@contextmanager
def suspended(processes):
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


class Postgres(Service):
    # Its "immediate" shutdown, which is a crash.
    stop_signal = signal.SIGQUIT

    def __init__(self):
        require(find_spec("psycopg"), "the postgres extra")
        debians = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = shutil.which("initdb", path=os.pathsep.join([*debians, os.environ["PATH"]]))
        self.bin = Path(require(initdb, "PostgreSQL's initdb")).resolve().parent
        super().__init__()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "nobody")
            self.run_as = {"user": "nobody"}
        create = [initdb, "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "data"]
        subprocess.run(create, cwd=self.folder, capture_output=True, check=True, **self.run_as)
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"

    def command(self):
        # Without fsync a commit still outlasts the server's crash, though not the machine's.
        return [self.bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]

    def answers(self):
        ask = [self.bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        return subprocess.run(ask).returncode == 0

    def query(self, sql, url=None):
        import psycopg

        with psycopg.connect(url or self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None


class PgBouncer(Service):
    """In transaction mode, taking its sessions in turn, so that whatever counts on keeping one fails."""

    def __init__(self, postgres):
        require(shutil.which("pgbouncer"), "pgbouncer")
        super().__init__()
        self.run_as = postgres.run_as
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 3\nmin_pool_size = 3\n"
        )

    def command(self):
        return ["pgbouncer", "pgbouncer.ini"]


class Redis(Service):
    def __init__(self):
        require(find_spec("channels_redis"), "the redis extra")
        require(shutil.which("redis-server"), "redis-server")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]


class Nginx(Service):
    def __init__(self, sub_path=False):
        require(shutil.which("nginx") and shutil.which("openssl"), "nginx and openssl")
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"
        self.worker_ports = [free_port(), free_port()]
        self.folder.chmod(0o711)  # under root its workers run as nobody, and keep large bodies here
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout privkey.pem -out fullchain.pem -subj /CN=test"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*certify.split(), *names], cwd=self.folder, capture_output=True, check=True)
        changes = {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            ":8001;": f":{self.worker_ports[0]};",
            ":8002;": f":{self.worker_ports[1]};",
            "/etc/ssl/toolcrib": str(self.folder),
        }
        if sub_path:
            changes |= {"location / {": "", "# location ~": "location ~"}
        site = (ROOT / "deploy" / "nginx.conf").read_text()
        for shipped, ours in changes.items():
            assert shipped in site
            site = site.replace(shipped, ours)
        folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        main = f"daemon off; pid pid; events {{}} http {{ access_log off; root {self.folder}/none; {folders}\n{site}}}"
        (self.folder / "nginx.conf").write_text(main)

    def command(self):
        return ["nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
