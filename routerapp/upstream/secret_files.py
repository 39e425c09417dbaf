"""Reads the file of a `${file:/path}`, as Vault's agent or Kubernetes has written it."""

import os
import stat
from pathlib import Path

from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.sandbox.mounts import route_to
from routerapp.upstream.spec import Host, ServerSpec

MAX_BYTES = 64 * 1024
# /proc has the gateway's environment, and with it the settings that no `${VAR}` may name.
_KERNEL_FOLDERS = ("/proc", "/sys")


def content_of(path: str) -> bytes | str:
    """The file's bytes, or else why it cannot be read. It is quick enough to ask before each call."""
    try:
        # Opening a pipe would otherwise wait for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return "it is not a regular file"
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        return str(error.strerror)
    return content if len(content) <= MAX_BYTES else f"it is longer than {MAX_BYTES // 1024} KiB"


def check_path(path: str, host: Host) -> None:
    if not path.startswith("/"):
        raise _refusal(path, "its path is not absolute")
    real = Path(os.path.realpath(path))
    folders = (Path(os.path.realpath(folder)) for folder in (host.home, *_KERNEL_FOLDERS) if folder)
    files = map(os.path.realpath, host.private_paths)
    # SQLite's journal has the database's name and a suffix.
    if any(map(real.is_relative_to, folders)) or str(real).removesuffix("-wal") in files:
        raise _refusal(path, "the gateway keeps its own data there")


def check_not_writable(path: str, spec: ServerSpec) -> None:
    """A sandboxed server that could replace the file with a link could have the gateway read any other for it."""
    writable = [os.path.realpath(each) for each in (*spec.write_paths, spec.tenant_folder, spec.person_folder) if each]
    route = route_to(Path(path))
    if spec.sandbox and any(step.is_relative_to(folder) for step in (route.real, *route.links) for folder in writable):
        raise _refusal(path, "the server may write there. Keep the secret in another folder")


def text_of(path: str, content: bytes | str) -> str:
    """Without the byte order mark and the last line break, which editors and `echo` add."""
    if isinstance(content, str):
        raise _refusal(path, content)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise _refusal(path, "it is not UTF-8 text") from None
    if "\0" in text:
        raise _refusal(path, "it is not UTF-8 text")
    # A server that is given an empty key may ask for none.
    if not text.strip():
        raise _refusal(path, "it is empty")
    return text.replace("\r\n", "\n").strip()


def _refusal(path: str, reason: str) -> UpstreamError:
    return UpstreamError(f"Cannot read {path}: {reason}.")
