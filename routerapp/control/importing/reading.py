"""Reads a whole config file. Nothing here touches the database or the network, or opens another file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from routerapp.control.importing.fields import Fields, given, is_comment, meant_by, spelling
from routerapp.control.importing.layouts import Entry, Layout, find_layout, library_entries, server_names
from routerapp.control.importing.options import read_opencode_timeouts, within_range
from routerapp.control.importing.placeholders import Placeholders
from routerapp.control.importing.upgrading import as_exported
from routerapp.control.rules.changes import RULE_FIELDS
from routerapp.control.rules.given_groups import GROUP_SECTIONS
from routerapp.control.tenants import TENANT_SETTINGS
from routerapp.core.setting import Kind
from routerapp.core.wire import Json, as_object
from tenants.models import Tenant
from tenants.setting import names_of, settings_of

# A tenant's display name belongs to the tenant that a file is imported into, and no such file decides who may log in.
PORTABLE_SETTINGS = tuple(name for name in TENANT_SETTINGS if name not in ("name", "oauth", "sso_groups"))


def read_config(
    content: str | bytes, values: Mapping[str, str] | None = None, path: PurePath | None = None, in_place: bool = False
) -> ParsedConfig:
    """`values` fill placeholders by name. `path` is where the file lies, which gives its project's folder.

    A file that is served `in_place` leaves its commands in the folder that the client started the gateway in.
    """
    document = load_document(content)
    if is_for_all_tenants(document):
        raise ConfigError("This file is for all tenants. An operator applies it with `toolcrib import`.")
    return read_document(document, values, path, in_place)


def is_for_all_tenants(document: Json) -> bool:
    """In a file that is only servers by name, `tenants` may be one of them."""
    tenants = document.get("tenants")
    has_sections = isinstance(tenants, dict) and not Fields(tenants).has("command", "url")
    return "tenants" in document and "mcpServers" not in document and ("toolcrib" in document or has_sections)


def unused_value_note(name: str) -> str:
    return f"No server uses the value given for {name}."


def read_document(
    document: Json,
    values: Mapping[str, str] | None,
    path: PurePath | None,
    in_place: bool = False,
    settings: Sequence[str] = PORTABLE_SETTINGS,
) -> ParsedConfig:
    """`settings` are those of the tenant that the file may give."""
    top = Fields(document)
    layout = find_layout(top, path)
    _check_own_keys(top, layout)
    reader = _ServerReader(top, layout, values or {}, path, in_place)
    servers = reader.read_all(reader.distinct_entries())
    entries = library_entries(top, layout)
    library = None if entries is None else reader.read_all(entries, in_library=True)
    if layout.dialect is Dialect.TOOLCRIB:
        version = top.child("toolcrib").peek("version")
        servers = [as_exported(version, server, in_library=False) for server in servers]
        library = library and [as_exported(version, entry, in_library=True) for entry in library]
    tenant_settings = _tenant_settings(top, layout.dialect, settings)
    assumed = set()
    if layout.dialect is Dialect.MCPICO and "view" not in tenant_settings:
        tenant_settings["view"], assumed = ViewName.GROUPS.value, {"view"}
    listen = _listen(top.child("listen")) if layout.dialect is Dialect.MCPICO else None
    unused = [unused_value_note(name) for name in reader.unused_values]
    notes = list(dict.fromkeys(notes_on_form(top) + reader.notes + unused))
    is_library_only = library is not None and not top.has("mcpServers", "projects")
    rules, groups = _rules(top), _given_groups(top)
    return ParsedConfig(
        layout.dialect, servers, tenant_settings, listen, notes, library, is_library_only, assumed, rules, groups
    )


def _check_own_keys(top: Fields, layout: Layout) -> None:
    """The rest of a file's top belongs to its client."""
    for key in top.data.keys() - {entry.name for entry in layout.entries}:
        if meant := meant_by(key, ("toolcrib", "library")):
            raise ConfigError(f"{key} is not a part of the file that is read. Did you mean {meant}?")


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
        self._top = top
        if is_opencode and dialects.has_agent_limits(top):
            self.notes.append("Single agents' tools and permissions were not read. Give each a key with its own tools.")
        self.unused_values = list(values)

    def read_all(self, entries: list[Entry], *, in_library: bool = False) -> list[ParsedServer]:
        dialect, section = (Dialect.TOOLCRIB, "library: ") if in_library else (self._layout.dialect, "")
        servers, problems = [], []
        for entry, name in zip(entries, server_names(entries), strict=True):
            placeholders = Placeholders(dialect, self._values, self._defaults, self._path, [], in_library)
            try:
                servers.append(self._read(entry, name, placeholders))
            except UnsupportedError as reason:
                self.notes.append(f"{entry.name}: Left out, because {reason}.")
            except ConfigError as error:
                problems.append(f"{section}{entry.name}: {error}")
        if problems:
            raise ConfigError(*problems)
        return servers

    def distinct_entries(self) -> list[Entry]:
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
        if placeholders.dialect is Dialect.ZED:
            settings |= dialects.zed_filters(self._top, entry.name)
        if asked := dialects.asked_about(self._top, placeholders.dialect, entry.name, as_object(entry.data)):
            notes.append(
                f"The client asked before it called {', '.join(asked)}, and may not through a gateway. "
                "Hold such calls with approvalTools, or with a rule that asks for confirmation."
            )
        server = read_entry(entry, name, placeholders, self._in_place)
        self.unused_values = [key for key in self.unused_values if key not in placeholders.used]
        self.notes += [f"{entry.name}: {note}" for note in notes]
        return replace(server, settings=settings | server.settings)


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


