"""Changes the override of one tool, at a server or a library entry."""

from django.core.exceptions import ValidationError
from django.db import transaction

from routerapp.catalog.names import did_you_mean
from routerapp.catalog.tools import ServerEntry
from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from routerapp.core.text import label
from routerapp.core.wire import Json
from routerapp.store.snapshots import entry_of
from tenants.models import LibraryEntry, Server


@transaction.atomic
def save_override(actor: Actor, row: Server | LibraryEntry, tool: str, override: Json) -> list[str]:
    """`override` is the whole of it, and an empty one removes it. Returns warnings."""
    stored = locked(row)
    override = {part: value for part, value in override.items() if value}
    overrides = {name: each for name, each in (stored.overrides | {tool: override}).items() if each}
    if isinstance(stored, LibraryEntry):
        return save_entry(actor, stored, {"overrides": overrides}).warnings
    warnings = save_server(actor, stored, {"overrides": overrides})
    if override:
        _refuse_mistakes(stored, tool, override)
    return warnings


def overrides_json(row: Server | LibraryEntry) -> list[Json]:
    """Of a server, they are those in force, its library entry's among them."""
    if isinstance(row, LibraryEntry):
        blank = {"name": "", "description": "", "fixed": {}, "problem": ""}
        return [{"tool": tool, **blank, **override} for tool, override in row.overrides.items()]
    entry = entry_of(row)
    return [
        {
            "tool": tool,
            "name": override.name,
            "description": override.description,
            "fixed": override.fixed,
            "problem": _problem(entry, tool),
        }
        for tool, override in entry.overrides.items()
    ]


def _problem(entry: ServerEntry, tool: str) -> str:
    return entry.override_problem(tool) if entry.listing.tools else ""


def _refuse_mistakes(server: Server, tool: str, override: Json) -> None:
    """A misspelt name would leave the tool that was meant open to any value."""
    entry = entry_of(server)
    if entry.listing.tools and tool not in entry.all_tools and not server.is_personal:
        raise ValidationError(f"{server} has no tool {label(tool)}.{did_you_mean(tool, entry.all_tools)}")
    if tool in entry.all_tools and (misfit := entry.all_tools[tool].misfit):
        raise ValidationError(f"The override does not fit {label(tool)}: {misfit}.")
    published = server.library_entry.overrides.get(tool, {}) if server.library_entry else {}
    if taken := [name for name in override.get("fixed", ()) if name in published.get("fixed", ())]:
        raise ValidationError(f"The library's entry fixes {label(taken[0])}. Only an operator may change the entry.")
