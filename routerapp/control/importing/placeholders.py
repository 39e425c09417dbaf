"""Where a reference may stand in a server's settings, and each client's placeholders rewritten as ours.

Ours are `${VAR}`, `${VAR:-default}`, `${file:/path}` and the escape `$${VAR}`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from routerapp.control.importing.document import Dialect
from routerapp.core.inputs import INPUT
from routerapp.core.setting import Kind
from routerapp.core.wire import Json
from routerapp.upstream.variables import PLACEHOLDER, escape
from tenants.models import Server
from tenants.setting import names_of, settings_of

Place = tuple[str] | tuple[str, str] | tuple[str, int]

# The settings that may hold a placeholder. An export withholds a secret only in one of these.
_SINGLE = tuple(
    name
    for name, each in settings_of(Server).items()
    if each.secret or each.kind in (Kind.URL, Kind.FOLDER) or name in ("command", "client_id", "scope")
)
_LISTS = ("args", *names_of(Server, kind=Kind.FOLDERS))


def map_texts(settings: Json, change: Callable[[Place, str], str]) -> Json:
    changed = {name: change((name,), settings[name]) for name in _SINGLE if name in settings}
    maps = {
        name: {key: change((name, key), text) for key, text in settings[name].items()}
        for name in ("env", "headers", "inputs")
        if name in settings
    }
    lists = {
        name: [change((name, number), text) for number, text in enumerate(settings[name])]
        for name in _LISTS
        if settings.get(name) is not None
    }
    return settings | changed | maps | lists


def texts_of(settings: Json) -> dict[Place, str]:
    found: dict[Place, str] = {}
    map_texts(settings, found.setdefault)
    return found


def label(place: Place) -> str:
    return ".".join(map(str, place))


_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_OURS = PLACEHOLDER.pattern
# In an export, what the person who imports it may fill.
WITHHELD = re.compile(r"\$\{(?P<kind>input):(?P<key>[^{}]+)\}")
_PATTERNS = {
    Dialect.TOOLCRIB: f"{_OURS}|{WITHHELD.pattern}",
    Dialect.OPENCODE: rf"{_OURS}|\$?\{{(?P<kind>env|file):(?P<key>[^{{}}]+)\}}",
}
_ANY_EDITOR = rf"{_OURS}|\$\{{/\}}|\$\{{(?P<kind>env|input|file|config|command|workspaceFolder):(?P<key>[^{{}}]+)\}}"
_BARE = re.compile(rf"\$({_NAME})")
_WORKSPACE = ("workspaceFolder", "workspaceRoot", "workspacePath", "workspaceFolderBasename")
_FIXED = {"userHome": "${HOME}", "pathSeparator": "/", "/": "/"}
CLIENT_FOLDERS = (
    *(".vscode", ".cursor", ".devcontainer", ".zed"),
    *(".gemini", ".codex", ".opencode", ".roo", ".kilocode"),
)


def without_variables(text: str) -> tuple[str, list[str]]:
    """The text as it expands where no variable is set, and the references that then have no value."""

    def expanded(match: re.Match[str]) -> str:
        return match[0][1:] if match["escaped"] else match[0] if match["default"] is None else match["default"]

    unset = [match[0] for match in PLACEHOLDER.finditer(text) if not match["escaped"] and match["default"] is None]
    return PLACEHOLDER.sub(expanded, text), unset


def with_bare_names(text: str) -> str:
    """Gemini CLI expands $NAME too, and leaves it alone when it is unset, as it will be inside a password."""
    return _BARE.sub(r"${\1}" if _BARE.fullmatch(text) else r"${\1:-$\1}", text)


def has_bare_name(text: str, anywhere: bool) -> bool:
    """Whether the text seems to mean a variable by $NAME: as the whole value, or `anywhere` in it."""
    find = re.search if anywhere else re.fullmatch
    return bool(find(r"(Bearer )?\$[A-Z_][A-Z0-9_]+", text))


@dataclass
class Placeholders:
    """For one entry. `values` come from the person who imports, and `defaults` from the file's inputs.

    In the library, `${input:NAME}` stays, for each tenant to fill. What an export withheld has a dotted name.
    """

    dialect: Dialect
    values: Mapping[str, str]
    defaults: Mapping[str, str]
    path: PurePath | None
    notes: list[str]
    in_library: bool = False
    awaited: dict[str, str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)

    def rewrite(self, text: str) -> str:
        return re.sub(_PATTERNS.get(self.dialect, _ANY_EDITOR), self._replacement, text)

    def chosen_workspace(self) -> str | None:
        self.used.add("workspaceFolder")
        return self.values.get("workspaceFolder")

    def _replacement(self, match: re.Match[str]) -> str:
        kind = "file" if match["file"] else match["kind"]
        key = match["key"] or match["name"] or match["file"] or "/"
        # Another program's config names the files of the machine that it came from.
        is_our_file = kind == "file" and self.dialect is Dialect.TOOLCRIB
        if match["escaped"] or is_our_file or (self.in_library and INPUT.fullmatch(match[0])):
            return match[0]
        if key in self.values:
            self.used.add(key)
            return escape(self.values[key])
        if kind == "env" and PLACEHOLDER.fullmatch(reference := f"${{{key}}}"):
            return reference
        if kind == "input" and key in self.defaults:
            return self.defaults[key]
        if kind:
            return self._awaiting(kind, key)
        if self.dialect is Dialect.TOOLCRIB:
            return match[0]
        return self._workspace(key) if key in _WORKSPACE else _FIXED.get(key, match[0])

    def _workspace(self, key: str) -> str:
        if (chosen := self.chosen_workspace()) is not None:
            folder = PurePath(chosen)
        elif self.path:
            folder = self.path.parents[1] if self.path.parent.name in CLIENT_FOLDERS else self.path.parent
            self.notes.append(f"${{{key}}} was taken from {folder}. Choose another with --set workspaceFolder=DIR.")
        else:
            return self._awaiting("input", key)
        return escape(folder.name if key.endswith("Basename") else str(folder))

    def _awaiting(self, kind: str, key: str) -> str:
        """The kind comes first, so that an input called "token" does not pick up a TOKEN meant for something else."""
        reference = "${" + "_".join(re.findall(r"[A-Za-z0-9]+", f"{kind} {key}")).upper() + "}"
        self.awaited[reference] = key
        return reference
