"""What a server that failed may have lacked, and how to grant it."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from routerapp.core.confinement.hosts import allowing
from routerapp.upstream.errors import SandboxError
from routerapp.upstream.sandbox.mounts import Mounts, route_to_given
from routerapp.upstream.sandbox.network.contacts import Outcome
from routerapp.upstream.spec import Host, ServerSpec

_PATH = re.compile(r"""(?<=')/[^'\n]+(?=')|(?<=")/[^"\n]+(?=")|(?<![\w/.:])/[\w.@+-][\w./@+-]*(?<!\.)""")
_READ_ONLY = re.compile(r"read-?only|EROFS", re.IGNORECASE)
_MOST_NAMED = 3


def about_hosts(spec: ServerSpec, contacts: Mapping[str, Outcome]) -> Iterator[str]:
    def last(wanted: Outcome) -> list[str]:
        return [host for host, outcome in contacts.items() if outcome is wanted][-_MOST_NAMED:]

    if refused := last(Outcome.REFUSED):
        hosts = allowing(refused, spec.allow_hosts, spec.network)
        options = ([] if spec.network else ["--network"]) + [word for host in hosts for word in ("--allow-host", host)]
        yield f"Its sandbox refused it {', '.join(refused)}. An operator can allow that with {shlex.join(options)}."
    if unreachable := last(Outcome.UNREACHABLE):
        yield f"The gateway could not connect it to {', '.join(unreachable)}."


def about_paths(spec: ServerSpec, host: Host, mounts: Mounts, stderr: str) -> Iterator[str]:
    """Of the last path in its errors that the host has, and that the sandbox hides or keeps read-only."""
    for line in reversed(stderr.splitlines()):
        is_write = bool(_READ_ONLY.search(line))
        for text in reversed(_PATH.findall(line)):
            # A file that could not be written may not be there yet.
            path = Path(text).parent if is_write and not os.path.isdir(text) else Path(text)  # noqa: PTH112
            if not _can_be_given(path, host):
                continue
            if is_write and not mounts.is_writable(path.resolve()):
                yield f"Its sandbox may not change {path}. {_grant('--write-path', spec.write_paths, path)}"
                return
            if not mounts.shows(path):
                yield f"Its sandbox does not show {path}. {_grant('--read-path', spec.read_paths, path)}"
                return


def _can_be_given(path: Path, host: Host) -> bool:
    try:
        return route_to_given(str(path), host).real not in (Path("/"), Path("/tmp"))
    except SandboxError:
        return False


def _grant(option: str, given: tuple[str, ...], path: Path) -> str:
    """The option replaces the list."""
    words = [word for each in (*given, str(path)) for word in (option, each)]
    return f"An operator can grant that with {shlex.join(words)}."
