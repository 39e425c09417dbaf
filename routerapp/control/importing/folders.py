"""The folder that an imported command runs in. A client starts it in the project, and a gateway is in no project."""

import os
import re
from pathlib import Path, PurePath

from routerapp.control.importing.placeholders import CLIENT_FOLDERS, Placeholders
from routerapp.core.wire import Json
from routerapp.upstream.variables import escape

_PROJECT_FILES = (".mcp.json", "opencode.json", "opencode.jsonc", ".devcontainer.json")
_ANCHORED = re.compile(r"[/\\~$%]|[A-Za-z]:")
# `mcp/github` is an image and `@scope/server.js` a package, so a slash alone does not make a path.
_RELATIVE_PATH = re.compile(
    r"\.\.?([/\\].*)?|\w[^:\s]*\.([cm]?[jt]s|py|rb|php|sh|jar|dll|csproj|json|ya?ml|toml|db|sqlite3?)|\.\w+[/\\].*|\.env"
)


def project_of(file: PurePath) -> PurePath | None:
    """None for a client's own settings, such as ~/.cursor/mcp.json, which hold for every project."""
    if file.parent.name in CLIENT_FOLDERS:
        folder = file.parents[1]
    elif file.name in _PROJECT_FILES or file.suffix == ".code-workspace":
        folder = file.parent
    else:
        return None
    is_global = folder.parent.name == ".config" or os.path.realpath(folder) == os.path.realpath(Path.home())
    return None if is_global else folder


def working_folder(settings: Json, project: str, placeholders: Placeholders) -> str:
    """`project` is the folder that the file itself names for the entry, if any."""
    cwd: str = settings.get("cwd", "")
    if _ANCHORED.match(cwd):
        return cwd
    relative = _relative_paths(settings)
    folder = project or _folder_of_file(cwd, relative, placeholders)
    if folder:
        return str(PurePath(escape(folder), cwd))
    if relative:
        placeholders.notes.append(
            f"{next(iter(relative))} is a relative path, and its project's folder is not known. "
            "Give the entry an absolute cwd."
        )
    return cwd


def _relative_paths(settings: Json) -> dict[str, str]:
    values = {f"args.{number}": re.sub(r"^--?[\w-]+=", "", text) for number, text in enumerate(settings["args"])}
    values |= {f"env.{name}": text for name, text in settings["env"].items()}
    found = {place: text for place, text in values.items() if _RELATIVE_PATH.fullmatch(text)}
    if "/" in settings["command"] and not _ANCHORED.match(settings["command"]):
        found["command"] = settings["command"]
    return {"cwd": settings["cwd"], **found} if "cwd" in settings else found


def _folder_of_file(cwd: str, relative: dict[str, str], placeholders: Placeholders) -> str:
    file = placeholders.path
    # A project's entry gets the folder even with no path in it, since `npm run` and `uv run` need it too.
    project = project_of(file) if file else None
    if project and (chosen := placeholders.chosen_workspace()):
        return str(Path(os.path.expanduser(chosen)).absolute())  # noqa: PTH111  (pathlib's raises for an unknown user)
    if file and not project and any(map(os.path.isfile, (file.parent / cwd / path for path in relative.values()))):
        project = file.parent
    if project:
        placeholders.notes.append(f"It runs in {project / cwd}. Choose another project with --set workspaceFolder=DIR.")
    return str(project or "")
