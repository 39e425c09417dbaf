"""Carries the rules that name a server over to its new name."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError

from routerapp.catalog.renaming import MeaningChangesError, Rename
from routerapp.catalog.tools import ServerEntry
from routerapp.control.access.apps import check_app, save_app
from routerapp.control.access.keys import check_key, save_key
from routerapp.control.actor import Actor
from routerapp.control.edits import Edit
from routerapp.control.rules.changes import check_rule, rules_in, save_rule
from routerapp.core.wire import Json
from routerapp.store.rules import rule_of
from routerapp.store.snapshots import entry_of
from routerapp.store.specs import listing_of
from tenants.models import App, Key, Rule, Tenant


class RulesEdit:
    """Keeps the meaning of rules, keys, apps and tool groups. The caller has locked the tenant's row."""

    def __init__(self, actor: Actor, tenant: Tenant, old: str, new: str) -> None:
        self._actor, self._tenant = actor, tenant
        servers = tenant.servers.select_related("state")
        self._rename = Rename(
            old, new, {each.name: [tool["name"] for tool in listing_of(each).tools] for each in servers}
        )
        self._keys = {key: changes for key in tenant.keys.filter(revoked_at=None) if (changes := self._changes_to(key))}
        # A revoked app keeps its rules, for when its person lets it in again.
        self._apps = {app: changes for app in tenant.apps.all() if (changes := self._changes_to(app))}
        self._rules = {rule: changes for rule in tenant.rules.all() if (changes := self._changes_to_rule(rule))}
        self._shifted = list(self._shifts_for_all_tenants(entry_of(servers.get(name=old))))
        with self._refusing("the tenant's groups"):
            self._groups = {name: self._renamed(members) for name, members in tenant.groups.items()}

    @property
    def warnings(self) -> list[str]:
        rewritten = [*map(_named, self._keys), *map(_named, self._apps)]
        rewritten += ["the tenant's groups"] if self._groups != self._tenant.groups else []
        of_bearers = [f"The rules of {', '.join(rewritten)} now name {self._rename.new}."] if rewritten else []
        return [
            *of_bearers,
            *(f"The rule {rule} now names {self._rename.new}." for rule in self._rules),
            *self._shifted,
        ]

    def commit(self) -> None:
        for rule, changes in self._rules.items():
            save_rule(self._actor, rule, changes)
        for key, changes in self._keys.items():
            save_key(self._actor, key, changes)
        for app, changes in self._apps.items():
            save_app(self._actor, app, changes)
        if self._groups != self._tenant.groups:
            edit = Edit(self._tenant, ["groups"])
            edit.apply({"groups": self._groups})
            edit.commit(self._actor, edit.draft, "tenant", edit.draft.slug)

    def _changes_to(self, row: Key | App) -> Json:
        changes = {}
        with self._refusing(_named(row)):
            for field in ("allowed_tools", "disabled_tools"):
                if (patterns := getattr(row, field)) and (renamed := self._renamed(patterns)) != patterns:
                    changes[field] = renamed
            if changes and isinstance(row, Key):
                check_key(self._actor, row, changes)
            elif changes and isinstance(row, App):
                check_app(self._actor, row, changes)
        return changes

    def _changes_to_rule(self, rule: Rule) -> Json:
        old, new = self._rename.old, self._rename.new
        if not rule.servers or old in rule.servers:
            with self._refusing("this tenant"):
                self._rename.check_conditions(rule_of(rule))
        with self._refusing(f"the globs of {rule}"):
            renamed = {
                "servers": list(dict.fromkeys(new if name == old else name for name in rule.servers)),
                "tools": self._renamed(rule.tools),
                "except_tools": self._renamed(rule.except_tools),
            }
            if changes := {name: value for name, value in renamed.items() if value != getattr(rule, name)}:
                check_rule(self._actor, rule, changes)
        return changes

    def _shifts_for_all_tenants(self, server: ServerEntry) -> Iterator[str]:
        """Other tenants' servers keep the old name, so these rules are not rewritten."""
        for rule in rules_in(None):
            try:
                self._rename.check_unchanged(rule_of(rule), server)
            except MeaningChangesError as error:
                shift = f"For all tenants, the rule {error}."
                if not self._actor.is_operator:
                    raise ValidationError({"name": f"{shift} Only an operator may give it that name."}) from None
                yield shift

    def _renamed(self, patterns: list[str]) -> list[str]:
        return [self._rename.of_pattern(pattern) for pattern in patterns]

    @contextmanager
    def _refusing(self, owner: str) -> Iterator[None]:
        try:
            yield
        except MeaningChangesError as error:
            problem = f"In {owner}, the rule {error}."
        except ValidationError as error:
            problem = f"The rules of {owner} cannot be rewritten. {' '.join(error.messages)}"
        else:
            return
        raise ValidationError({"name": f"{problem} Change that first, or choose another name."})


def _named(row: Key | App) -> str:
    return f"the key {row}" if isinstance(row, Key) else f"the app {row.public_id}"
