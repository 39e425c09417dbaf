"""Where each client keeps its servers in a file, which dialect the file is in, and a valid name for each entry."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import PurePath, PureWindowsPath

from routerapp.control.importing.document import ConfigError, Dialect
from routerapp.control.importing.fields import Fields, is_comment

_ADDRESS_KEYS = ("command", "url", "serverUrl", "httpUrl", "openapi")
_GEMINI_ENTRY_KEYS = ("httpUrl", "includeTools", "excludeTools", "trust", "authProviderType")
_GEMINI_FILE_KEYS = (
    *("selectedAuthType", "contextFileName", "coreTools", "allowMCPServers", "excludeMCPServers"),
    *("general", "ui", "security", "mcp"),
)
_CLINE_ENTRY_KEYS = ("autoApprove", "alwaysAllow", "transportType", "disabled")
# settings.json, a .code-workspace file and devcontainer.json nest what mcp.json has at its top.
_VSCODE_NESTS = (("mcp",), ("settings", "mcp"), ("customizations", "vscode", "mcp"))


@dataclass(frozen=True)
class Entry:
    """`project` is the folder that a server of Claude Code's ~/.claude.json belongs to."""

    name: str
    data: object
    project: str = ""
    switched_off: bool = False

    @property
    def project_name(self) -> str:
        return PureWindowsPath(self.project).name


@dataclass(frozen=True)
class Layout:
    """`section` is the object that holds the servers, and whatever else applies to all of them."""

    dialect: Dialect
    section: Fields
    entries: list[Entry]


def find_layout(top: Fields, path: PurePath | None) -> Layout:
    return _layout_to_translate(top) or _plain_layout(top, path)


def _plain_layout(top: Fields, path: PurePath | None) -> Layout:
    if top.has("mcpServers") or _projects(top):
        return _common_layout(top, path)
    if top.has("context_servers"):
        return Layout(Dialect.ZED, top, _entries(top.child("context_servers")))
    if isinstance(top.peek("servers"), list):
        return Layout(Dialect.MCPICO, top, _listed_entries(top, "servers"))
    if top.has("servers", "mcp.servers"):
        return Layout(Dialect.VSCODE, top, _entries(top.child("servers", "mcp.servers")))
    if _is_opencode(top):
        section = top.child("mcp")
        return Layout(
            Dialect.OPENCODE, section, _entries(section.child("servers") if _has_servers(section) else section)
        )
    for keys in _VSCODE_NESTS:
        if _has_servers(section := _nested(top, *keys)):
            return Layout(Dialect.VSCODE, section, _entries(section.child("servers")))
    if _has_library(top):
        return Layout(Dialect.TOOLCRIB, top, [])
    if top.data and all(map(_is_entry, top.data.values())):
        return Layout(_dialect_by_marks(top, _entries(top), path), top, _entries(top))
    raise ConfigError(
        "No servers were found: the file has no mcpServers, servers, mcp, mcp_servers, context_servers, "
        "extensions, packages or remotes."
    )


def _layout_to_translate(top: Fields) -> Layout | None:
    if top.peek("mcpServers") and isinstance(top.peek("mcpServers"), list):
        return Layout(Dialect.CONTINUE, top, _listed_entries(top, "mcpServers"))
    if top.has("mcpServers", "servers"):
        return None
    extensions = top.peek("extensions")
    if extensions and isinstance(extensions, list) and all(map(_is_extension, extensions)):  # a recipe
        return Layout(Dialect.GOOSE, top, _listed_entries(top, "extensions"))
    if isinstance(extensions, dict) and any(map(_is_extension, extensions.values())):
        return Layout(Dialect.GOOSE, top, _entries(top.child("extensions")))
    # A registry's API wraps the file.
    described = _nested(top, "server") if top.has("server") else top
    if isinstance(described.peek("name"), str) and described.has("packages", "remotes"):
        return Layout(Dialect.REGISTRY, top, [Entry(described.peek("name").rpartition("/")[2], described.data)])
    return None


def _is_extension(data: object) -> bool:
    return isinstance(data, dict) and "type" in data


def library_entries(top: Fields, layout: Layout) -> list[Entry] | None:
    is_ours = layout.dialect in (Dialect.TOOLCRIB, Dialect.COMMON, Dialect.COMPRESS_ROUTER)
    return _entries(top.child("library")) if is_ours and _has_library(top) else None


def _has_library(top: Fields) -> bool:
    """In a file that is only servers by name, `library` may be one of them."""
    return isinstance(top.peek("library"), dict) and not _is_entry(top.peek("library"))


def _common_layout(top: Fields, path: PurePath | None) -> Layout:
    entries = _entries(top.child("mcpServers"))
    for folder, project in _projects(top).items():
        off = project.texts("disabledMcpServers") or []
        entries += [Entry(e.name, e.data, folder, e.name in off) for e in _entries(project.child("mcpServers"))]
    if isinstance(top.peek("servers"), dict):
        entries += _entries(top.child("servers"))
    dialect = _dialect_by_marks(top, entries, path)
    return Layout(dialect, top, _with_gemini_lists(top, entries) if dialect is Dialect.GEMINI else entries)


