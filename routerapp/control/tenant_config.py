"""A whole tenant as one document: its settings and its servers. Keys and members are not part of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError

from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, atomic_unless
from routerapp.control.representation import server_settings, servers_of, tenant_settings
from routerapp.control.servers.changes import SERVER_FIELDS, ServerEdit, remove_server
from routerapp.control.servers.from_library import LIBRARY_FIELDS
from routerapp.control.tenants import check_tenant
from routerapp.core.wire import Json
from tenants.models import Server, Tenant


@dataclass
class Difference:
    """`tenant`, and each server in `changed`, map a setting to its `old` and `new` value, with secrets masked."""

    tenant: Json = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    changed: dict[str, Json] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def config_of(tenant: Tenant) -> Json:
    return {**tenant_settings(tenant), "servers": [server_settings(server) for server in servers_of(tenant)]}


def apply_config(
    actor: Actor, tenant: Tenant, config: Changes, *, dry_run: bool = False, prune: bool = False
) -> Difference:
    """Apply all of `config` or none of it.

    A tenant setting that it leaves out stays as it is. Each entry of `servers` is a whole server, so a setting that
    the entry leaves out returns to its default; only `host_access` stays. `prune` removes the servers not listed.
    A server's errors are keyed `servers.NAME.FIELD`.
    """
    settings = {name: config[name] for name in config if name != "servers"}
    with atomic_unless(dry_run):
        edit = check_tenant(actor, tenant, settings, dry_run=dry_run)
        difference = Difference(tenant=edit.details)
        entries = config.get("servers")
        edits, left_out = ([], []) if entries is None else _check_servers(actor, edit.draft, entries, dry_run)
        removed = left_out if prune else []
        _describe(edits, removed, difference)
        if not dry_run:
            edit.commit(actor, edit.draft, "tenant", edit.draft.slug)
            for server_edit in edits:
                server_edit.commit()
            for server in removed:
                remove_server(actor, server)
    return difference


def _check_servers(
    actor: Actor, tenant: Tenant, entries: Sequence[Changes], dry_run: bool
) -> tuple[list[ServerEdit], list[Server]]:
    """An edit for each entry, and the stored servers that no entry names."""
    names = Counter(entry["name"] for entry in entries if entry.get("name"))
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValidationError({f"servers.{name}.name": "Two servers have this name." for name in repeated})
    stored = {server.name: server for server in tenant.servers.all()}
    problems: dict[str, list[str]] = {}
    edits = []
    for position, entry in enumerate(entries):
        name = entry.get("name", "")
        with _reported_under(f"servers.{name or position}", problems):
            edits.append(ServerEdit(actor, stored.pop(name, Server(tenant=tenant)), _whole(entry), dry_run=dry_run))
    if problems:
        raise ValidationError(problems)
    return edits, list(stored.values())


def _whole(entry: Changes) -> Json:
    names = (*SERVER_FIELDS, "headers", "env", *LIBRARY_FIELDS)
    defaults: Json = {name: None for name in names if name != "host_access"}
    if entry.get("command") and not entry.get("url"):
        defaults["transport"] = Server.Transport.STDIO.value
    if entry.get("client_id"):
        defaults["oauth_grant"] = Server.Grant.AUTHORIZATION_CODE.value
    return {**defaults, **entry}


def _describe(edits: list[ServerEdit], removed: list[Server], difference: Difference) -> None:
    for edit in edits:
        difference.warnings += edit.warnings
        if edit.is_new:
            difference.added.append(edit.name)
        elif edit.details:
            difference.changed[edit.name] = edit.details
        else:
            difference.unchanged.append(edit.name)
    difference.removed = [server.name for server in removed]


@contextmanager
def _reported_under(path: str, problems: dict[str, list[str]]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        for name, messages in ValidationError(error.update_error_dict({})).message_dict.items():
            problems[path if name == NON_FIELD_ERRORS else f"{path}.{name}"] = messages
    except PermissionDenied as error:
        raise PermissionDenied(f"{path}: {error}") from None
