"""Who and where a sandboxed server is: its user, and the files in /etc that it has its own versions of."""

import os
import pwd
from pathlib import Path

from routerapp.upstream.sandbox.mounts import HOME

HOSTNAME = "sandbox"

_ORDINARY_USER = 1000


def user_id() -> int:
    """The gateway's own, unless that is root's: Chromium and PostgreSQL refuse to run as root."""
    return os.getuid() or _ORDINARY_USER


def own_files(*, host_network: bool) -> dict[Path, str]:
    """Each with its text."""
    files = {"passwd": _passwd()}
    if not host_network:
        files["resolv.conf"] = "nameserver 127.0.0.1\n"
        files["hosts"] = f"127.0.0.1 localhost {HOSTNAME}\n"
        files["nsswitch.conf"] = "passwd: files\ngroup: files\nhosts: files dns\n"
    return {Path("/etc", name): text for name, text in files.items()}


def _passwd() -> str:
    """Java, ssh and Node's `os.userInfo()` take the home from here, and not from $HOME."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = "toolcrib"
    return f"{name}:x:{user_id()}:{os.getgid()}::{HOME}:/bin/sh\n"
