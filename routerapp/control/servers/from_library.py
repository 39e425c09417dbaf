"""The part of a server's pending change that ties it to a library entry: what it copies, and its inputs."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError

from routerapp.catalog.listing import ServerStatus
from routerapp.control.actor import Actor
from routerapp.control.edits import Changes
from routerapp.core.inputs import inputs_in
from routerapp.core.masking import MASK
from routerapp.core.text import quoted
from routerapp.core.wire import Json, storable
from routerapp.store.specs import spec_of
from routerapp.store.states import record_failure
from routerapp.upstream.variables import input_error
from tenants.models import LibraryEntry, Server, ServerState
from tenants.revisions import touch_server
from tenants.setting import masked_setting, names_of, settings_of

LIBRARY_FIELDS = ("library_entry", "inputs")
# The entry alone decides these.
ENTRY_OWNED = (*(name for name in names_of(Server, connection=True) if name != "isolation"), "headers", "env")
# A tenant may turn these on, but not off while the entry has them on.
_GUARD_SWITCHES = ("pin_tools", "validate")


def entry_for(server: Server, changes: Changes, *, dry_run: bool) -> LibraryEntry | None:
    """The entry that the server has or is to be made from.

    `changes` name one, or give its row. A dry run takes that row as it is, since an import has not saved it.
    """
    given = changes.get("library_entry")
    name = given.name if isinstance(given, LibraryEntry) else given or ""
    if not isinstance(name, str):
        raise ValidationError({"library_entry": "Give the name of an entry of the library."})
    entry = server.library_entry
    if server.pk and "library_entry" in changes and name != (entry.name if entry else ""):
        state = f"is made from the library's {entry}" if entry else "is not made from the library"
        raise ValidationError({"library_entry": f"{server} {state}, which cannot change. Add another server."})
    if dry_run and isinstance(given, LibraryEntry):
        entry = given
    elif name and not server.pk:
        # Held, or a change to the entry could pass this server by.
        entries = LibraryEntry.objects.all() if dry_run else LibraryEntry.objects.select_for_update()
        if (entry := entries.filter(name=storable(name)).first()) is None:
            raise ValidationError({"library_entry": f"The library has no entry {quoted(name)}."})
    if entry is None and changes.get("inputs"):
        raise ValidationError({"inputs": "Only a server that is made from the library has inputs."})
    return entry


def isolations_within(entry: LibraryEntry) -> list[str]:
    """The entry's own, and those that are narrower."""
    return Server.Isolation.values[Server.Isolation.values.index(entry.isolation) :]


def shown_inputs(entry: LibraryEntry | None, values: Mapping[str, str]) -> dict[str, str]:
    declared = entry.inputs if entry else {}
    return {name: MASK if declared.get(name, {}).get("secret", True) else value for name, value in values.items()}


