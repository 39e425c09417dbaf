"""What a stored server keeps when a file names it again."""

import re
from collections.abc import Iterator

from routerapp.control.actor import Actor
from routerapp.control.importing.document import ConfigError, ParsedServer
from routerapp.control.importing.fields import camel_case
from routerapp.control.importing.placeholders import Place, label, map_texts, texts_of
from routerapp.control.servers.changes import SERVER_FIELDS, origins_of
from routerapp.control.servers.confining import AS_WRITTEN
from routerapp.control.servers.from_library import ENTRY_OWNED
from routerapp.control.versions import value_setting
from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from tenants.models import LibraryEntry, Server
from tenants.setting import masked_setting, names_of, settings_of

OAUTH_FIELDS = names_of(Server, section=Server.Section.OAUTH)
SECRET_FIELDS = ("env", "headers", *names_of(Server, secret=True))
_FILTERS = names_of(Server, section=Server.Section.FILTER)
_MAPPINGS = ("env", "headers", "inputs")
_HOW_TO_GIVE = {"cli": "--set '{}=VALUE'", "admin": "{}=VALUE under Values for placeholders"}


def stored_settings(server: Server) -> Json:
    """With its secrets. One that is made from the library has only what its entry leaves to it."""
    if server.library_entry:
        own = {name: getattr(server, name) for name in SERVER_FIELDS if name not in ENTRY_OWNED}
        return own | {"library_entry": server.library_entry.name, "inputs": dict(server.inputs)}
    return {
        **{name: getattr(server, name) for name in SERVER_FIELDS},
        "env": {value.name: value.value for value in server.env.all()},
        "headers": {header.name: header.value for header in server.headers.all()},
    }


def stored_entry_settings(entry: LibraryEntry) -> Json:
    """With its secrets, and without its inputs."""
    return {name: getattr(entry, name) for name in (*names_of(LibraryEntry), "env", "headers")}


def unused_by(transport: str) -> list[str]:
    """The settings that a server may still hold from another transport. No file carries them."""
    others = [name for name, each in settings_of(Server).items() if not each.is_used_by(transport)]
    return ["headers" if transport == "stdio" else "env", *others]


def changes_for(server: ParsedServer, before: Json | None, prune: bool, notes: list[str]) -> Json:
    """With `prune` they are the whole server. Without it, a setting that is not among them stays."""
    is_new = before is None or (server.is_command and before.get("transport") != "stdio")
    usual = server.usual if is_new or prune else {}
    return usual | _named_changes(server, before, prune, notes) | ({AS_WRITTEN: True} if server.as_written else {})


def _named_changes(server: ParsedServer, before: Json | None, prune: bool, notes: list[str]) -> Json:
    if before is None or ("library_entry" in before) != ("library_entry" in server.settings):
        return dict(server.settings)
    settings = _with_stored_values(server, before)
    if prune:
        return settings if "library_entry" in settings else _beyond_any_file(settings, before) | settings
    if settings.keys() & {"url", "openapi"}:
        _refuse_former_provider(server, settings, before)
    becomes_api = "openapi" in settings and before["transport"] != "openapi"
    if becomes_api or any(settings[name] != before[name] for name in ("url", "command") if name in settings):
        settings = {"url": "", "command": "", "args": []} | settings
    else:
        settings = {name: value for name, value in settings.items() if name not in server.assumed}
    usual = {name: settings_of(Server)[name].default for name in ("args", "overrides", *_FILTERS)}
    kept = [name for name in usual if name not in settings and before.get(name, usual[name]) != usual[name]]
    for field in _MAPPINGS:
        if field in settings:
            named = {value_setting(field, name) for name in settings[field]}
            others = [name for name in before[field] if value_setting(field, name) not in named]
            # Masked, so that saving drops them if the server moves to another origin.
            settings[field] = dict.fromkeys(others, MASK) | settings[field]
            if not _changes_origin(settings, before):
                kept += [f"{field}.{name}" for name in others]
    if kept:
        notes.append(f"{server.typed_name}: The stored {', '.join(kept)} stay, since the file does not name them.")
    return settings


def _beyond_any_file(settings: Json, before: Json) -> Json:
    """What even an export leaves out, so that pruning must not reset it."""
    unused = unused_by(before["transport"]) if settings["transport"] == before["transport"] else []
    kept = {name: masked_setting(Server, name, before[name]) for name in unused}
    # Signing in sets the grant, and no file has to.
    if settings.get("url", "") == before["url"] and before["oauth_grant"] and not before["client_id"]:
        kept["oauth_grant"] = before["oauth_grant"]
    return kept


def _changes_origin(settings: Json, before: Json) -> bool:
    return "library_entry" not in before and origins_of(before | settings, {}) != origins_of(before, {})


def _refuse_former_provider(server: ParsedServer, settings: Json, before: Json) -> None:
    """To keep it would send the new origin's client secret there, or its tokens to the new origin."""
    former = [camel_case(name) for name in ("token_url", "issuer") if before[name] and name not in settings]
    if former and _changes_origin(settings, before):
        raise ConfigError(
            f"{server.typed_name}: It moves to another origin, and the stored {' and '.join(former)} may be the former "
            "one's. Name that under oauth, or prune."
        )


def _with_stored_values(server: ParsedServer, before: Json) -> Json:
    """A text that awaits an input keeps the stored one that fits it. An export's secrets come back this way."""
    stored = texts_of(before)
    arguments = server.settings.get("args", [])
    same_arguments = len(arguments) == len(before.get("args", [])) and all(
        _fits(server, text, old) for text, old in zip(arguments, before.get("args", []), strict=True)
    )

    def restored(place: Place, text: str) -> str:
        old = stored.get(place)
        if not old or old == text or not _fits(server, text, old) or (place[0] == "args" and not same_arguments):
            return text
        # Saving drops what is sent back masked if the server moves to another origin.
        return MASK if place[0] in SECRET_FIELDS else old

    return map_texts(server.settings, restored)


def _fits(server: ParsedServer, text: str, old: str) -> bool:
    fixed_parts = re.split("|".join(map(re.escape, server.awaited)), text) if server.awaited else [text]
    if len(fixed_parts) == 1:
        return text == old
    first, *middle, last = map(re.escape, fixed_parts)
    # Atomic groups take the first fit of each part, so that no text can make this slow.
    return bool(re.fullmatch(first + "".join(f"(?>.*?{part})" for part in middle) + f".*{last}", old, re.DOTALL))


def still_awaited(actor: Actor, server: ParsedServer, settings: Json, host_access: bool) -> Iterator[str]:
    """A line for each input that neither a given nor a stored value has filled."""
    for place, text in texts_of(settings).items():
        for reference, name in server.awaited.items():
            if reference in text:
                how = _HOW_TO_GIVE.get(actor.via, '{} in "values"').format(name)
                remedy = f" Import again with {how}, or set the variable {reference[2:-1]}."
                yield f"{server.typed_name}: {label(place)} needs a value for {name}.{remedy if host_access else ''}"
