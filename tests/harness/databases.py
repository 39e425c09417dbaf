"""Copies of one migrated database. It is kept under .cache, so migrations run again only when they change.

PostgreSQL's is kept as a dump, so that no database stays on the server after a run.
"""

import atexit
import fcntl
import hashlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache" / "databases"
# The constraints and the settings choose the libraries' migrations.
_MADE_FROM = ("tenants/migrations/*.py", "constraints.txt", "config/settings.py", "routerapp/store/installation.py")
_ABANDONED = """
    SELECT datname FROM pg_database WHERE datname ~ '^toolcrib_test_[0-9]+_[0-9a-f]+$'
    AND split_part(datname, '_', 3) NOT IN (SELECT pid::text FROM pg_stat_activity)
"""


def migrated_sqlite():
    return _cached("sqlite3", _write_sqlite)


def copy_sqlite(target):
    shutil.copy(migrated_sqlite(), target)


def copy_postgres(server, url):
    """Into an empty database of that server."""
    dump = _cached("sql", lambda target: _write_dump(server, target))
    restore = ["psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file", dump, url]
    subprocess.run(restore, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def postgres_database(server, migrated=True):
    """The URL of a new database, which is dropped afterwards."""
    connection = _connection_to(server)
    name = f"toolcrib_test_{connection.info.backend_pid}_{secrets.token_hex(4)}"
    connection.execute(f"CREATE DATABASE {name} TEMPLATE {_template_on(server) if migrated else 'template1'}")
    try:
        yield urlsplit(server)._replace(path=f"/{name}").geturl()
    finally:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def name_in(url):
    return urlsplit(url).path.removeprefix("/")


@cache
def _connection_to(server):
    """It lasts as long as this process, whose databases bear its id. Those of a run that was killed are dropped."""
    import psycopg

    connection = psycopg.connect(server, autocommit=True)
    atexit.register(connection.close)
    for (name,) in connection.execute(_ABANDONED).fetchall():
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
    return connection


@cache
def _template_on(server):
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    url = until_exit.enter_context(postgres_database(server, migrated=False))
    copy_postgres(server, url)
    return name_in(url)


def _cached(suffix, write):
    path = CACHE / f"{_digest()}.{suffix}"
    if path.exists():
        return path
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{path.name}.lock").open("w") as lock, tempfile.TemporaryDirectory(dir=CACHE) as folder:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            draft = Path(folder) / "draft"
            write(draft)
            draft.rename(path)
    return path


@cache
def _digest():
    files = [file for pattern in _MADE_FROM for file in sorted(ROOT.glob(pattern))]
    return hashlib.sha256(b"".join(file.name.encode() + file.read_bytes() for file in files)).hexdigest()[:16]


def _write_sqlite(target):
    _migrate(f"sqlite:///{target}")


def _write_dump(server, target):
    with postgres_database(server, migrated=False) as url:
        _migrate(url)
        subprocess.run(["pg_dump", "--no-owner", "--no-privileges", "--file", target, url], check=True)


def _migrate(url):
    """As a user's first command does."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("TOOLCRIB_")}
    with tempfile.TemporaryDirectory(prefix="toolcrib-tests-") as home:
        env |= {"TOOLCRIB_HOME": home, "TOOLCRIB_DATABASE_URL": url}
        command = [sys.executable, "-m", "routerapp", "list"]
        done = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
