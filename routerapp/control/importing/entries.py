"""Reads one entry of a file into a server's settings."""

from routerapp.control.importing import dialects
from routerapp.control.importing.connection import read_connection
from routerapp.control.importing.document import Dialect
from routerapp.control.importing.fields import Fields, given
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
from routerapp.core.wire import Json
from routerapp.upstream.variables import escape
from tenants.models import LibraryEntry
from tenants.setting import names_of

_ENTRY_SETTINGS = (*names_of(LibraryEntry), "headers", "env")
_PROMPT_KEYS = ("autoApprove", "alwaysAllow", "trust")
# Where each client receives a sign-in: the host, the port unless the entry has one, and the path.
_CALLBACKS = {
    Dialect.COMPRESS_ROUTER: ("localhost", None, "/mcp-compress-router/oauth-callback"),
    Dialect.GEMINI: ("localhost", None, "/oauth/callback"),
    Dialect.OPENCODE: ("127.0.0.1", 19876, "/mcp/oauth/callback"),
}
_CLAUDE_CODE_CALLBACK = ("localhost", None, "/callback")


def read_entry(entry: Entry, placeholders: Placeholders, in_place: bool) -> Json:
    fields, dialect, notes = Fields(entry.data), placeholders.dialect, placeholders.notes
    if fields.has("libraryEntry") and not placeholders.in_library:
        return _made_from_library(fields, placeholders)
    settings = read_connection(fields, dialect, notes) | read_options(fields, dialect, notes)
    if dialect is Dialect.CODEX:
        settings = dialects.with_named_variables(fields, map_texts(settings, lambda _, text: escape(text)))
    if dialect is Dialect.GEMINI and "env" in settings:
        settings["env"] = {name: with_bare_names(text) for name, text in settings["env"].items()}
    if settings.get("oauth_grant") == "authorization_code" and "client_id" in settings:
        settings = _registered_redirect(dialect, settings.get("callback_port")) | settings
    settings = map_texts(settings, lambda _, text: placeholders.rewrite(text))
    if entry.switched_off:
        settings["enabled"] = False
    if settings["transport"] == "stdio" and (entry.project or not (in_place or dialect is Dialect.TOOLCRIB)):
        settings["cwd"] = working_folder(settings, entry.project, placeholders)
    if env_file := fields.optional(fields.word, "envFile"):
        notes.append(f"The envFile {placeholders.rewrite(env_file)} was not read. Put its values in env.")
    if placeholders.in_library:
        settings = _as_library_entry(fields, settings)
    notes += _notes_on_values(settings, dialect) + _notes_on_keys(fields)
    return settings


def _made_from_library(fields: Fields, placeholders: Placeholders) -> Json:
    linked = {"library_entry": fields.word("libraryEntry"), "inputs": fields.mapping("inputs")}
    settings = linked | read_options(fields, placeholders.dialect, placeholders.notes)
    placeholders.notes += _notes_on_keys(fields)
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
    fields.skip("name", *_PROMPT_KEYS)
    if unread := list(fields.unread()):
        notes.append(f"These settings were left out: {', '.join(unread)}.")
    return notes + notes_on_form(fields)


def notes_on_form(fields: Fields) -> list[str]:
    repeats = [f"{key} is given more than once, and only the last one was read." for key in fields.repeated()]
    return repeats + fields.ignored()