def _own_block(top: Fields) -> Fields:
    """Its values are checked when they are saved."""
    return top.child("toolcrib") if top.has("mcpServers", "servers") else Fields({})


def _rules(top: Fields) -> list[Json] | None:
    if (listed := _own_block(top).peek("rules")) is None:
        return None
    if not isinstance(listed, dict):
        raise ConfigError('toolcrib.rules must be an object, such as {"NAME": {"effect": "deny"}}.')
    # Elsewhere the last of two equal keys wins. Here that would drop a restriction.
    for repeated in (getattr(each, "repeated", []) for each in (listed, *listed.values())):
        if repeated:
            raise ConfigError(f"toolcrib.rules gives {repeated[0]} twice.")
    known = {spelling(name): name for name in (*RULE_FIELDS, "all_tenants")}
    rules = []
    for name, entry in listed.items():
        settings = Fields(entry, f"toolcrib.rules.{name}.").data
        rules.append(
            {known.get(spelling(key), key): settings[key] for key in settings if not is_comment(key)} | {"name": name}
        )
    return rules


def _given_groups(top: Fields) -> Json:
    own = _own_block(top)
    sections = {name: own.child(name).data for name in GROUP_SECTIONS if own.peek(name) is not None}
    for listed in sections.values():
        if repeated := getattr(listed, "repeated", []):
            raise ConfigError(f"The toolcrib block gives the groups of {repeated[0]} twice.")
    return sections


def _tenant_settings(top: Fields, dialect: Dialect, names: Sequence[str]) -> Json:
    own = _own_block(top)
    typed = {spelling(key): value for key, value in own.data.items() if key != "version"}
    for section in ("rules", *GROUP_SECTIONS):
        typed.pop(spelling(section), None)
    settings = {name: typed.pop(spelling(name)) for name in names if spelling(name) in typed}
    if typed:
        raise ConfigError(f"The toolcrib block has unknown settings: {', '.join(typed)}.")
    numbers = settings.keys() & names_of(Tenant, kind=Kind.INTEGER)
    settings |= {name: own.setting(settings_of(Tenant)[name]) for name in numbers}
    if dialect is not Dialect.MCPICO:
        return settings
    listed = top.child("groups")
    groups = {name: Fields({name: tools}, "groups.").texts(name) or [] for name, tools in listed.data.items()}
    return given(separator=top.text("separator") or None, groups=groups if top.has("groups") else None) | settings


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
