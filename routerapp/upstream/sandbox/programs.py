"""What a command that is installed outside /usr needs in order to run, without the folders around it."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from routerapp.upstream.sandbox.mounts import route_to

_PARTS = ("bin", "lib", "lib64", "libexec", "include")
# A file that marks a prefix as one program's own, and the parts that are shown. ~/.local has none of these marks.
_INSTALLATIONS = {
    "pyvenv.cfg": (*_PARTS, "pyvenv.cfg"),
    "conda-meta": (*_PARTS, "share", "ssl"),
    "lib/python3*/os.py": _PARTS,
    "include/node": _PARTS,
}
_COMPANIONS = {"uvx": "uv"}
_SHEBANG = re.compile(rb"#!\s*(?:\S*/env\s+(?:-S\s*)?)?([^\s\0]+)")


class Program:
    """`files` are to be shown, and `folders` put on the PATH."""

    def __init__(self, executable: Path, search_path: str, behind_shim: Callable[[Path], Path]) -> None:
        self.executable = behind_shim(executable)
        self._search_path = os.pathsep.join([str(self.executable.parent), search_path])
        self._behind_shim = behind_shim
        self.files: list[Path] = []
        self.folders: list[Path] = []
        self._add(self.executable)

    def _add(self, executable: Path) -> None:
        # Only programs are followed, since a server may be able to rewrite its own links and first line.
        if executable in self.files or not (executable.is_absolute() and shutil.which(executable)):
            return
        route = route_to(executable)
        self.files.append(executable)
        self.folders.append(executable.parent)
        for place in (*route.links, route.real):
            self._add_installation(place)
        if companion := _COMPANIONS.get(route.real.name):
            self._add(route.real.with_name(companion))
        if interpreter := shutil.which(_interpreter_of(route.real), path=self._search_path):
            self._add(self._behind_shim(Path(interpreter)))

    def _add_installation(self, place: Path) -> None:
        if packages := [folder for folder in place.parents if folder.name == "node_modules"]:
            self.files.append(packages[-1])
        if place.parent.name != "bin":
            return
        prefix = place.parent.parent
        for mark, parts in _INSTALLATIONS.items():
            if any(prefix.glob(mark)):
                self.files += [prefix / part for part in parts if not (prefix / part).is_symlink()]
        if (prefix / "pyvenv.cfg").exists():
            self._add(prefix / "bin/python")


def _interpreter_of(script: Path) -> str:
    with suppress(OSError), script.open("rb") as file:
        if shebang := _SHEBANG.match(file.readline(256)):
            return os.fsdecode(shebang[1])
    return ""
