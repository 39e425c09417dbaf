"""Applies a file that has been read to a tenant, all or nothing."""

from dataclasses import dataclass, field, replace

from django.core.exceptions import ValidationError

from routerapp.control.actor import Actor
from routerapp.control.edits import atomic_unless, locked
from routerapp.control.importing.document import ConfigError, Dialect, ParsedConfig, ParsedServer
from routerapp.control.importing.library import LibraryDifference, LibraryImport
from routerapp.control.importing.merging import merged_settings, still_awaited, stored_settings
from routerapp.control.importing.placeholders import Place, label, map_texts, without_variables
from routerapp.control.tenant_config import Difference, apply_config
from routerapp.core.wire import Json
from tenants.models import Tenant


@dataclass
class ImportReport(Difference):
    """`warnings` tells of all that was renamed, guessed or left out. `renamed` maps typed names to stored ones."""

    dialect: str = ""
    renamed: dict[str, str] = field(default_factory=dict)
    library: LibraryDifference = field(default_factory=LibraryDifference)

    @property
    def is_empty(self) -> bool:
        """Whether the import changes nothing."""
        return not (self.tenant or any(each.added or each.changed or each.removed for each in (self, self.library)))


def import_config(
    actor: Actor, tenant: Tenant, parsed: ParsedConfig, *, dry_run: bool = False, prune: bool = False
) -> ImportReport:
    """Raises ConfigError or PermissionDenied. `prune` drops the servers and settings that the file does not name."""
    actor.require_admin(tenant)
    notes = list(parsed.notes)
    with atomic_unless(dry_run):
        library = LibraryImport(actor, parsed.library, notes, dry_run=dry_run)
        servers = locked(tenant, dry_run=dry_run).servers.prefetch_related("headers", "env", "library_entry")
        stored = {server.name: stored_settings(server) for server in servers}
        entries = _entries(actor, parsed, stored, prune or parsed.dialect is Dialect.TOOLCRIB, notes)
        try:
            config = {**parsed.tenant_settings, "servers": None if parsed.is_library_only else library.link(entries)}
            difference = apply_config(actor, tenant, config, dry_run=dry_run, prune=prune)
        except ValidationError as error:
            raise ConfigError(*_problems(error, parsed)) from None
        if prune:
            library.prune([f"{tenant.slug}/{name}" for name in difference.removed])
    difference.warnings[:0] = notes
    renamed = {server.typed_name: server.name for server in parsed.servers if server.typed_name != server.name}
    return ImportReport(**vars(difference), dialect=parsed.dialect.value, renamed=renamed, library=library.difference)


def _entries(actor: Actor, parsed: ParsedConfig, stored: Json, exact: bool, notes: list[str]) -> list[Json]:
    entries: list[Json] = []
    problems: list[str] = []
    for server in parsed.servers:
        before = stored.get(server.name)
        # An input's value is text, whatever its entry may reach.
        is_linked = "library_entry" in server.settings
        host_access = not is_linked and _host_access(actor, server.settings, before)
        if not host_access and server.settings.get("transport") == "stdio":
            notes.append(f"{server.typed_name}: Left out, because a command needs host access from an operator.")
            continue
        # The export of a server without host access holds its texts just as they are sent.
        if not host_access and server.settings.get("host_access", True):
            server = _without_variables(server, problems)
        settings = merged_settings(server, before, exact, notes)
        (notes if host_access else problems).extend(still_awaited(server, settings, host_access))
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


def _problems(error: ValidationError, parsed: ParsedConfig) -> list[str]:
    typed_names = {server.name: server.typed_name for server in parsed.servers}
    problems = []
    for path, messages in ValidationError(error.update_error_dict({})).message_dict.items():
        first, *rest = path.removeprefix("servers.").split(".")
        place = [typed_names[first] if path.startswith("servers.") else first, *rest]
        problems += [": ".join([*place, message]) for message in messages]
    return problems
