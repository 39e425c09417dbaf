"""Reads a whole config file. Nothing here touches the database or the network, or opens another file."""

from collections.abc import Mapping
from pathlib import PurePath

from routerapp.catalog.options import ViewName
from routerapp.control.importing import dialects
from routerapp.control.importing.document import (
    ConfigError,
    Dialect,
    Listen,
    ParsedConfig,
    ParsedServer,
    UnsupportedError,
    load_document,
)
from routerapp.control.importing.entries import notes_on_form, read_entry
from routerapp.control.importing.fields import Fields, spelling
from routerapp.control.importing.layouts import Entry, Layout, find_layout, library_entries, server_names
from routerapp.control.importing.options import read_opencode_timeouts, within_range
from routerapp.control.importing.placeholders import Placeholders
from routerapp.control.tenants import TENANT_SETTINGS
from routerapp.core.wire import Json

# A tenant's display name belongs to the tenant that a file is imported into, and no file decides who may log in.
PORTABLE_SETTINGS = tuple(name for name in TENANT_SETTINGS if name not in ("name", "oauth", "sso_groups"))


def read_config(
    content: str | bytes, values: Mapping[str, str] | None = None, path: PurePath | None = None, in_place: bool = False
) -> ParsedConfig:
    """`values` fill placeholders by name. `path` is where the file lies, which gives its project's folder.

    A file that is served `in_place` leaves its commands in the folder that the client started the gateway in.
    """
    top = Fields(load_document(content))
    layout = find_layout(top, path)
    reader = _ServerReader(top, layout, values or {}, path, in_place)
    servers = reader.read_servers()
    entries = library_entries(top, layout)
    library = None if entries is None else reader.read_library(entries)
    tenant_settings = _tenant_settings(top, layout.dialect)
    listen = _listen(top.child("listen")) if layout.dialect is Dialect.MCPICO else None
    unused = [f"No server uses the value given for {name}." for name in reader.unused_values]
    notes = list(dict.fromkeys(notes_on_form(top) + reader.notes + unused))
    is_library_only = library is not None and not top.has("mcpServers", "projects")
    return ParsedConfig(layout.dialect, servers, tenant_settings, listen, notes, library, is_library_only)


class _ServerReader:
    def __init__(
        self, top: Fields, layout: Layout, values: Mapping[str, str], path: PurePath | None, in_place: bool
    ) -> None:
        self.notes: list[str] = []
        self._layout, self._values, self._path, self._in_place = layout, values, path, in_place
        self._defaults = _input_defaults(layout.section, self.notes) if layout.dialect is Dialect.VSCODE else {}
        is_opencode = layout.dialect is Dialect.OPENCODE
        self._rules = dialects.read_rules(top) if is_opencode else []
        self._timeouts = within_range(_shared_timeouts(layout), self.notes)
        if layout.dialect is Dialect.ZED and _has_zed_rules(top):
            self.notes.append("The agent's profiles and tool permissions were not read, so they hide no tool here.")
        self.unused_values = list(values)

    def read_servers(self) -> list[ParsedServer]:
        return self._read_each(self._distinct_entries(), self._layout.dialect, in_library=False)

    def read_library(self, entries: list[Entry]) -> list[ParsedServer]:
        try:
            return self._read_each(entries, Dialect.TOOLCRIB, in_library=True)
        except ConfigError as error:
            raise ConfigError(*(f"library: {problem}" for problem in error.problems)) from None

    def _read_each(self, entries: list[Entry], dialect: Dialect, in_library: bool) -> list[ParsedServer]:
        servers, problems = [], []
        for entry, name in zip(entries, server_names(entries), strict=True):
            placeholders = Placeholders(dialect, self._values, self._defaults, self._path, [], in_library)
            try:
                servers.append(self._read(entry, name, placeholders))
            except UnsupportedError as reason:
                self.notes.append(f"{entry.name}: Left out, because {reason}.")
            except ConfigError as error:
                problems.append(f"{entry.name}: {error}")
        if problems:
            raise ConfigError(*problems)
        return servers

    def _distinct_entries(self) -> list[Entry]:
        """People add one server to each of their Claude Code projects."""
        distinct: dict[tuple[str, str], Entry] = {}
        for entry in self._layout.entries:
            first = distinct.setdefault((entry.name, repr(entry.data)), entry)
            if first is not entry:
                self.notes.append(f"{entry.name}: The same entry is given again, and was read once.")
        return list(distinct.values())

    def _read(self, entry: Entry, name: str, placeholders: Placeholders) -> ParsedServer:
        notes = placeholders.notes
        if entry.project:
            notes.append(f"It comes from the project {entry.project}.")
        if name != entry.name:
            notes.append(f"Renamed to {name}.")
        settings = self._timeouts | dialects.filters_for(entry.name, self._rules, notes)
        settings |= read_entry(entry, placeholders, self._in_place)
        self.unused_values = [key for key in self.unused_values if key not in placeholders.used]
        self.notes += [f"{entry.name}: {note}" for note in notes]
        return ParsedServer(name, entry.name, settings, placeholders.awaited)


def _input_defaults(section: Fields, notes: list[str]) -> dict[str, str]:
    defaults = {}
    for data in section.optional(section.items, "inputs") or []:
        try:
            item = Fields(data, "Each item of inputs.")
            if default := item.text("default"):
                defaults[item.word("id") or ""] = default
        except ConfigError as error:
            notes.append(f"{error} That input was left out.")
    return defaults


def _shared_timeouts(layout: Layout) -> Json:
    section = layout.section
    if layout.dialect is Dialect.ZED:
        return {"call_timeout": section.optional(section.number, "context_server_timeout")}
    return read_opencode_timeouts(section) if layout.dialect is Dialect.OPENCODE and section.has("servers") else {}


def _has_zed_rules(top: Fields) -> bool:
    agent = top.peek("agent") or top.peek("assistant")
    return isinstance(agent, dict) and Fields(agent).has("profiles", "tool_permissions")


def _tenant_settings(top: Fields, dialect: Dialect) -> Json:
    """The values of our own `toolcrib` block are checked when they are saved."""
    own = top.child("toolcrib") if top.has("mcpServers", "servers") else Fields({})
    typed = {spelling(key): value for key, value in own.data.items() if key != "version"}
    settings = {name: typed.pop(spelling(name)) for name in PORTABLE_SETTINGS if spelling(name) in typed}
    if typed:
        raise ConfigError(f"The toolcrib block has unknown settings: {', '.join(typed)}.")
    if dialect is not Dialect.MCPICO:
        return settings
    listed = top.child("groups")
    groups = {name: Fields({name: tools}, "groups.").texts(name) or [] for name, tools in listed.data.items()}
    return {"view": ViewName.GROUPS.value, "separator": top.text("separator") or "_", "groups": groups, **settings}


def _listen(block: Fields) -> Listen | None:
    kind = (block.word("type") or "stdio").lower()
    if kind == "stdio":
        return None
    if kind not in ("sse", "http"):
        raise ConfigError("listen.type must be stdio or sse.")
    port, auth = block.port("port"), block.child("auth")
    if port is None:
        raise ConfigError("listen.port is missing.")
    token = auth.word("token")
    if block.has("auth") and not token:
        raise ConfigError("listen.auth.token is missing.")
    return Listen(block.word("host") or "localhost", port, token)
