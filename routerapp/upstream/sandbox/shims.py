"""The program that a version manager's shim stands for.

A shim needs its manager's settings and the user's home. In a sandbox it would fail, or run another version.
"""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from routerapp.upstream.errors import SandboxError

# These only read a version's name from a project. The others may run what a project's settings say.
_ONLY_READING = ("pyenv", "nodenv", "rbenv", "goenv")
_MANAGERS = (*_ONLY_READING, "mise", "asdf")
_ASK_SECONDS = 20


def behind_shim(executable: Path, cwd: str, is_writable: Callable[[Path], bool]) -> Path:
    """Any other executable is returned as it is. The manager runs outside the sandbox, so on nothing `is_writable`."""
    manager = _manager_of(executable) if executable.parent.name == "shims" else None
    if manager is None or is_writable(manager) or is_writable(manager.resolve()):
        return executable
    folder = Path(cwd).resolve()
    if manager.name not in _ONLY_READING:
        folder = next((each for each in (folder, *folder.parents) if not is_writable(each)), Path("/"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TOOLCRIB_")}
    try:
        done = subprocess.run(
            [manager, "which", executable.name],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_ASK_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SandboxError(f"{manager.name} did not say which program {executable} stands for.") from None
    found = done.stdout.strip()
    if not (found.startswith("/") and shutil.which(found)):
        said = done.stderr.strip().partition("\n")[0]
        raise SandboxError(f"{manager.name} has no program for {executable} ({said}). Give the program's own path.")
    return Path(found)


def _manager_of(shim: Path) -> Path | None:
    """mise's shims are links to itself. The others' lie in a folder that is named after the manager."""
    if shim.resolve().name in _MANAGERS:
        return shim.resolve()
    root = shim.parent.parent
    for name in _MANAGERS:
        if found := shutil.which(root / "bin" / name) or (name in root.name and shutil.which(name)):
            return Path(found)
    return None
