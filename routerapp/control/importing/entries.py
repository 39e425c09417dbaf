"""Reads one entry of a file into a server's settings."""

import re
from pathlib import PurePath

from routerapp.control.importing import dialects
from routerapp.control.importing.connection import read_connection
from routerapp.control.importing.document import ConfigError, Dialect, ParsedServer
from routerapp.control.importing.fields import Fields, given, spelling
from routerapp.control.importing.folders import working_folder
from routerapp.control.importing.layouts import Entry
from routerapp.control.importing.options import read_options
from routerapp.control.importing.placeholders import (
    Placeholders,
    has_bare_name,
    label,
    map_texts,
    texts_of,
    with_bare_names,
)
from routerapp.control.importing.translating import translated
from routerapp.core.wire import Json
from routerapp.upstream.variables import escape
from tenants.models import LibraryEntry, Server
from tenants.setting import names_of

_ENTRY_SETTINGS = (*names_of(LibraryEntry), "headers", "env")
_GUARDS = {
    spelling(name)
    for section in (Server.Section.FILTER, Server.Section.GUARDS, Server.Section.SANDBOX)
    for name in names_of(Server, section=section)
} | {"overrides"}
_PROMPT_KEYS = ("autoApprove", "alwaysAllow", "trust")
# Where each client receives a sign-in: the host, the port unless the entry has one, and the path.
_CALLBACKS = {
    Dialect.COMPRESS_ROUTER: ("localhost", None, "/mcp-compress-router/oauth-callback"),
    Dialect.GEMINI: ("localhost", None, "/oauth/callback"),
    Dialect.OPENCODE: ("127.0.0.1", 19876, "/mcp/oauth/callback"),
}
_CLAUDE_CODE_CALLBACK = ("localhost", None, "/callback")


def read_entry(entry: Entry, name: str, placeholders: Placeholders, in_place: bool) -> ParsedServer:
    fields = Fields(translated(entry.data, placeholders))
    fields.skip("name", *_PROMPT_KEYS)
    if fields.has("libraryEntry") and not placeholders.in_library:
        settings = _made_from_library(fields, placeholders)
    else:
        settings = _own_server(entry, fields, placeholders, in_place)
    if mistakes := [*_misplaced_guards(fields), *fields.mistakes(is_ours=placeholders.dialect is Dialect.TOOLCRIB)]:
        raise ConfigError(" ".join(mistakes))
    placeholders.notes += _notes_on_keys(fields)
    return ParsedServer(name, entry.name, settings, placeholders.awaited, fields.assumed)


def _misplaced_guards(fields: Fields) -> list[str]:
    nested = [path for path in fields.unread() if "." in path]
    return [f"{path} belongs in the entry itself." for path in nested if spelling(path.rpartition(".")[2]) in _GUARDS]


def _own_server(entry: Entry, fields: Fields, placeholders: Placeholders, in_place: bool) -> Json:
    dialect, notes = placeholders.dialect, placeholders.notes
    settings = read_connection(fields, dialect, notes) | read_options(fields, dialect, notes)
    if dialect is Dialect.CODEX:
        settings = dialects.with_named_variables(fields, map_texts(settings, lambda _, text: escape(text)))
    if dialect is Dialect.GEMINI and "env" in settings:
        settings["env"] = {name: with_bare_names(text) for name, text in settings["env"].items()}
    if settings.get("oauth_grant") == "authorization_code" and "client_id" in settings:
        fields.assumed |= {"redirect_uri"} - settings.keys()
        settings = _registered_redirect(dialect, settings.get("callback_port")) | settings
    settings = map_texts(settings, lambda _, text: placeholders.rewrite(text))
    if entry.switched_off:
        settings["enabled"] = False
    if settings["transport"] == "stdio" and (entry.project or not (in_place or dialect is Dialect.TOOLCRIB)):
        settings |= given(cwd=working_folder(settings, entry.project, placeholders) or None)
    if placeholders.path and (document := settings.get("openapi")) and not re.match(r"[/~$]|\w+://", document):
        settings["openapi"] = str(PurePath(escape(str(placeholders.path.parent)), document))
    if env_file := fields.optional(fields.word, "envFile"):
        notes.append(f"The envFile {placeholders.rewrite(env_file)} was not read. Put its values in env.")
    if placeholders.in_library:
        settings = _as_library_entry(fields, settings)
    notes += _notes_on_values(settings, dialect)
    return settings


def _made_from_library(fields: Fields, placeholders: Placeholders) -> Json:
    linked = {"library_entry": fields.word("libraryEntry"), "inputs": fields.mapping("inputs")}
    settings = linked | read_options(fields, placeholders.dialect, placeholders.notes)
    return map_texts(settings, lambda _, text: placeholders.rewrite(text))


def _as_library_entry(fields: Fields, settings: Json) -> Json:
    described = fields.child("inputs")
    inputs = {name: described.child(name) for name in described.data}
    declared = {
        name: given(help=each.text("help"), secret=each.flag("secret"), default=each.text("default"))
        for name, each in inputs.items()
    }
    return {name: value for name, value in settings.items() if name in _ENTRY_SETTINGS} | {"declared_inputs": declared}


def _registered_redirect(dialect: Dialect, port: int | None) -> Json:
    """An OAuth client that was registered by hand accepts only the address that the file's own program listened on."""
    # Of the clients that write plain mcpServers, only Claude Code has a callbackPort.
    is_claude_code = port and dialect in (Dialect.COMMON, Dialect.CLINE)
    callback = _CLAUDE_CODE_CALLBACK if is_claude_code else _CALLBACKS.get(dialect)
    if callback is None:
        return {}
    host, usual_port, path = callback
    port = port or usual_port
    return {"redirect_uri": f"http://{host}:{port}{path}" if port else f"http://{host}{path}"}


def _notes_on_values(settings: Json, dialect: Dialect) -> list[str]:
    """Gemini CLI expands $NAME in every string, and only those in its `env` have been rewritten."""
    return [
        f"{label(place)} has a $NAME without braces, which stays as it is. Write ${{NAME}} for a variable."
        for place, text in texts_of(settings).items()
        if has_bare_name(text, anywhere=dialect is Dialect.GEMINI and place[0] != "env")
    ]


def _notes_on_keys(fields: Fields) -> list[str]:
    notes = [
        f"{key} only skips the client's prompt, so it filters nothing." for key in _PROMPT_KEYS if fields.peek(key)
    ]
    if unread := list(fields.unread()):
        notes.append(f"These settings were left out: {', '.join(unread)}.")
    return notes + notes_on_form(fields)


def notes_on_form(fields: Fields) -> list[str]:
    repeats = [f"{key} is given more than once, and only the last one was read." for key in fields.repeated()]
    return repeats + fields.ignored()
