"""Warns of what a local server can reach: the gateway's home folder, or other paths than its settings suggest."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from django.conf import settings

from routerapp.control.servers.named_paths import UNNAMEABLE, expanded, is_nameable, paths_in
from routerapp.core.masking.settings import mask_arguments
from routerapp.store.specs import this_host
from routerapp.upstream.errors import SandboxError
from routerapp.upstream.sandbox.mounts import route_to_given
from tenants.models import Server
from tenants.models.server_settings import AbstractServer
from tenants.setting import names_of, settings_of

HOME_REMEDY = "Sandbox it, give it a narrower folder, or move the home with TOOLCRIB_HOME."
_LIMITS = ("read_paths", "write_paths", "network", "allow_hosts", "memory_limit", "disk_limit")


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
    cwd = expanded(server.cwd)
    # What to call it, the path, and the folder that a relative path starts from.
    given = [(f"working folder {server.cwd}", cwd, "")]
    given += [(f"root {root}", expanded(root), cwd) for root in server.roots]
    for shown, argument, previous in zip(mask_arguments(server.args), server.args, ["", *server.args], strict=False):
        given += [(f"argument {shown}", path, cwd) for path in paths_in(expanded(argument), is_script=previous == "-c")]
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
        unused = ", ".join(
            label(name) for name in _LIMITS if getattr(server, name) != settings_of(Server)[name].default
        )
        warning = f"{server.name} is not sandboxed, so these do not confine it: {unused}. Turn {label('sandbox')} on."
        return [warning] if unused else []
    warnings = []
    if not server.network and (server.allow_hosts or server.host_network):
        warnings.append(f"{server.name} reaches nothing, because {label('network')} is off.")
    elif server.allow_hosts and server.host_network:
        warnings.append(f"{server.name} reaches only its allowed hosts, so {label('host_network')} has no effect.")
    for path in map(expanded, (*server.read_paths, *server.write_paths)):
        try:
            if not is_nameable(path):
                raise SandboxError(UNNAMEABLE)
            if "${" not in path:
                route_to_given(path, this_host())
        except SandboxError as error:
            warnings.append(f"{server.name} will not start. {error}")
    return warnings


def _reaches_home(text: str, start: str) -> bool:
    if not is_nameable(start + text):
        return False
    # os.path, since pathlib raises for a loop of links and a name that is too long.
    text = os.path.expanduser(text)  # noqa: PTH111
    path, home = Path(os.path.realpath(Path(start, text))), Path(os.path.realpath(settings.TOOLCRIB_HOME))
    is_path = text.startswith("/") or os.access(path, os.F_OK)
    return is_path and (home.is_relative_to(path) or path.is_relative_to(home))
