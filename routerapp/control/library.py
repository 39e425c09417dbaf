"""Publishes, changes and removes the library's entries, and brings each change to the servers made from them."""

from collections.abc import Collection
from dataclasses import dataclass, field

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import QuerySet

from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, locked
from routerapp.control.moments import timestamp
from routerapp.control.records.history import record, removed_settings
from routerapp.control.servers.changes import Label, ServerEdit, apply_settings, drop_secrets, origins_of
from routerapp.control.servers.exposure import reach_warnings
from routerapp.control.servers.values import ValuesEdit
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json
from tenants.models import EnvironmentValue, Header, LibraryEntry, Server, Tenant
from tenants.models.library import UNDECLARED_INPUT
from tenants.revisions import touch_tenant
from tenants.setting import masked_setting, names_of

ENTRY_FIELDS = (*names_of(LibraryEntry), "inputs")

# A server reads these from its entry and holds no copy, so its own history would not show their change.
_READ_BY_SERVERS = (
    *("description", "compression_level", "direct_tools"),
    *("allowed_tools", "disabled_tools", "approval_tools", "read_only_tools", "inputs"),
)


@dataclass
class EntryChange:
    """`details` maps a setting to its `old` and `new` value, masked. `servers` are those reached, as TENANT/NAME."""

    is_new: bool
    details: Json
    servers: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@transaction.atomic
def save_entry(actor: Actor, entry: LibraryEntry, changes: Changes, label: Label = str) -> EntryChange:
    """`headers`, `env` and `inputs` are whole mappings, and `MASK` keeps a stored secret."""
    edit = EntryEdit(actor, entry, changes, label=label)
    edit.commit()
    return edit.change


def check_entry(actor: Actor, entry: LibraryEntry, changes: Changes, label: Label = str) -> EntryChange:
    """What `save_entry` would raise or return."""
    return EntryEdit(actor, entry, changes, dry_run=True, label=label).change


@transaction.atomic
def remove_entry(actor: Actor, entry: LibraryEntry) -> None:
    actor.require_operator("change the library")
    stored = locked(entry)
    refuse_if_used(stored)
    details = removed_settings(stored, ENTRY_FIELDS)
    for values in _values_of(stored):
        values.apply({})
        details |= values.details
    record(actor, None, "remove", "library entry", stored.name, details)
    stored.delete()


def refuse_if_used(entry: LibraryEntry, leaving: Collection[str] = ()) -> None:
    """`leaving` are the servers that go with it, as TENANT/NAME."""
    if names := [name for name in map(_full_name, _servers_of(entry)) if name not in leaving]:
        raise ToolcribError(f"{entry} is in use. First remove the servers made from it: {', '.join(names)}.")


def may_read_library(actor: Actor) -> bool:
    return actor.is_operator or (actor.user is not None and Tenant.objects.managed_by(actor.user).exists())


def entries_for(actor: Actor) -> QuerySet[LibraryEntry]:
    if not may_read_library(actor):
        raise PermissionDenied("Only an operator or a tenant's admin may read the library.")
    return LibraryEntry.objects.all()


def entry_settings(entry: LibraryEntry) -> Json:
    """Masked. Sending them back changes nothing."""
    names = (*ENTRY_FIELDS, "headers", "env")
    return {name: masked_setting(LibraryEntry, name, getattr(entry, name)) for name in names}


def describe_entry(actor: Actor, entry: LibraryEntry) -> Json:
    """`servers` are those made from it in the tenants that the actor manages."""
    servers = _servers_of(entry)
    if not actor.is_operator:
        servers = servers.filter(tenant__in=Tenant.objects.managed_by(actor.user) if actor.user else [])
    names = [_full_name(server) for server in servers]
    return {**entry_settings(entry), "servers": names, "created_at": timestamp(entry.created_at)}


class EntryEdit:
    """A change that has passed every check and is not saved yet. Only a dry run may be outside a transaction."""

    def __init__(
        self, actor: Actor, entry: LibraryEntry, changes: Changes, *, dry_run: bool = False, label: Label = str
    ) -> None:
        actor.require_operator("change the library")
        self._actor = actor
        self._edit = Edit(entry, ENTRY_FIELDS, dry_run=dry_run)
        self.draft = draft = self._edit.draft
        headers, env = values = _values_of(draft)
        warnings: list[str] = []

        apply_settings(self._edit, values, changes)
        old, new = origins_of(self._edit.before, headers.before), origins_of(vars(draft), headers.after)
        if not self._edit.is_new and old != new:
            warnings += self._leave_origin(drop_secrets(draft, values, changes), label)
        draft.headers, draft.env = headers.after, env.after
        # The operator has written the command, which is what host access grants.
        draft.host_access |= draft.transport == Server.Transport.STDIO
        self._declare_inputs()
        self._edit.validate()
        warnings += reach_warnings(draft, changes, label)

        details = self._edit.details | headers.details | env.details
        self.change = EntryChange(self._edit.is_new, details, warnings=warnings)
        reached = _servers_of(draft) if details and not self._edit.is_new else ()
        self._followers = [self._follower(server, dry_run) for server in reached]

    def commit(self) -> None:
        self._edit.commit(self._actor, None, "library entry", self.draft.name, self.change.details)
        for follower in self._followers:
            follower.commit()
            touch_tenant(follower.draft.tenant_id)

    def _leave_origin(self, dropped: list[str], label: Label) -> list[str]:
        moved = f"The origin of {self.draft.name} changed, so"
        warnings = []
        if dropped:
            names = ", ".join(map(label, dropped))
            warnings.append(f"{moved} these secrets were dropped: {names}. Enter them again if it still needs them.")
        if self._edit.before["inputs"] and self.draft.servers.exists():
            warnings.append(f"{moved} the inputs that tenants gave are now sent to the new one.")
        return warnings

    def _declare_inputs(self) -> None:
        """An input is declared by its use, and ends with it."""
        declared, used = self.draft.inputs, self.draft.used_inputs
        if unused := [name for name in declared if name not in used and name not in self._edit.before["inputs"]]:
            raise ValidationError({"inputs": f"Nothing in the entry uses ${{input:{unused[0]}}}."})
        names = dict.fromkeys([*(name for name in declared if name in used), *used])
        self.draft.inputs = {name: {**UNDECLARED_INPUT, **declared.get(name, {})} for name in names}

    def _follower(self, server: Server, dry_run: bool) -> ServerEdit:
        details = {
            f"library_entry.{name}": each for name, each in self._edit.details.items() if name in _READ_BY_SERVERS
        }
        edit = ServerEdit(self._actor, server, {}, dry_run=dry_run, entry=self.draft, more_details=details)
        name = _full_name(server)
        self.change.servers.append(name)
        self.change.warnings += [f"{name}: {warning}" for warning in edit.warnings]
        if wanting := [*edit.draft.missing_inputs, *self.draft.value_problems(edit.draft.inputs)]:
            self.change.warnings.append(
                f"{name} cannot connect until its admin gives a value for {', '.join(wanting)}."
            )
        return edit


def _values_of(entry: LibraryEntry) -> list[ValuesEdit]:
    return [ValuesEdit("headers", Header, entry.headers), ValuesEdit("env", EnvironmentValue, entry.env)]


def _servers_of(entry: LibraryEntry) -> QuerySet[Server]:
    return entry.servers.select_related("tenant").order_by("tenant", "pk")


def _full_name(server: Server) -> str:
    return f"{server.tenant.slug}/{server.name}"
