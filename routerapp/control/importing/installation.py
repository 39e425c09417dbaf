"""One file for the installation: the library, the rules for all tenants, and each tenant with its log-in settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from django.core.exceptions import ValidationError

from routerapp.control.actor import Actor
from routerapp.control.edits import RowDifference, atomic_unless, rolled_back
from routerapp.control.importing.applying import ImportReport, import_tenant, problems_in
from routerapp.control.importing.document import ConfigError, ParsedConfig
from routerapp.control.importing.exporting import exported_library, exported_rules, exported_tenant
from routerapp.control.importing.fields import Fields, is_comment
from routerapp.control.importing.library import LibraryDifference, LibraryImport
from routerapp.control.importing.reading import read_document, unused_value_note
from routerapp.control.importing.upgrading import FORMAT_VERSION
from routerapp.control.rules.config import RuleList
from routerapp.control.tenants import TENANT_SETTINGS, save_tenant
from routerapp.core.wire import Json, storable
from tenants.models import Tenant
from tenants.revisions import hold_tenant

# `toolcrib -c FILE` makes such a tenant from its own file.
_FILE_TENANT = r"^file-.*-[0-9a-f]{8}$"


@dataclass(frozen=True)
class ParsedInstallation:
    """`shared` has the library and the rules for all tenants."""

    shared: ParsedConfig
    tenants: dict[str, ParsedConfig]


@dataclass
class InstallationReport:
    """`added` and `unlisted` are slugs. The latter are the tenants that pruning found the file to leave out."""

    tenants: dict[str, ImportReport] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    library: LibraryDifference = field(default_factory=LibraryDifference)
    rules: RowDifference = field(default_factory=RowDifference)
    warnings: list[str] = field(default_factory=list)

    @property
    def shared(self) -> ImportReport:
        return ImportReport(library=self.library, rules=self.rules)

    @property
    def all_warnings(self) -> list[str]:
        return [*self.warnings, *(warning for each in self.tenants.values() for warning in each.warnings)]

    @property
    def is_empty(self) -> bool:
        parts = (self.shared, *self.tenants.values())
        return not (self.added or self.unlisted) and all(each.is_empty for each in parts)


def export_installation() -> Json:
    tenants = Tenant.objects.exclude(slug__regex=_FILE_TENANT)
    return {
        "toolcrib": {"version": FORMAT_VERSION, "rules": exported_rules(None)},
        "library": exported_library(),
        "tenants": {
            each.slug: exported_tenant(each, TENANT_SETTINGS, input_prefix=f"tenants.{each.slug}.") for each in tenants
        },
    }


def read_installation(document: Json, values: Mapping[str, str], path: PurePath | None) -> ParsedInstallation:
    _require_only(document, "toolcrib", "library", "tenants")
    own, sections = Fields(document).child("toolcrib").data, Fields(document).child("tenants").data
    _require_only(own, "version", "rules")
    _require_only(sections, *sections)
    version = {"version": own.get("version", FORMAT_VERSION)}
    shared = read_document({**document, "mcpServers": {}, "toolcrib": version | own}, values, path)
    tenants = {}
    for slug in (slug for slug in sections if not is_comment(slug)):
        with _errors_under(slug):
            section = Fields(sections[slug])
            _require_only(section.data, "mcpServers", "toolcrib")
            whole = {
                "mcpServers": section.child("mcpServers").data,
                "toolcrib": version | section.child("toolcrib").data,
            }
            parsed = read_document(whole, values, path, settings=TENANT_SETTINGS)
            tenants[slug] = replace(parsed, is_library_only=not section.has("mcpServers"))
    # A value is unused only if no part of the file uses it.
    for note in map(unused_value_note, values):
        users = [part for part in (shared, *tenants.values()) if note not in part.notes]
        for part in (*tenants.values(), *([shared] if users else [])):
            part.notes[:] = [each for each in part.notes if each != note]
    return ParsedInstallation(shared, tenants)


def import_installation(
    actor: Actor, parsed: ParsedInstallation, *, dry_run: bool = False, prune: bool = False
) -> InstallationReport:
    """All or nothing. It never removes a tenant, since no file could bring its keys, members and sign-ins back."""
    actor.require_operator("import a file for all tenants")
    report = InstallationReport(warnings=list(parsed.shared.notes))
    with atomic_unless(dry_run):
        library = LibraryImport(
            actor, parsed.shared.library, report.warnings, dry_run=dry_run, prune=prune, may_change=True
        )
        if not dry_run:
            hold_tenant()
        for slug, config in parsed.tenants.items():
            tenant = Tenant.objects.filter(slug=storable(slug)).first()
            # Servers and rules can be checked only against a tenant that has a row.
            with _errors_under(slug), rolled_back() if dry_run and tenant is None else nullcontext():
                if tenant is None:
                    tenant = save_tenant(actor, Tenant(), {"slug": slug})
                    report.added.append(slug)
                report.tenants[slug] = import_tenant(actor, tenant, config, library, dry_run=dry_run, prune=prune)
        if parsed.shared.rules is not None:
            with _errors_under("toolcrib"):
                rules = RuleList(actor, None, parsed.shared.rules, dry_run=dry_run, prune=prune)
            report.rules = rules.difference
            report.warnings += rules.warnings(new_servers=())
            if not dry_run:
                rules.commit()
        if prune:
            library.prune([f"{slug}/{name}" for slug, each in report.tenants.items() for name in each.removed])
            others = Tenant.objects.exclude(slug__in=parsed.tenants).exclude(slug__regex=_FILE_TENANT)
            report.unlisted = list(others.values_list("slug", flat=True))
    report.library = library.difference
    return report


def _require_only(data: Json, *keys: str) -> None:
    for repeated in getattr(data, "repeated", []):
        raise ConfigError(f"{repeated} is given twice.")
    if unknown := [key for key in data if key not in keys and not is_comment(key)]:
        raise ConfigError(f"{unknown[0]} is not read here. The keys are {', '.join(keys)}.")


@contextmanager
def _errors_under(place: str) -> Iterator[None]:
    try:
        yield
    except (ConfigError, ValidationError) as error:
        problems = error.problems if isinstance(error, ConfigError) else problems_in(error, [])
        raise ConfigError(*(f"{place}: {problem}" for problem in problems)) from None
