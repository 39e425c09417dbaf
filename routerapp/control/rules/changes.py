"""Adds, changes and removes rules. A rule with no tenant is for all tenants."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet

from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, hold_above, locked
from routerapp.control.records.history import record, removed_settings
from routerapp.core.wire import storable
from tenants.models import Rule, Tenant
from tenants.models.rules import MAX_RULES, SETTINGS_OF_EFFECT
from tenants.setting import names_of

RULE_FIELDS = names_of(Rule)


def rules_in(tenant: Tenant | None) -> QuerySet[Rule]:
    """Those that bind the tenant's callers: its own, and those for all tenants."""
    return Rule.objects.filter(Q(tenant=tenant) | Q(tenant=None)).select_related("tenant")


def find_rule(tenant: Tenant | None, name: str) -> Rule | None:
    return rules_in(tenant).filter(name=storable(name)).first()


@transaction.atomic
def save_rule(actor: Actor, rule: Rule, changes: Changes) -> Rule:
    edit = check_rule(actor, rule, changes, dry_run=False)
    edit.commit(actor, edit.draft.tenant, "rule", edit.draft.name)
    return rule


def check_rule(actor: Actor, rule: Rule, changes: Changes, *, dry_run: bool = True) -> Edit[Rule]:
    """Its `draft` is the rule as it would be saved. Only a dry run may be outside a transaction."""
    require_may_change(actor, rule.tenant)
    if rule.pk is None and not dry_run:
        hold_above(rule)
    edit = edit_rule(rule, changes, dry_run=dry_run)
    if edit.is_new:
        require_room(rule.tenant, Rule.objects.filter(tenant=rule.tenant).count() + 1)
    return edit


def edit_rule(rule: Rule, changes: Changes, *, dry_run: bool) -> Edit[Rule]:
    """The caller checks the actor's rights and the number of rules."""
    changes = dict(changes)
    if changes.pop("all_tenants", rule.all_tenants) != rule.all_tenants:
        where = "one tenant" if rule.all_tenants else "all tenants"
        raise ValidationError({"all_tenants": f"A rule for {where} cannot be made here."})
    edit = Edit(rule, RULE_FIELDS, dry_run=dry_run)
    edit.apply({**_left_behind(edit.draft, changes), **changes})
    edit.validate()
    _refuse_taken_name(edit.draft)
    return edit


def require_room(tenant: Tenant | None, count: int) -> None:
    if count > MAX_RULES:
        whose = "of a tenant" if tenant else "for all tenants"
        raise ValidationError(f"There may be {MAX_RULES:,} rules {whose}, and this would make {count:,}.")


@transaction.atomic
def remove_rule(actor: Actor, rule: Rule) -> None:
    require_may_change(actor, rule.tenant)
    stored = locked(rule)
    record(actor, stored.tenant, "remove", "rule", stored.name, removed_settings(stored, RULE_FIELDS))
    stored.delete()


def require_may_change(actor: Actor, tenant: Tenant | None) -> None:
    if tenant is None:
        actor.require_operator("manage the rules for all tenants")
    else:
        actor.require_admin(tenant)


def _left_behind(stored: Rule, changes: Changes) -> dict[str, None]:
    """A rule that is given another effect drops the settings of its old one."""
    if changes.get("effect", stored.effect) == stored.effect:
        return {}
    return {name: None for effect, names in SETTINGS_OF_EFFECT.items() if effect == stored.effect for name in names}


def _refuse_taken_name(rule: Rule) -> None:
    """An audit row names a rule by its name alone."""
    namesakes = Rule.objects.filter(name=rule.name).exclude(pk=rule.pk)
    if not rule.all_tenants and namesakes.filter(tenant=None).exists():
        raise ValidationError({"name": "It is taken by a rule for all tenants."})
    if rule.all_tenants and (slug := namesakes.values_list("tenant__slug", flat=True).first()):
        raise ValidationError({"name": f"It is taken by a rule of the tenant {slug}."})
