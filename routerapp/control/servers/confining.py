"""Sandboxes a new command: grants the paths that it names, or refuses it if it cannot run in a sandbox."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import Any

from django.core.exceptions import ValidationError

from routerapp.control.edits import Changes, Edit
from routerapp.control.servers.named_paths import UNNAMEABLE, Grant, NamedPaths, expanded, is_nameable
from routerapp.control.servers.values import ValuesEdit
from routerapp.core.inputs import folders_of_inputs
from routerapp.upstream.errors import SandboxError
from routerapp.upstream.sandbox.bubblewrap import check_bubblewrap
from tenants.models.server_settings import AbstractServer

# Among a server's changes, it says that they come from a file which gives its sandbox exactly, such as an export.
AS_WRITTEN = "as_written"

_NEEDS_THE_HOST = re.compile(r"docker(-compose)?|podman|nerdctl|kubectl|sudo|doas|su|ssh|flatpak|snap|systemd-run")
_SHELLS = ("sh", "bash", "zsh", "env")
_REMEDY = (
    'To run it unconfined, where it can read every secret, turn its sandbox off: --no-sandbox, or "sandbox": false.'
)


def command_problem(command: str, args: Sequence[str]) -> str | None:
    program = PurePath(command).name
    if program in _SHELLS:
        words = (word for word in " ".join(args).split() if not re.match(r"-|\w+=|exec$", word))
        program = PurePath(next(words, "")).name
    return f"{program} cannot work in a sandbox." if _NEEDS_THE_HOST.fullmatch(program) else None


def host_problem() -> str | None:
    try:
        check_bubblewrap()
    except SandboxError as error:
        return str(error)
    return None


def describe_grants(server: AbstractServer) -> str:
    own = [f"each tenant's own {server.tenant_folder}"] if server.tenant_folder else []
    own += [f"each person's own {server.person_folder}"] if server.person_folder else []
    rights = {"change": [*server.write_paths, *own], "read": server.read_paths}
    granted = ", and ".join(f"{verb} {', '.join(paths)}" for verb, paths in rights.items() if paths)
    return f"{server.name} is sandboxed. " + (f"It may {granted}." if granted else "It has only a home of its own.")


class Confinement:
    """The sandbox's part of a pending change to a server or a library entry. It fills in the draft's paths."""

    def __init__(self, edit: Edit[Any], env: ValuesEdit, changes: Changes) -> None:
        self._edit, self._env, self._changes = edit, env, changes
        self.warnings: list[str] = []
        self.has_granted = False
        draft, before = edit.draft, edit.before
        was_command = not edit.is_new and before["transport"] == AbstractServer.Transport.STDIO
        is_command = draft.transport == AbstractServer.Transport.STDIO
        if is_command and not was_command and "sandbox" not in changes:
            draft.sandbox = True
        self._applies = is_command and draft.sandbox and not changes.get(AS_WRITTEN)
        if is_command:
            _refuse_unnameable(draft, env)
        self._begins = not (was_command and before["sandbox"])

    def grant_named_paths(self) -> None:
        """A path that was named before is not granted again, so an operator can take it away."""
        if not self._applies:
            return
        draft, before = self._edit.draft, self._edit.before
        draft.clean_fields()  # the file system takes no NUL
        self._spell_out_home()
        named = NamedPaths(draft.command, draft.args, self._env.after, draft.cwd)
        were_reset = all(self._changes.get(name, ()) is None for name in ("read_paths", "write_paths"))
        former = NamedPaths(before["command"], before["args"], self._env.before, before["cwd"])
        withdrawn = [] if self._begins else self._withdraw(former.grants, named.grants)
        already = [] if self._begins or were_reset else [g for g in former.grants if not _is_in(g.path, withdrawn)]
        if self._begins or were_reset or "args" in self._edit.changed or self._env.details:
            self._give_tenants_a_folder()
        given = [*draft.read_paths, *draft.write_paths, draft.tenant_folder, draft.person_folder]
        new = [grant for grant in named.grants if grant not in already and not _is_in(grant.path, given)]
        for grant in sorted(new, key=lambda each: (not each.writable, len(each.path.parts))):
            if grant.writable and not _is_in(grant.path, draft.write_paths):
                draft.write_paths = [*draft.write_paths, grant.text]
            elif not _is_in(grant.path, [*draft.read_paths, *draft.write_paths]):
                draft.read_paths = [*draft.read_paths, grant.text]
        self.has_granted = bool(new or withdrawn) and bool({"read_paths", "write_paths"} & set(self._edit.changed))
        if self._begins or named.warnings != former.warnings:
            self.warnings = [f"{draft.name}: {warning}" for warning in dict.fromkeys(named.warnings)]

    def refuse_what_cannot_run(self, *, on_this_host: bool) -> None:
        draft = self._edit.draft
        if not self._applies or not (self._begins or "command" in self._edit.changed):
            return
        problem = command_problem(draft.command, draft.args)
        if not problem and on_this_host and self._begins:
            problem = host_problem()
        if problem:
            raise ValidationError({"sandbox": f"{problem} {_REMEDY}"})

    def _withdraw(self, former: list[Grant], named: list[Grant]) -> list[str]:
        """The paths that are no longer named. A list that this change sets is taken as it is."""
        withdrawn = []
        for grant in former:
            field = "write_paths" if grant.writable else "read_paths"
            paths = getattr(self._edit.draft, field)
            is_named = any((each.path, each.writable) == (grant.path, grant.writable) for each in named)
            if grant.text in paths and not is_named and self._changes.get(field) in (None, self._edit.before[field]):
                setattr(self._edit.draft, field, [path for path in paths if path != grant.text])
                withdrawn.append(grant.text)
        return withdrawn

    def _spell_out_home(self) -> None:
        """In the sandbox, `~/notes` would lead to another home than the one that was meant."""

        def spelled(text: str, former: Iterable[str]) -> str:
            label, tilde, rest = text.partition("~/")
            path = Path.home() / rest
            is_path = tilde and re.fullmatch(r"(--?[\w-]+=)?", label) and os.access(path, os.F_OK)
            return f"{label}{path}" if is_path and (self._begins or text not in former) else text

        draft, env = self._edit.draft, self._env
        draft.args = [spelled(argument, self._edit.before["args"]) for argument in draft.args]
        env.after = {name: spelled(value, env.before.values()) for name, value in env.after.items()}

    def _give_tenants_a_folder(self) -> None:
        """For `/shared/${input:TEAM}`. To grant /shared would let one tenant's input name another's files."""
        draft = self._edit.draft
        given = [*draft.read_paths, *draft.write_paths, draft.person_folder]
        for folder in folders_of_inputs([*draft.args, *self._env.after.values()]).values():
            path = Path(expanded(folder))
            if not draft.tenant_folder and path != Path("/") and os.access(path, os.W_OK) and not _is_in(path, given):
                draft.tenant_folder = folder


def _refuse_unnameable(draft: AbstractServer, env: ValuesEdit) -> None:
    folders = [draft.cwd, draft.tenant_folder, draft.person_folder, *draft.read_paths, *draft.write_paths, *draft.roots]
    if not all(map(is_nameable, [draft.command, *draft.args, *env.after.values(), *folders])):
        raise ValidationError(f"{draft.name}: {UNNAMEABLE}")


def _is_in(path: Path, folders: Iterable[str]) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(expanded(folder))) for folder in folders if folder)
