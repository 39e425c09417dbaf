"""The library. Operators write it, and tenants' admins read it."""

from typing import Any

from ninja import Router
from pydantic import BaseModel, ConfigDict, Field

from routerapp.api.access import ApiRequest, found
from routerapp.api.schemas import schema_of
from routerapp.api.servers import SECRET_VALUES
from routerapp.control.edits import atomic_unless
from routerapp.control.library import EntryEdit, describe_entry, entries_for, entry_settings, remove_entry
from routerapp.control.servers.changes import refuse_dropping_secrets
from routerapp.core.wire import Json, storable
from tenants.models import LibraryEntry

router = Router(tags=["library"], by_alias=True)

_EXAMPLE: Json = {
    "name": "wiki",
    "url": "https://wiki.example.com/mcp",
    "headers": {"Authorization": "Bearer ${input:TOKEN}"},
    "inputs": {"TOKEN": {"help": "A token of your team's wiki."}},
}


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_serialization_defaults_required=True)

    help: str = ""
    secret: bool = Field(True, description="A secret's value is write-only.")
    default: str | None = Field(None, description="Null makes the input required.")


class EntrySettings(schema_of(LibraryEntry)):  # type: ignore[misc]
    READ_ONLY = frozenset({"servers", "created_at", "dry_run", "changed", "warnings"})
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    name: str = Field("", description="Required for a new entry.")
    env: dict[str, str] = Field({}, description=SECRET_VALUES)
    headers: dict[str, str] = Field({}, description=SECRET_VALUES)
    inputs: dict[str, Input] = Field({}, description="By the NAME in ${input:NAME}. One that is left out is secret.")


class EntryOut(EntrySettings):
    servers: list[str] = Field(description="Those made from it in the caller's tenants, as TENANT/NAME.")
    created_at: str


class SavedEntry(EntrySettings):
    dry_run: bool
    changed: dict[str, Any] = Field(description="Each changed setting's `old` and `new` value.")
    servers: list[str] = Field(description="Those that the change reaches, as TENANT/NAME.")
    warnings: list[str]


def entry_of(request: ApiRequest, name: str) -> LibraryEntry:
    if request.method != "GET":
        request.auth.require_operator("change the library")
    return found(entries_for(request.auth).filter(name=storable(name)).first(), "entry")


@router.get("", response=list[EntryOut])
def list_entries(request: ApiRequest) -> list[Json]:
    return [describe_entry(request.auth, entry) for entry in entries_for(request.auth)]


@router.post("", response={201: SavedEntry})
def add_entry(request: ApiRequest, body: EntrySettings) -> Json:
    """For operators."""
    return _saved(request, LibraryEntry(), body)


@router.get("/{name}", response=EntryOut)
def get_entry(request: ApiRequest, name: str) -> Json:
    return describe_entry(request.auth, entry_of(request, name))


@router.patch("/{name}", response=SavedEntry)
def change_entry(
    request: ApiRequest, name: str, body: EntrySettings, dry_run: bool = False, confirm: bool = False
) -> Json:
    """For operators. The change reaches every server made from the entry. A dry run tells which, and saves nothing."""
    return _saved(request, entry_of(request, name), body, dry_run, confirm)


@router.delete("/{name}", response={204: None})
def delete_entry(request: ApiRequest, name: str) -> None:
    """For operators. An entry that is in use is a 409, which names the servers."""
    remove_entry(request.auth, entry_of(request, name))


def _saved(
    request: ApiRequest, entry: LibraryEntry, body: EntrySettings, dry_run: bool = False, confirm: bool = False
) -> Json:
    with atomic_unless(dry_run):
        edit = EntryEdit(request.auth, entry, body.changes, dry_run=dry_run)
        refuse_dropping_secrets(request.auth, edit.warnings, unless=dry_run or confirm)
        if not dry_run:
            edit.commit()
    outcome = {"changed": edit.details, "servers": edit.servers, "warnings": edit.warnings}
    return {**entry_settings(edit.draft), "dry_run": dry_run, **outcome}
