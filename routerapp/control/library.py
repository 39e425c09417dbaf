"""Publishes, changes and removes the library's entries, and brings each change to the servers made from them."""

from collections.abc import Collection

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import QuerySet

from routerapp.control.actor import Actor
from routerapp.control.base_url import fill_base_url
from routerapp.control.edits import Changes, Edit, locked
from routerapp.control.records.history import record, removed_settings
from routerapp.control.servers.changes import Label, ServerEdit, apply_settings, changes_origin, drop_secrets
from routerapp.control.servers.confining import Confinement
from routerapp.control.servers.exposure import reach_warnings
from routerapp.control.servers.values import ValuesEdit
from routerapp.core.errors import ToolcribError
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json
from tenants.models import EnvironmentValue, Header, LibraryEntry, Server, Tenant
from tenants.models.library import UNDECLARED_INPUT
from tenants.revisions import touch_tenant
from tenants.setting import masked_setting, names_of

ENTRY_FIELDS = (*names_of(LibraryEntry), "inputs")

# A server reads these from its entry and holds no copy, so its own history would not show their change.
_READ_BY_SERVERS = (
    *("description", "compression_level", "direct_tools", "overrides"),
    *("allowed_tools", "disabled_tools", "approval_tools", "read_only_tools", "inputs"),
)


@transaction.atomic
def save_entry(actor: Actor, entry: LibraryEntry, changes: Changes, label: Label = str) -> "EntryEdit":
    """`headers`, `env` and `inputs` are whole mappings, and `MASK` keeps a stored secret."""
    edit = EntryEdit(actor, entry, changes, label=label)
    edit.commit()
    return edit


def check_entry(actor: Actor, entry: LibraryEntry, changes: Changes, label: Label = str) -> "EntryEdit":
    """What `save_entry` would raise or return."""
    return EntryEdit(actor, entry, changes, dry_run=True, label=label)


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


def entries_for(actor: Actor) -> QuerySet[LibraryEntry]:
    if not (actor.is_operator or (actor.user and Tenant.objects.managed_by(actor.user).exists())):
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
    """A change that has passed every check and is not saved yet. Only a dry run may be outside a transaction.

    `details` maps a setting to its `old` and `new` value, masked. `servers` are those reached, as TENANT/NAME.
    """

    def __init__(
        self, actor: Actor, entry: LibraryEntry, changes: Changes, *, dry_run: bool = False, label: Label = str
    ) -> None:
        actor.require_operator("change the library")
        self._actor = actor
        self._edit = Edit(entry, ENTRY_FIELDS, dry_run=dry_run)
        self.draft = draft = self._edit.draft
        self.is_new = self._edit.is_new
        headers, env = values = _values_of(draft)

        apply_settings(self._edit, values, changes)
        self.warnings = fill_base_url(draft, self._edit.before["url"])
        if changes_origin(self._edit, headers):
            self.warnings += drop_secrets(draft, values, changes, label)
            if self._edit.before["inputs"] and draft.servers.exists():
                self.warnings.append(f"The inputs that tenants gave are sent to the new origin of {draft.name}.")
        confinement = Confinement(self._edit, env, changes)
        confinement.grant_named_paths()
        self.warnings += confinement.warnings
        draft.headers, draft.env = headers.after, env.after
        # The operator has written the command, which is what host access grants.
        draft.host_access |= draft.transport == Server.Transport.STDIO
        self._declare_inputs()
        self._edit.validate()
        confinement.refuse_what_cannot_run(on_this_host=False)
        self.warnings += reach_warnings(draft, self._edit.changed, label)

        self.details = self._edit.details | headers.details | env.details
        reached = list(_servers_of(draft)) if self.details and not self.is_new else []
        self.servers = [_full_name(server) for server in reached]
        self._followers = [self._follower(server, dry_run) for server in reached]

    def commit(self) -> None:
        self._edit.commit(self._actor, None, "library entry", self.draft.name, self.details)
        for follower in self._followers:
            follower.commit()
            touch_tenant(follower.draft.tenant_id)

    def _declare_inputs(self) -> None:
        """An input is declared by its use. One that loses its use is set aside, so that an undo brings it back."""
        declared, used = self.draft.inputs, self.draft.used_inputs
        if unused := [name for name in declared if name not in used and name not in self._edit.before["inputs"]]:
            raise ValidationError({"inputs": f"Nothing in the entry uses ${{input:{unused[0]}}}."})
        names = dict.fromkeys([*(name for name in declared if name in used), *used])
        known = self.draft.unused_inputs | declared
        self.draft.inputs = {name: {**UNDECLARED_INPUT, **known.get(name, {})} for name in names}
        former = self.draft.unused_inputs | self._edit.before["inputs"]
        self.draft.unused_inputs = {name: each for name, each in former.items() if name not in used}

    def _follower(self, server: Server, dry_run: bool) -> ServerEdit:
        details = {
            f"library_entry.{name}": each for name, each in self._edit.details.items() if name in _READ_BY_SERVERS
        }
        edit = ServerEdit(self._actor, server, {}, dry_run=dry_run, entry=self.draft, more_details=details)
        name = _full_name(server)
        self.warnings += [type(warning)(f"{name}: {warning}") for warning in edit.warnings]
        if wanting := [*edit.draft.missing_inputs, *self.draft.value_problems(edit.draft.inputs)]:
            self.warnings.append(f"{name} cannot connect until its admin gives a value for {', '.join(wanting)}.")
        return edit


def _values_of(entry: LibraryEntry) -> list[ValuesEdit]:
    return [ValuesEdit("headers", Header, entry.headers), ValuesEdit("env", EnvironmentValue, entry.env)]


def _servers_of(entry: LibraryEntry) -> QuerySet[Server]:
    return entry.servers.select_related("tenant").order_by("tenant", "pk")


def _full_name(server: Server) -> str:
    return f"{server.tenant.slug}/{server.name}"
