"""Warns of what a rule names and does not exist. It is not refused, since it may be added later."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from routerapp.catalog import rules
from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.renaming import MeaningChangesError, Rename
from routerapp.catalog.rules import ANNOTATED_LABELS
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.conditions import Condition
from routerapp.control.rules.changes import rules_in
from routerapp.control.rules.groups import group_names
from routerapp.store.rules import rule_of
from routerapp.store.snapshots import entry_of
from tenants.models import Rule, Server, Tenant

_ANY_OTHER_NAME = "(another)"


def rule_warnings(rule: Rule) -> list[str]:
    """The rule is valid, and need not be saved."""
    return Surroundings(rule.tenant).warnings(rule)


def removal_warnings(server: Server, among: Iterable[Rule]) -> list[str]:
    """A rule outlives the server that it names, and would not cover that server if it came back as another."""
    entry, rename = entry_of(server), Rename(server.name, _ANY_OTHER_NAME, {})
    warnings = []
    for rule in among:
        try:
            rename.check_unchanged(rule_of(rule), entry)
        except MeaningChangesError:
            warnings.append(f"The rule {rule} still names {server.name}, and covers no replacement with another name.")
    return warnings


class Surroundings:
    """What exists in a tenant or, without one, in any. It is read once, for any number of rules."""

    def __init__(self, tenant: Tenant | None, beside: Sequence[Rule] = (), new_servers: Collection[str] = ()) -> None:
        servers = tenant.servers.all() if tenant else Server.objects.all()
        servers = servers.select_related("state", "pins", "library_entry").prefetch_related("headers", "env")
        self._servers = list(map(entry_of, servers))
        self._servers += [ServerEntry(name=name, prefix=name, status=ServerStatus.UNKNOWN) for name in new_servers]
        self._new_servers = new_servers
        self._groups = group_names(tenant)
        others = rules_in(tenant) if tenant else Rule.objects.all()
        self._labels = {*ANNOTATED_LABELS, *others.values_list("label", flat=True), *(each.label for each in beside)}

    def warnings(self, row: Rule) -> list[str]:
        rule = rule_of(row)
        conditions = rule.conditions
        return [
            *self._of_groups(rule, conditions),
            *self._of_servers(rule),
            *self._of_tools(rule, conditions),
            *self._of_labels(rule, conditions),
        ]

    def _of_groups(self, rule: rules.Rule, conditions: list[Condition]) -> Iterator[str]:
        for name in sorted({*rule.groups, *rule.unless_groups, *_named(conditions, "groups")} - self._groups):
            if rule.all_tenants:
                yield f"Nobody has the group {name} from the identity provider. A rule for all tenants sees no others."
            else:
                yield f"Nobody in this tenant has the group {name}."

    def _of_servers(self, rule: rules.Rule) -> Iterator[str]:
        known = {name for server in self._servers for name in rule.names_for(server)}
        for name in rule.servers:
            if name not in known:
                yield f"There is no server {name}."

    def _of_tools(self, rule: rules.Rule, conditions: list[Condition]) -> Iterator[str]:
        whole = replace(rule, tools=(), except_tools=(), writes=False)
        servers = [server for server in self._servers if whole.covers(server, None)]
        if rule.servers and not servers:
            return
        if servers and all(server.name in self._new_servers for server in servers):
            return
        unlisted = ", ".join(sorted({server.name for server in servers if server.never_listed}))
        doubt = f" The tools of {unlisted} are not known yet." if unlisted else ""
        for pattern in (*rule.tools, *rule.except_tools):
            if not any(_covered(replace(whole, tools=(pattern,)), servers)):
                yield f"{pattern} matches no tool.{doubt}"
        if tools := list(_covered(rule, servers)):
            read = {name for condition in conditions for name in condition.named_arguments}
            for name in sorted(read.difference(*(tool.parameters for tool in tools))):
                yield f"No tool that the rule covers has the argument {name}.{doubt}"

    def _of_labels(self, rule: rules.Rule, conditions: list[Condition]) -> Iterator[str]:
        for name in sorted(_named(conditions, "seen") - self._labels - {rule.label}):
            yield f"No rule leaves the label {name}."


def _named(conditions: list[Condition], variable: str) -> set[str]:
    return {name for condition in conditions for name in condition.texts_for(variable)}


def _covered(rule: rules.Rule, servers: list[ServerEntry]) -> Iterator[Tool]:
    return (tool for server in servers for tool in server.all_tools.values() if rule.covers(server, tool))
