"""A tenant's own rules, or those for all tenants, as a part of a configuration."""

from collections import Counter
from collections.abc import Collection, Sequence

from django.core.exceptions import ValidationError

from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, RowDifference, reported_under
from routerapp.control.rules.changes import RULE_FIELDS, edit_rule, remove_rule, require_room
from routerapp.control.rules.warnings import Surroundings
from tenants.models import Rule, Tenant


class RuleList:
    """With `prune`, each entry is a whole rule and the others are removed. Errors are keyed `rules.NAME.FIELD`.

    The caller has locked the tenant's row, unless it is a dry run.
    """

    def __init__(
        self, actor: Actor, tenant: Tenant | None, entries: Sequence[Changes], *, dry_run: bool, prune: bool
    ) -> None:
        self._actor, self._tenant = actor, tenant
        names = Counter(entry["name"] for entry in entries if entry.get("name"))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValidationError({f"rules.{name}.name": "Two rules have this name." for name in repeated})
        stored = {rule.name: rule for rule in Rule.objects.filter(tenant=tenant)}
        problems: dict[str, list[str]] = {}
        with reported_under("rules", problems):
            require_room(tenant, len(entries) if prune else len(entries) + len(stored.keys() - names.keys()))
        self._edits: list[Edit[Rule]] = []
        self._kept: list[str] = []
        for position, entry in enumerate([] if problems else entries):
            name = entry.get("name", "")
            with reported_under(f"rules.{name or position}", problems):
                rule = stored.pop(name, None) or Rule(tenant=tenant)
                changes = {**dict.fromkeys(RULE_FIELDS), **entry} if prune else entry
                self._edits.append(edit := edit_rule(rule, changes, dry_run=dry_run))
                # Its author may believe that the rule no longer only watches, or that an exception is gone.
                if kept := [each for each in RULE_FIELDS if each not in changes and getattr(edit.draft, each)]:
                    self._kept.append(f"The rule {name} keeps what was left out: {', '.join(kept)}. Prune to reset it.")
        if problems:
            raise ValidationError(problems)
        self._removed = list(stored.values()) if prune else []
        self._unlisted = [] if prune else list(stored.values())
        self.difference = RowDifference(removed=[rule.name for rule in self._removed])
        for edit in self._edits:
            self.difference.include(edit.draft.name, edit.is_new, edit.details)

    def warnings(self, new_servers: Collection[str]) -> list[str]:
        if not (changed := [edit.draft for edit in self._edits if edit.changed]):
            return self._kept
        surroundings = Surroundings(self._tenant, changed, new_servers)
        missing = [f"The rule {rule}: {warning}" for rule in changed for warning in surroundings.warnings(rule)]
        return self._kept + missing

    @property
    def result(self) -> list[Rule]:
        """The tenant's rules as they will be."""
        return [*(edit.draft for edit in self._edits), *self._unlisted]

    def commit(self) -> None:
        for edit in self._edits:
            edit.commit(self._actor, self._tenant, "rule", edit.draft.name)
        for rule in self._removed:
            remove_rule(self._actor, rule)
