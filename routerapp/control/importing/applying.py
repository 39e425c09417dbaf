"""Applies a file that has been read to a tenant, all or nothing."""

from dataclasses import dataclass, field, replace

from django.core.exceptions import ValidationError

from routerapp.control.actor import Actor
from routerapp.control.edits import atomic_unless, locked
from routerapp.control.importing.document import ConfigError, ParsedConfig, ParsedServer
from routerapp.control.importing.library import LibraryDifference, LibraryImport
from routerapp.control.importing.merging import changes_for, still_awaited, stored_settings
from routerapp.control.importing.placeholders import Place, label, map_texts, without_variables
from routerapp.control.rules.given_groups import give_groups
from routerapp.control.tenant_config import Difference, apply_config
from routerapp.core.wire import Json
from tenants.models import Tenant
from tenants.setting import settings_of


@dataclass
class ImportReport(Difference):
    """`warnings` tells of all that was renamed, guessed or left out. `renamed` maps typed names to stored ones."""

    dialect: str = ""
    renamed: dict[str, str] = field(default_factory=dict)
    library: LibraryDifference = field(default_factory=LibraryDifference)
    # The `old` and `new` groups of each member and service key whose groups change.
    groups: Json = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """Whether the import changes nothing."""
        parts = (self, self.library, self.rules)
        return not (self.tenant or self.groups or any(each.added or each.changed or each.removed for each in parts))


def import_config(
    actor: Actor,
    tenant: Tenant,
    parsed: ParsedConfig,
    *,
    dry_run: bool = False,
    prune: bool = False,
    library: bool = False,
) -> ImportReport:
    """Raises ConfigError or PermissionDenied.

    `prune` drops the servers and settings that the file does not name. Only with `library` may it change or prune
    the entries that exist, since every tenant shares them.
    """
    actor.require_admin(tenant)
    if library:
        actor.require_operator("change the library")
    notes = list(parsed.notes)
    with atomic_unless(dry_run):
        shared = LibraryImport(actor, parsed.library, notes, dry_run=dry_run, prune=prune, may_change=library)
        report = import_tenant(actor, tenant, replace(parsed, notes=notes), shared, dry_run=dry_run, prune=prune)
        if prune and library:
            shared.prune([f"{tenant.slug}/{name}" for name in report.removed])
    return replace(report, library=shared.difference)


def import_tenant(
    actor: Actor, tenant: Tenant, parsed: ParsedConfig, shared: LibraryImport, *, dry_run: bool, prune: bool
) -> ImportReport:
    """The file's part for one tenant. The caller has begun the transaction, unless it is a dry run."""
    notes = list(parsed.notes)
    current = locked(tenant, dry_run=dry_run)
    servers = current.servers.prefetch_related("headers", "env", "library_entry")
    stored = {server.name: stored_settings(server) for server in servers}
    entries = _entries(actor, parsed, stored, prune, notes)
    settings = parsed.tenant_settings if prune else _unless_chosen(parsed, current)
    try:
        linked = None if parsed.is_library_only else shared.link(entries)
        config = {**settings, "servers": linked, "rules": parsed.rules}
        groups = give_groups(actor, current, parsed.groups, notes, dry_run=dry_run, prune=prune)
        difference = apply_config(actor, tenant, config, dry_run=dry_run, prune=prune)
    except ValidationError as error:
        raise ConfigError(*problems_in(error, parsed.servers)) from None
    difference.warnings[:0] = notes
    renamed = {server.typed_name: server.name for server in parsed.servers if server.typed_name != server.name}
    return ImportReport(**vars(difference), dialect=parsed.dialect.value, renamed=renamed, groups=groups)


def _unless_chosen(parsed: ParsedConfig, tenant: Tenant) -> Json:
    """The file's tenant settings. What its program only assumes gives way to what someone has set."""
    chosen = {name for name in parsed.assumed if getattr(tenant, name) != settings_of(Tenant)[name].default}
    return {name: value for name, value in parsed.tenant_settings.items() if name not in chosen}


def _entries(actor: Actor, parsed: ParsedConfig, stored: Json, prune: bool, notes: list[str]) -> list[Json]:
    entries: list[Json] = []
    problems: list[str] = []
    for server in parsed.servers:
        before = stored.get(server.name)
        # An input's value is text, whatever its entry may reach.
        is_linked = "library_entry" in server.settings
        host_access = not is_linked and _host_access(actor, server.settings, before)
        if not host_access and server.settings.get("transport") == "stdio":
            notes.append(f"{server.typed_name}: Left out, because a command needs host access from an operator.")
            # The file names the stored server, so pruning must not remove it.
            entries += [before] if before else []
            continue
        # The export of a server without host access holds its texts just as they are sent.
        if not host_access and server.settings.get("host_access", True):
            server = _without_variables(server, problems)
        settings = changes_for(server, before, prune, notes)
        (notes if host_access else problems).extend(still_awaited(actor, server, settings, host_access))
        entries.append({**settings, "name": server.name, **({} if is_linked else {"host_access": host_access})})
    if problems:
        raise ConfigError(*problems)
    return entries


def _host_access(actor: Actor, settings: Json, before: Json | None) -> bool:
    """A stored server gains it only to run a command: a tenant's admin may have written what it already holds."""
    held = bool(before and before.get("host_access"))
    if not actor.is_operator:
        return held
    return bool(settings.get("host_access", held or before is None or settings["transport"] == "stdio"))


def _without_variables(server: ParsedServer, problems: list[str]) -> ParsedServer:
    def resolved(place: Place, text: str) -> str:
        text, unset = without_variables(text)
        problems.extend(
            f"{server.typed_name}: {label(place)} needs a value for {reference[2:-1]}, "
            "because only a server with host access may read a variable."
            for reference in unset
            if reference not in server.awaited
        )
        return text

    return replace(server, settings=map_texts(server.settings, resolved))


def problems_in(error: ValidationError, servers: list[ParsedServer]) -> list[str]:
    typed_names = {server.name: server.typed_name for server in servers}
    problems = []
    for path, messages in ValidationError(error.update_error_dict({})).message_dict.items():
        first, *rest = path.removeprefix("servers.").split(".")
        place = [typed_names[first] if path.startswith("servers.") else first, *rest]
        problems += [": ".join([*place, message]) for message in messages]
    return problems