class EntryLink:
    """`entry` is as it will be stored, and `draft` is the server's copy in its `Edit`."""

    def __init__(self, actor: Actor, draft: Server, entry: LibraryEntry) -> None:
        self._actor, self._draft, self._entry = actor, draft, entry
        self._old_entry = draft.library_entry if draft.pk else None
        self._before: dict[str, str] = dict(draft.inputs) if draft.pk else {}
        self._was_ready = not draft.pk or not draft.missing_inputs
        old_values = self._old_entry.filled(self._before) if self._old_entry else {}
        self._old_values: dict[str, str] = old_values
        draft.library_entry = entry
        self._sort_inputs()

    def _sort_inputs(self) -> None:
        """No change to the entry erases a value. One that it has no use for is set aside."""
        draft, asked = self._draft, self._entry.inputs
        shown = shown_inputs(self._old_entry, self._before)
        in_use = {name: {"value": value, "secret": shown[name] == MASK} for name, value in self._before.items()}
        held = draft.unused_inputs | in_use
        # What was entered as a secret is never shown, even if the entry no longer calls it one.
        usable = [name for name in held if name in asked and (asked[name]["secret"] or not held[name]["secret"])]
        draft.inputs = {name: held[name]["value"] for name in usable}
        draft.unused_inputs = {name: each for name, each in held.items() if name not in usable}

    def resolved(self, changes: Changes) -> Json:
        """The tenant's changes, with the entry's connection. A setting may be sent back just as it is shown."""
        connection = self._connection()
        if refused := [name for name in ENTRY_OWNED if not _is_as_shown(name, changes.get(name), connection[name])]:
            self._refuse(refused, "sets")
        guards = {name: True for name in _GUARD_SWITCHES if getattr(self._entry, name)}
        if refused := [name for name in guards if changes.get(name) not in (None, True)]:
            self._refuse(refused, "turns on")
        connection["isolation"] = self._isolation(changes)
        if "inputs" in changes or not self._draft.pk:
            self._take_inputs(changes.get("inputs"))
        return {name: value for name, value in changes.items() if name not in LIBRARY_FIELDS} | connection | guards

    @property
    def changed_inputs(self) -> set[str]:
        """Those that are filled with another value than before."""
        old, new = self._old_values, self._entry.filled(self._draft.inputs)
        return {name for name in old | new if old.get(name) != new.get(name)}

    @property
    def changes_url(self) -> bool:
        return bool(self.changed_inputs.intersection(inputs_in([self._entry.url])))

    @property
    def details(self) -> Json:
        before, after = self._before, self._draft.inputs
        old, new = shown_inputs(self._old_entry, before), shown_inputs(self._entry, after)
        made = {} if self._old_entry else {"library_entry": {"old": None, "new": self._entry.name}}
        return made | {
            f"inputs.{name}": {"old": old.get(name), "new": new.get(name)}
            for name in before | after
            if before.get(name) != after.get(name)
        }

    def commit(self) -> None:
        """After the server is saved."""
        if self._old_entry and self.changed_inputs:
            touch_server(self._draft.pk)
        server = Server.objects.get(pk=self._draft.pk)
        if error := input_error(spec := spec_of(server)):
            record_failure(spec, error)
        elif not self._was_ready:
            ServerState.objects.filter(server=server).update(status=ServerStatus.UNKNOWN.value, reason="")

    def _isolation(self, changes: Changes) -> str:
        """The entry's, or a narrower one that the tenant has chosen."""
        widest, old = self._entry.isolation, self._old_entry
        allowed = isolations_within(self._entry)
        if "isolation" in changes:
            chosen = changes["isolation"] or widest
            if chosen in Server.Isolation.values and chosen not in allowed:
                self._refuse(["isolation"], "allows no wider")
            return str(chosen)
        has_chosen = old is not None and self._draft.isolation != old.isolation
        return self._draft.isolation if has_chosen and self._draft.isolation in allowed else widest

    def _connection(self) -> Json:
        entry, settings = self._entry, settings_of(Server)
        copied = {
            name: getattr(entry, name) if settings[name].is_used_by(entry.transport) else settings[name].default
            for name in names_of(Server, connection=True)
        }
        if entry.transport != Server.Transport.STDIO:
            copied["sandbox"] = self._draft.sandbox  # unused, and stored as off by earlier releases
        # Signing in sets the grant on the server alone.
        old = self._old_entry
        if (
            old
            and not (old.oauth_grant or entry.oauth_grant)
            and (old.address, old.transport) == (entry.address, entry.transport)
        ):
            copied["oauth_grant"] = self._draft.oauth_grant
        return copied | {"headers": entry.headers, "env": entry.env}

    def _refuse(self, names: list[str], verb: str) -> None:
        reason = f"The library's entry {self._entry} {verb}"
        if not self._actor.is_operator:
            raise PermissionDenied(f"{reason} {', '.join(names)}. Only an operator may change the entry.")
        raise ValidationError(dict.fromkeys(names, f"{reason} this. Change the entry instead."))

    def _take_inputs(self, given: object) -> None:
        """The whole new mapping, in which the mask stands for the stored value and a blank for none."""
        given = {} if given is None else given
        if not isinstance(given, Mapping) or not all(isinstance(text, str) for pair in given.items() for text in pair):
            raise ValidationError({"inputs": "Give an object whose values are strings."})
        entry, stored = self._entry, self._draft.inputs
        if strays := [name for name in given if name not in entry.inputs]:
            asked = ", ".join(entry.inputs) or "nothing"
            raise ValidationError({"inputs": f"{entry} does not ask for {quoted(strays[0])}. It asks for: {asked}."})
        values = {name: stored.get(name, "") if value == MASK else value.strip() for name, value in given.items()}
        self._draft.inputs = {name: value for name, value in values.items() if value}
        unused = self._draft.unused_inputs
        self._draft.unused_inputs = {name: each for name, each in unused.items() if name not in self._draft.inputs}
        # A server that an entry's change has left short of a value can still be renamed or disabled.
        if self._draft.pk and self._draft.inputs == stored:
            return
        problems = dict.fromkeys(self._draft.missing_inputs, "Give a value.") | entry.value_problems(self._draft.inputs)
        if problems := problems or self._taken_paths(stored):
            raise ValidationError({"inputs": [f"{name}: {problem}" for name, problem in problems.items()]})

    def _taken_paths(self, stored: Mapping[str, str]) -> dict[str, str]:
        entry, values = self._entry, self._draft.inputs
        ours = {name: path for name, path in entry.paths_for(values).items() if values.get(name) != stored.get(name)}
        others = entry.servers.exclude(tenant=self._draft.tenant_id) if ours and entry.pk else Server.objects.none()
        theirs = [
            path for inputs in others.values_list("inputs", flat=True) for path in entry.paths_for(inputs).values()
        ]
        return {
            name: "It leads to files that another tenant has."
            for name, path in ours.items()
            if any(path.is_relative_to(other) or other.is_relative_to(path) for other in theirs)
        }


def _is_as_shown(name: str, given: Any, value: Any) -> bool:
    """It is never compared with a secret, or a refusal would confirm a guess."""
    return given is None or (list(given) if isinstance(given, tuple) else given) == masked_setting(Server, name, value)
