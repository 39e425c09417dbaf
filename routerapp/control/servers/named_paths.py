"""The files and folders that a command's settings name, and what its sandbox must show for each to work."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import routerapp
from routerapp.store.specs import this_host
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import ServerSpec
from routerapp.upstream.variables import escape, expand, without_files

_SCRIPT = re.compile(r"\.([cm]?[jt]s|py|rb|php|pl|sh|jar|dll|csproj|go)")
_PROJECT_MARKS = ("package.json", "pyproject.toml", "requirements.txt", "deno.json", "go.mod", "Gemfile", ".git")
# A program keeps a journal or a draft beside such a file.
_DATA_FILE = re.compile(r".*\.(db3?|sqlite3?|duckdb|jsonl)|.*memory.*", re.IGNORECASE)
_KEY_FILE = re.compile(r".*\.(pem|crt|cer|key)|.*credentials.*|id_\w+", re.IGNORECASE)
_SEARCH_PATH = re.compile(r"(PYTHON|NODE_|CLASS|LD_LIBRARY_)PATH")
_FILE_URL = re.compile(r"(?:file://|(?:sqlite|duckdb)[\w+]*:///)([^?]+)")
# A sandbox has these already, or must not have them: the sockets in /run control the host.
_NEVER_GRANTED = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/proc", "/dev", "/sys", "/run", "/server-home")
# These hold the files of many programs or people, so a path in one is no reason to grant the rest.
_SHARED_FOLDERS = (
    *("/tmp", "/var", "/var/tmp", "/var/lib", "/var/log", "/opt", "/etc", "/srv", "/mnt", "/media", "/home"),
    *("~/.config", "~/.cache", "~/.local", "~/.local/bin", "~/.local/share", "~/.local/state"),
    *("~/Desktop", "~/Documents", "~/Downloads"),
)
UNNAMEABLE = (
    f"Its command or a path has a character that this locale's encoding, {sys.getfilesystemencoding()}, lacks. "
    "Run toolcrib with PYTHONUTF8=1."
)


@dataclass(frozen=True)
class Grant:
    """`text` is how a setting spells `path`, so it may hold a `${VAR}`."""

    text: str
    path: Path
    writable: bool


class NamedPaths:
    def __init__(self, program: str, args: Sequence[str], env: Mapping[str, str], cwd: str) -> None:
        self.grants: list[Grant] = []
        self.warnings: list[str] = []
        self._cwd = expanded(cwd)
        self._runs_from_cwd = False
        if _SCRIPT.fullmatch(Path(program).suffix) or not program.startswith(("/", "~", "$")):
            self._add(program if "/" in program else "")
        for previous, argument in zip(["", *args], args, strict=False):
            self._add_first(paths_in(argument, is_script=previous == "-c"))
        for name, value in env.items():
            if _SEARCH_PATH.fullmatch(name):
                for folder in value.split(os.pathsep):
                    self._add(folder, writable=False)
            elif name != "PATH" and "/" in value:
                self._add_first(paths_in(value, is_script=False))
        if not (self._runs_from_cwd and _is_shared(Path(self._cwd))):
            self._add(cwd, writable=not self._runs_from_cwd)

    def _add_first(self, spellings: Iterator[str]) -> None:
        """The whole text if it is a path, since a path may hold a comma or a space. Otherwise each of its parts."""
        whole = next(spellings)
        if (path := self._path_of(whole)) and os.access(path, os.F_OK):
            self._add(whole)
        else:
            for part in list(spellings) or [whole]:
                self._add(part)

    def _path_of(self, text: str) -> Path | None:
        plain = expanded(text)
        if not plain or not is_nameable(plain) or "${" in plain or plain.startswith("//"):
            return None
        path = Path(os.path.normpath(Path(self._cwd, os.path.expanduser(plain))))  # noqa: PTH111
        is_relative = not plain.startswith(("/", "~"))
        could_be_a_word = is_relative and not plain.startswith(".") and not _DATA_FILE.fullmatch(path.suffix)
        if not path.is_absolute() or (could_be_a_word and not os.access(path, os.F_OK)):
            return None
        return path

    def _add(self, text: str, *, writable: bool = True) -> None:
        if (path := self._path_of(text)) is None:
            return
        is_relative = not expanded(text).startswith(("/", "~"))
        self._runs_from_cwd |= is_relative
        if not _may_be_granted(path):
            return
        spelling = text if text.startswith(("/", "${")) and not is_relative and ".." not in text else escape(str(path))
        with suppress(OSError):
            self._add_path(spelling, path, writable)

    def _add_path(self, spelling: str, path: Path, writable: bool) -> None:
        if path.is_dir():
            self._grant(spelling, path, writable)
        elif path.is_file() and (_SCRIPT.fullmatch(path.suffix) or os.access(path, os.X_OK)):
            project = _project_of(path)
            self._runs_from_cwd |= bool(self._cwd) and path.is_relative_to(self._cwd)
            self._grant(escape(str(project)), project, writable=False)
        elif path.is_file() and not _DATA_FILE.fullmatch(path.name):
            self._grant(spelling, path, writable and not _KEY_FILE.fullmatch(path.name))
        elif path.is_file() or (path.suffix and not path.exists() and path.parent.is_dir()):
            self._add_data_file(spelling, path)
        elif not path.exists() and path.parent.is_dir() and path.parent != Path("/"):
            self._grant(spelling, path, writable)

    def _add_data_file(self, spelling: str, path: Path) -> None:
        if not (_is_shared(path.parent) or _holds_the_gateway(path.parent)):
            self._grant(escape(str(path.parent)), path.parent, writable=True)
            return
        if path.exists():
            self._grant(spelling, path, writable=True)
        if path.parent != Path("/"):
            self.warnings.append(
                f"It cannot make a file in {path.parent}, which holds much else. Give {path.name} a folder of its own."
            )

    def _grant(self, text: str, path: Path, writable: bool) -> None:
        if writable and (_holds_the_gateway(path) or path.resolve().is_relative_to("/etc")):
            writable = False
            self.warnings.append(
                f"It may only read {path}, since a change there could take over the gateway. "
                "To allow that, add it to the paths to write."
            )
        self.grants.append(Grant(text, path, writable))


def is_nameable(text: str) -> bool:
    """Whether the system can be given it, as a path or an argument. Half a character is refused elsewhere."""
    try:
        os.fsencode(str(text).encode(errors="ignore").decode())
    except UnicodeError:
        return False
    return True


def expanded(text: str) -> str:
    """One text at a time, so that a variable which is not set yet hides no other path.

    A file's text stays unread, since a path that was made from it would be stored and shown.
    """
    if without_files(text) != text:
        return text
    with suppress(UpstreamError):
        text = expand(ServerSpec(0, "", "", "", "stdio", command=text, host_access=True), this_host()).command
    return os.path.expanduser(re.sub(r"\$HOME\b", "~", text))  # noqa: PTH111 - pathlib's raises for an unknown user


def paths_in(argument: str, *, is_script: bool) -> Iterator[str]:
    """The argument, and then its parts, as in `--dir=PATH`, `PATH:/data`, `A,B` and `sh -c 'serve PATH'`."""
    yield argument
    argument = without_files(argument)
    if url := _FILE_URL.search(argument):
        yield url[1]
    elif "://" not in argument:
        separators = r"""=:,\s"';""" if is_script else "=:,"
        yield from re.findall(rf"(?:\$\{{[^}}]*\}}|[^{separators}])+", argument)


