"""A whole tenant as one document: its settings, servers and rules. Keys and members are not part of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, RowDifference, atomic_unless, reported_under
from routerapp.control.representation import rule_settings, server_settings, servers_of, tenant_settings
from routerapp.control.rules.changes import rules_in
from routerapp.control.rules.config import RuleList
from routerapp.control.rules.warnings import removal_warnings
from routerapp.control.servers.changes import SERVER_FIELDS, ServerEdit, remove_server
from routerapp.control.servers.confining import describe_grants
from routerapp.control.servers.from_library import LIBRARY_FIELDS
from routerapp.control.tenants import check_tenant
from routerapp.core.wire import Json
from tenants.models import Server, Tenant


@dataclass
class Difference(RowDifference):
    """Its rows are servers. `tenant` has the form of one in `changed`."""

    tenant: Json = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    rules: RowDifference = field(default_factory=RowDifference)


def config_of(tenant: Tenant) -> Json:
    return {
        **tenant_settings(tenant),
        "servers": [server_settings(server) for server in servers_of(tenant)],
        "rules": [rule_settings(rule) for rule in tenant.rules.all()],
    }


def apply_config(
    actor: Actor, tenant: Tenant, config: Changes, *, dry_run: bool = False, prune: bool = False
) -> Difference:
    """Apply all of `config` or none of it.

    What it leaves out stays as it is. With `prune`, the servers that are not listed are removed, and a setting that a
    server's entry leaves out returns to its default, except for `host_access`, a sandbox that is off and the
    isolation tenant.
    Rules are pruned only if it has a list of them, so that a file which knows of none lifts none.
    A server's errors are keyed `servers.NAME.FIELD`.
    """
    settings = {name: config[name] for name in config if name not in ("servers", "rules")}
    with atomic_unless(dry_run):
        edit = check_tenant(actor, tenant, settings, dry_run=dry_run)
        entries = config.get("servers")
        edits, left_out = ([], []) if entries is None else _check_servers(actor, edit.draft, entries, dry_run, prune)
        removed = left_out if prune else []
        difference = Difference(tenant=edit.details, removed=[server.name for server in removed])
        for each in edits:
            difference.include(each.draft.name, each.is_new, each.details)
            difference.warnings += [describe_grants(each.draft)] if each.has_granted else []
            difference.warnings += each.warnings
        listed = config.get("rules")
        rules = RuleList(actor, edit.draft, listed or [], dry_run=dry_run, prune=prune and listed is not None)
        difference.rules = rules.difference
        difference.warnings += rules.warnings(new_servers=difference.added)
        for server in removed:
            difference.warnings += removal_warnings(server, [*rules.result, *rules_in(None)])
        if not dry_run:
            edit.commit(actor, edit.draft, "tenant", edit.draft.slug)
            for server_edit in edits:
                server_edit.commit()
            for server in removed:
                remove_server(actor, server)
            rules.commit()
    return difference


def _check_servers(
    actor: Actor, tenant: Tenant, entries: Sequence[Changes], dry_run: bool, prune: bool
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
        changes = entry if name in stored and not prune else _whole(entry, stored.get(name))
        with reported_under(f"servers.{name or position}", problems):
            edits.append(ServerEdit(actor, stored.pop(name, Server(tenant=tenant)), changes, dry_run=dry_run))
    if problems:
        raise ValidationError(problems)
    return edits, list(stored.values())


def _whole(entry: Changes, stored: Server | None) -> Json:
    names = (*SERVER_FIELDS, "headers", "env", *LIBRARY_FIELDS)
    defaults: Json = {name: None for name in names if name != "host_access"}
    # These were the defaults when it may have been stored, and others would hide its files from it.
    if stored and stored.transport == Server.Transport.STDIO and not stored.sandbox and not stored.library_entry:
        del defaults["sandbox"]
    if stored and stored.isolation == Server.Isolation.TENANT:
        del defaults["isolation"]
    if entry.get("command") and not entry.get("url"):
        defaults["transport"] = Server.Transport.STDIO.value
    if entry.get("openapi"):
        defaults["transport"] = Server.Transport.OPENAPI.value
    if entry.get("client_id"):
        defaults["oauth_grant"] = Server.Grant.AUTHORIZATION_CODE.value
    return {**defaults, **entry}
