"""Applies a file's `library` to the installation's."""

from collections.abc import Collection
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

from routerapp.control.actor import Actor
from routerapp.control.edits import RowDifference
from routerapp.control.importing.document import ConfigError, ParsedServer
from routerapp.control.importing.merging import changes_for, still_awaited, stored_entry_settings
from routerapp.control.library import ENTRY_FIELDS, EntryEdit, refuse_if_used, remove_entry
from routerapp.core.wire import Json
from tenants.models import LibraryEntry


@dataclass
class LibraryDifference(RowDifference):
    """The entries in `skipped` differ from the file, and the import was not allowed to change them."""

    skipped: list[str] = field(default_factory=list)


class LibraryImport:
    """Saves the entries at once, unless it is a dry run, because the file's servers may be made from them."""

    def __init__(
        self,
        actor: Actor,
        entries: list[ParsedServer] | None,
        notes: list[str],
        *,
        dry_run: bool,
        prune: bool,
        may_change: bool,
    ) -> None:
        self._actor, self._notes = actor, notes
        self._dry_run, self._prune, self._may_change = dry_run, prune, may_change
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
            stored = self._left_out.pop(parsed.name, None)
            if stored and not self._may_change:
                self._compare(parsed, stored)
                continue
            try:
                self._save(parsed, stored)
            except ValidationError as error:
                for name, messages in ValidationError(error.update_error_dict({})).message_dict.items():
                    problems += [f"library: {parsed.typed_name}: {name}: {message}" for message in messages]
        if problems:
            raise ConfigError(*problems)

    def _compare(self, parsed: ParsedServer, stored: LibraryEntry) -> None:
        try:
            differs = bool(EntryEdit(self._actor, stored, self._changes(parsed, stored, []), dry_run=True).details)
        except (ValidationError, ConfigError):
            differs = True
        if differs:
            self.difference.skipped.append(parsed.name)
            self._notes.append(f"The library's {stored} differs from the file, and stays as it is: tenants share it.")
        else:
            self.difference.unchanged.append(parsed.name)

    def _changes(self, parsed: ParsedServer, stored: LibraryEntry | None, notes: list[str]) -> Json:
        changes = changes_for(parsed, stored_entry_settings(stored) if stored else None, self._prune, notes)
        changes["name"], declared = parsed.name, changes.pop("declared_inputs")
        if stored and not self._prune:
            inputs = {name: stored.inputs.get(name, {}) | declared.get(name, {}) for name in stored.inputs | declared}
            return {"host_access": stored.host_access, **changes, "inputs": inputs}
        return {**dict.fromkeys((*ENTRY_FIELDS, "headers", "env")), "host_access": True, **changes, "inputs": declared}

    def _save(self, parsed: ParsedServer, stored: LibraryEntry | None) -> None:
        changes = self._changes(parsed, stored, self._notes)
        named = {name: value for name, value in changes.items() if value is not None and name != "inputs"}
        awaited = list(still_awaited(self._actor, parsed, named, changes["host_access"]))
        if awaited and not changes["host_access"]:
            raise ConfigError(*awaited)
        edit = EntryEdit(self._actor, stored or LibraryEntry(), changes, dry_run=self._dry_run)
        if not self._dry_run:
            edit.commit()
        self._drafts[parsed.name] = edit.draft
        reached = [f"The change to {parsed.name} reaches {', '.join(edit.servers)}."] if edit.servers else []
        self._notes += [*awaited, *reached, *edit.warnings]
        self.difference.include(parsed.name, edit.is_new, edit.details)
