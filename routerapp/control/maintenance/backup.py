"""Packs a live SQLite home into one archive, which unpacks into a home that works."""

import io
import os
import tarfile
import tempfile
import time
from pathlib import Path

from django.conf import settings
from django.db import connection

from routerapp.control.actor import Actor
from routerapp.control.maintenance.archiving import add_folder
from routerapp.core.errors import ToolcribError
from tenants import keyring
from tenants.fields import check_keys
from tenants.homes import all_homes, kept_folders

_DATABASE = "toolcrib.sqlite3"


def back_up(actor: Actor, target: Path) -> list[str]:
    """The target appears whole or not at all, and never replaces a file. Returns warnings."""
    actor.require_operator("make a backup")
    if connection.vendor != "sqlite":
        raise ToolcribError(
            "This installation is on PostgreSQL. Back it up with `pg_dump --format=custom --file=FILE DATABASE_URL`, "
            f"and keep a copy of the secret key, of the encryption keys in {keyring.source()} and of {all_homes()}."
        )
    if target.exists():
        raise ToolcribError(f"{target} already exists. Name a new file.")
    if not target.parent.is_dir():
        raise ToolcribError(f"There is no folder {target.parent}.")
    if target.resolve().is_relative_to(all_homes().resolve()):
        raise ToolcribError(f"A backup holds {all_homes()}, so it cannot be saved there.")
    check_keys()
    warnings: list[str] = []
    with tempfile.TemporaryDirectory(prefix=".toolcrib-backup-", dir=target.parent) as scratch:
        _publish(_pack(Path(scratch).absolute(), warnings), target)
    return warnings


def _pack(scratch: Path, warnings: list[str]) -> Path:
    snapshot, draft = scratch / _DATABASE, scratch / "draft"
    with connection.cursor() as cursor:
        # One read transaction, which holds up no writer.
        cursor.execute("VACUUM INTO %s", [str(snapshot)])
    snapshot.chmod(0o600)
    draft.touch(mode=0o600)
    with draft.open("wb") as file:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
            archive.add(snapshot, _DATABASE)
            # After the snapshot: a rotation keeps the old keys, so these open everything in it.
            for name, content in _secrets().items():
                archive.addfile(_private_member(name, len(content)), io.BytesIO(content))
            for folder in kept_folders():
                warnings += add_folder(archive, folder, settings.TOOLCRIB_HOME, scratch)
        file.flush()
        os.fsync(file.fileno())
    return draft


def _secrets() -> dict[str, bytes]:
    """The keys in use, even those that come from the environment, and the home's `.env`."""
    keys = "".join(f"{key}\n" for key in keyring.key_texts())
    files = {"secret.key": settings.SECRET_KEY.encode(), keyring.key_file().name: keys.encode()}
    dotenv = settings.TOOLCRIB_HOME / ".env"
    return files | ({dotenv.name: dotenv.read_bytes()} if dotenv.exists() else {})


def _private_member(name: str, size: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, int(time.time())
    member.uid, member.gid = os.getuid(), os.getgid()
    return member


def _publish(draft: Path, target: Path) -> None:
    target.touch(mode=0o600, exist_ok=False)  # another backup may have taken the name meanwhile
    draft.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
