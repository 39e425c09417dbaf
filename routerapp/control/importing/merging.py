"""What a stored server keeps when a file names it again."""

import re
from collections.abc import Iterator

from routerapp.control.importing.document import ParsedServer
from routerapp.control.importing.placeholders import Place, label, map_texts, texts_of
from routerapp.control.servers.changes import SERVER_FIELDS
from routerapp.control.servers.from_library import ENTRY_OWNED
from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from tenants.models import LibraryEntry, Server
from tenants.setting import masked_setting, names_of, settings_of

OAUTH_FIELDS = names_of(Server, section=Server.Section.OAUTH)
SECRET_FIELDS = ("env", "headers", *names_of(Server, secret=True))
_ADDRESS_FIELDS = ("transport", "command", "args", "cwd", "env", "url", "headers")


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


def merged_settings(server: ParsedServer, before: Json | None, exact: bool, notes: list[str]) -> Json:
    """Unless `exact`, a setting that the file does not name stays, so an import never lifts a filter unasked."""
    if before is None or ("library_entry" in before) != ("library_entry" in server.settings):
        return dict(server.settings)
    settings = _with_stored_values(server, before)
    if "library_entry" in settings:
        return settings if exact else before | settings
    same_address = settings.get("url") == before["url"]
    if exact:
        if settings["transport"] == before["transport"]:
            unused = unused_by(before["transport"])
            settings = {name: masked_setting(Server, name, before[name]) for name in unused} | settings
        # Signing in sets the grant, and no file has to.
        signed_in = same_address and before["oauth_grant"] and not before["client_id"]
        return {"oauth_grant": before["oauth_grant"], **settings} if signed_in else settings
    replaced = _ADDRESS_FIELDS if same_address and "oauth_grant" not in settings else _ADDRESS_FIELDS + OAUTH_FIELDS
    kept = {name: value for name, value in before.items() if name not in (*replaced, *settings)}
    for name in ("allowed_tools", "disabled_tools"):
        if name in kept and kept[name] != getattr(Server(), name):
            notes.append(f"{server.typed_name}: The stored {name} stay, since the file has none. --prune drops them.")
    # Masked, so that saving drops them if the server moves to another origin.
    kept |= {name: MASK for name in names_of(Server, secret=True) if kept.get(name)}
    return kept | settings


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


def still_awaited(server: ParsedServer, settings: Json, host_access: bool) -> Iterator[str]:
    """A line for each input that neither `--set` nor a stored value has filled."""
    for place, text in texts_of(settings).items():
        for reference, name in server.awaited.items():
            if reference in text:
                remedy = f" Import again with --set '{name}=VALUE', or set the variable {reference[2:-1]}."
                yield f"{server.typed_name}: {label(place)} needs a value for {name}.{remedy if host_access else ''}"