def _dialect_by_marks(top: Fields, entries: list[Entry], path: PurePath | None) -> Dialect:
    objects = [Fields(entry.data) for entry in entries if isinstance(entry.data, dict)]
    place = "/".join(path.parts[-2:]).lower() if path else ""
    if _nested(top, "toolcrib").has("version"):
        return Dialect.TOOLCRIB
    if "mcp_servers" in top.data:
        return Dialect.CODEX
    if any(entry.has(*_GEMINI_ENTRY_KEYS) for entry in objects):
        return Dialect.GEMINI
    if any(entry.has(*_CLINE_ENTRY_KEYS) for entry in objects) or "cline" in place:
        return Dialect.CLINE
    if any(map(_has_router_marks, objects)) or "compress-router" in place or place.endswith("/mcp.jsonc"):
        return Dialect.COMPRESS_ROUTER
    # Claude Code's ~/.claude.json has a theme too.
    themed = top.has("theme") and not top.has("projects", "numStartups")
    return Dialect.GEMINI if themed or top.has(*_GEMINI_FILE_KEYS) or ".gemini/" in place else Dialect.COMMON


def _has_router_marks(entry: Fields) -> bool:
    return entry.has("allowedTools", "compressionLevel") or _nested(entry, "oauth").has("scope")


def _with_gemini_lists(top: Fields, entries: list[Entry]) -> list[Entry]:
    lists = top.child("mcp")
    allowed = lists.texts("allowed") or top.texts("allowMCPServers") or [entry.name for entry in entries]
    excluded = lists.texts("excluded") or top.texts("excludeMCPServers") or []
    return [Entry(e.name, e.data, switched_off=e.name in excluded or e.name not in allowed) for e in entries]


def _entries(servers: Fields) -> list[Entry]:
    return [Entry(name, data) for name, data in servers.data.items() if isinstance(data, dict) or not is_comment(name)]


def _listed_entries(top: Fields, key: str) -> list[Entry]:
    entries = []
    for number, data in enumerate(top.items(key), 1):
        name = Fields(data, f"Item {number} of {key}.").word("name", "uses")
        if not name:
            raise ConfigError(f"Item {number} of {key} needs a name.")
        entries.append(Entry(name, data))
    return entries


def _projects(top: Fields) -> dict[str, Fields]:
    projects = {
        folder: Fields(data) for folder, data in _nested(top, "projects").data.items() if isinstance(data, dict)
    }
    return {folder: project for folder, project in projects.items() if project.has("mcpServers")}


def _is_opencode(top: Fields) -> bool:
    section = _nested(top, "mcp")
    if not _has_servers(section):
        return top.has("mcp") and not section.has("inputs", "allowed", "excluded")
    kinds = [Fields(data).peek("type") for data in section.peek("servers").values() if isinstance(data, dict)]
    return "local" in kinds or "remote" in kinds


def _has_servers(section: Fields) -> bool:
    return isinstance(section.peek("servers"), dict) and not isinstance(section.peek("servers").get("type"), str)


def _is_entry(data: object) -> bool:
    return isinstance(data, dict) and Fields(data).has(*_ADDRESS_KEYS)


def _nested(fields: Fields, *keys: str) -> Fields:
    for key in keys:
        fields = fields.child(key) if isinstance(fields.peek(key), dict) else Fields({})
    return fields


_MAX_LENGTH = 32


def server_names(entries: list[Entry]) -> list[str]:
    """A name that is valid as typed is never taken by another entry's new name."""
    reserved = {entry.name for entry in entries}
    names: dict[str, None] = {}
    for entry in entries:
        free = (name for name in _candidates(entry) if name not in names)
        names[next(name for name in free if name == entry.name or name not in reserved)] = None
    return list(names)


def _candidates(entry: Entry) -> Iterator[str]:
    base = _cleaned(entry.name)
    yield base
    if entry.project:
        yield _cleaned(f"{base}-{entry.project_name}")
    # A digest rather than a count, so that adding an entry does not hand one server's sign-in to another.
    for attempt in count():
        yield f"{base[: _MAX_LENGTH - 7]}-{_digest(f'{entry.name}{entry.project}{attempt or str()}')}"


def _cleaned(typed: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", typed) if not unicodedata.combining(c))
    words = re.findall(r"[A-Za-z0-9_-]+", unaccented)
    name = "-".join(words).lstrip("_-")
    # Cline names a server after its repository, and the end of that address says the most.
    if len(name) > _MAX_LENGTH and "/" in typed.strip("/"):
        return _cleaned(typed.strip("/").rsplit("/", 1)[1])
    return name[:_MAX_LENGTH] or f"server-{_digest(typed)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:6]
