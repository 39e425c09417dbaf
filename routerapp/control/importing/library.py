"""Applies a file's `library` to the installation's. Each of its entries is whole."""

from collections.abc import Collection
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

from routerapp.control.actor import Actor
from routerapp.control.importing.document import ConfigError, ParsedServer
from routerapp.control.importing.merging import merged_settings, still_awaited, stored_entry_settings
from routerapp.control.library import ENTRY_FIELDS, EntryEdit, refuse_if_used, remove_entry
from routerapp.core.wire import Json
from tenants.models import LibraryEntry


@dataclass
class LibraryDifference:
    """Each entry in `changed` maps a setting to its `old` and `new` value, with secrets masked."""

    added: list[str] = field(default_factory=list)
    changed: dict[str, Json] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)


class LibraryImport:
    """Saves the entries at once, unless it is a dry run, because the file's servers may be made from them."""

    def __init__(self, actor: Actor, entries: list[ParsedServer] | None, notes: list[str], *, dry_run: bool) -> None:
        self._actor, self._notes, self._dry_run = actor, notes, dry_run
        self.difference = LibraryDifference()
        self._drafts: dict[str, LibraryEntry] = {}
        self._left_out: dict[str, LibraryEntry] = {}
        if entries is not None and actor.is_operator:
            self._apply(entries)
        elif entries:
            notes.append("The library was left out, because only an operator may change it.")

    def link(self, servers: list[Json]) -> list[Json]:
        """Gives each server its entry as the file has it."""
        return [
            {**server, "library_entry": self._drafts[name]}
            if (name := server.get("library_entry")) in self._drafts
            else server
            for server in servers
        ]

    def prune(self, removed_servers: Collection[str]) -> None:
        for entry in self._left_out.values():
            refuse_if_used(entry, removed_servers)
            self.difference.removed.append(entry.name)
            if not self._dry_run:
                remove_entry(self._actor, entry)

    def _apply(self, entries: list[ParsedServer]) -> None:
        self._left_out = {entry.name: entry for entry in LibraryEntry.objects.all()}
        problems: list[str] = []
        for parsed in entries:
            try:
                self._save(parsed, self._left_out.pop(parsed.name, None))
            except ValidationError as error:
                for name, messages in ValidationError(error.update_error_dict({})).message_dict.items():
                    problems += [f"library: {parsed.typed_name}: {name}: {message}" for message in messages]
        if problems:
            raise ConfigError(*problems)

    def _save(self, parsed: ParsedServer, stored: LibraryEntry | None) -> None:
        settings = merged_settings(parsed, stored_entry_settings(stored) if stored else None, True, self._notes)
        settings.setdefault("host_access", True)
        awaited = list(still_awaited(parsed, settings, settings["host_access"]))
        if awaited and not settings["host_access"]:
            raise ConfigError(*awaited)
        settings |= {"name": parsed.name, "inputs": settings.pop("declared_inputs")}
        whole = dict.fromkeys((*ENTRY_FIELDS, "headers", "env")) | settings
        edit = EntryEdit(self._actor, stored or LibraryEntry(), whole, dry_run=self._dry_run)
        if not self._dry_run:
            edit.commit()
        self._drafts[parsed.name], change = edit.draft, edit.change
        reached = [f"The change to {parsed.name} reaches {', '.join(change.servers)}."] if change.servers else []
        self._notes += [*awaited, *reached, *change.warnings]
        if change.is_new:
            self.difference.added.append(parsed.name)
        elif change.details:
            self.difference.changed[parsed.name] = change.details
        else:
            self.difference.unchanged.append(parsed.name)
