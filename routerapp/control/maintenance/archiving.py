"""Adds a folder that running servers can write to an archive.

Each file is opened through its folder's descriptor and no link is followed, so a server that swaps a folder for a link
cannot draw the host's files into its home.
"""

import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

_DEEPEST = 200


def add_folder(archive: tarfile.TarFile, folder: Path, root: Path, scratch: Path) -> list[str]:
    """Under its path from `root`. Returns a warning for each file that could not be read."""
    try:
        parent = os.open(folder.parent, os.O_RDONLY)
    except FileNotFoundError:
        return []  # its server has just been removed
    try:
        return list(_add(archive, parent, folder.relative_to(root), scratch))
    finally:
        os.close(parent)


def _add(archive: tarfile.TarFile, parent: int, path: Path, scratch: Path) -> Iterator[str]:
    try:
        status = os.stat(path.name, dir_fd=parent, follow_symlinks=False)
        target = os.readlink(path.name, dir_fd=parent) if stat.S_ISLNK(status.st_mode) else ""
        # Sockets and pipes hold no data.
        has_data = stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)
        opened = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent) if has_data else None
    except FileNotFoundError:
        return  # its server has just removed it
    except OSError as error:
        yield f"{str(path)!r} was left out: {error.strerror}."
        return
    if opened is not None:
        yield from _add_open(archive, opened, path, scratch)
    elif target:
        link = _member(path, status, tarfile.SYMTYPE)
        link.linkname = target
        archive.addfile(link)


def _add_open(archive: tarfile.TarFile, descriptor: int, path: Path, scratch: Path) -> Iterator[str]:
    try:
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            _add_file(archive, descriptor, _member(path, status, tarfile.REGTYPE), scratch)
        elif len(path.parts) > _DEEPEST:
            yield f"{str(path)!r} was left out: it is more than {_DEEPEST} folders deep."
        elif stat.S_ISDIR(status.st_mode):
            archive.addfile(_member(path, status, tarfile.DIRTYPE))
            for name in sorted(os.listdir(descriptor)):
                yield from _add(archive, descriptor, path / name, scratch)
    finally:
        os.close(descriptor)


def _add_file(archive: tarfile.TarFile, descriptor: int, member: tarfile.TarInfo, scratch: Path) -> None:
    """From a copy, since an archive gives a file's size first, and the file may shrink while it is read."""
    with (
        os.fdopen(descriptor, "rb", closefd=False) as file,
        tempfile.SpooledTemporaryFile(2**20, dir=str(scratch)) as copy,
    ):
        shutil.copyfileobj(file, copy)
        member.size = copy.tell()
        copy.seek(0)
        archive.addfile(member, copy)


def _member(path: Path, status: os.stat_result, kind: bytes) -> tarfile.TarInfo:
    member = tarfile.TarInfo(str(path))
    member.type, member.mtime = kind, int(status.st_mtime)
    member.mode = status.st_mode & 0o777  # never set-user-ID
    member.uid, member.gid = status.st_uid, status.st_gid
    return member
