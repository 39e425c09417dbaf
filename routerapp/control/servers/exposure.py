"""Warns of what a local server can reach: the gateway's home folder, or other paths than its settings suggest."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from routerapp.core.masking import mask_arguments
from routerapp.store.specs import this_host
from routerapp.upstream.errors import SandboxError, UpstreamError
from routerapp.upstream.sandbox.mounts import route_to_given
from routerapp.upstream.spec import ServerSpec
from routerapp.upstream.variables import expand
from tenants.models import Server
from tenants.models.server_settings import AbstractServer
from tenants.setting import names_of

HOME_REMEDY = "Sandbox it, give it a narrower folder, or move the home with TOOLCRIB_HOME."


def reach_warnings(server: AbstractServer, changed: Collection[str], label: Callable[[str], str]) -> list[str]:
    """For the operator who has changed these settings."""
    warnings = []
    if {"args", "cwd", "roots", "sandbox"} & set(changed) and (reaches_home := home_warning(server)):
        warnings.append(f"{reaches_home} {HOME_REMEDY}")
    if set(names_of(Server, section=Server.Section.SANDBOX)) & set(changed):
        warnings += sandbox_warnings(server, label)
    return warnings


def home_warning(server: AbstractServer) -> str | None:
    """It reads paths and confines nothing: a command can open whatever the gateway's user can."""
    if server.transport != Server.Transport.STDIO or server.sandbox:
        return None
    cwd = _expanded(server.cwd)
    # What to call it, the path, and the folder that a relative path starts from.
    given = [(f"working folder {server.cwd}", cwd, "")]
    given += [(f"root {root}", _expanded(root), cwd) for root in server.roots]
    for shown, argument, previous in zip(mask_arguments(server.args), server.args, ["", *server.args], strict=False):
        given += [(f"argument {shown}", path, cwd) for path in _paths_in(_expanded(argument), previous == "-c")]
    reaching = dict.fromkeys(name for name, path, start in given if path and _reaches_home(path, start))
    if not reaching:
        return None
    return (
        f"{server.name} reaches the gateway's home folder, {settings.TOOLCRIB_HOME}, through its "
        f"{' and '.join(reaching)}. Whoever can call its tools may be able to read the database and every secret."
    )


def sandbox_warnings(server: AbstractServer, label: Callable[[str], str] = str) -> list[str]:
    """A path is not refused here, since it may be made later or exist only where the gateway runs."""
    if server.transport != Server.Transport.STDIO:
        return []
    if not server.sandbox:
        limits = {"read_paths": server.read_paths, "write_paths": server.write_paths, "network": not server.network}
        unused = ", ".join(label(name) for name, value in limits.items() if value)
        warning = f"{server.name} is not sandboxed, so these do not confine it: {unused}. Turn {label('sandbox')} on."
        return [warning] if unused else []
    warnings = []
    for path in map(_expanded, (*server.read_paths, *server.write_paths)):
        try:
            if "${" not in path:
                route_to_given(path, this_host())
        except SandboxError as error:
            warnings.append(f"{server.name} will not start. {error}")
    return warnings


def _expanded(text: str) -> str:
    """One text at a time, so that a variable which is not set yet hides no other path."""
    with suppress(UpstreamError):
        text = expand(ServerSpec(0, "", "", "", "stdio", command=text, host_access=True), this_host()).command
    return re.sub(r"\$HOME\b", "~", text)


def _paths_in(argument: str, is_script: bool) -> Iterator[str]:
    """The argument, and its parts as in `--dir=PATH`, `PATH:/data`, `A,B` and `sh -c 'serve PATH'`."""
    yield argument
    yield from re.split(r"""[=:,\s"';]""" if is_script else "[=:,]", argument)


def _reaches_home(text: str, start: str) -> bool:
    # os.path, since pathlib raises for an unknown user, a loop of links and a name that is too long.
    text, start = os.path.expanduser(text), os.path.expanduser(start)  # noqa: PTH111
    path, home = Path(os.path.realpath(Path(start, text))), Path(os.path.realpath(settings.TOOLCRIB_HOME))
    is_path = text.startswith("/") or os.access(path, os.F_OK)
    return is_path and (home.is_relative_to(path) or path.is_relative_to(home))