def _may_be_granted(path: Path) -> bool:
    real, host = Path(os.path.realpath(path)), this_host()
    private = [os.path.realpath(each) for each in (host.home, *host.private_paths) if each]
    return not any(real.is_relative_to(folder) for folder in (*_NEVER_GRANTED, *private))


def _project_of(script: Path) -> Path:
    """The script alone if it lies loose in a folder such as the user's home."""
    if packages := [folder for folder in script.parents if folder.name == "node_modules"]:
        return packages[-1]
    folders = [folder for folder in script.parents if not _is_shared(folder)]
    marked = (folder for folder in folders if any((folder / mark).exists() for mark in _PROJECT_MARKS))
    return next(marked, script if _is_shared(script.parent) else script.parent)


def _is_shared(folder: Path) -> bool:
    real = Path(os.path.realpath(folder))
    is_a_home = Path.home().resolve().is_relative_to(real) or real.parent == Path("/home").resolve()
    return is_a_home or any(real == Path(each).expanduser().resolve() for each in _SHARED_FOLDERS)


def _holds_the_gateway(path: Path) -> bool:
    """Its code, or its user's start-up files."""
    own = (Path.home(), Path(sys.prefix), Path(routerapp.__file__))
    return any(each.resolve().is_relative_to(path.resolve()) for each in own)
