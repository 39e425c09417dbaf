"""Rules and people's groups as the frozen values that the decision takes."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import Q

from routerapp.catalog import rules
from routerapp.store.specs import settings_for
from tenants.models import Identity, Rule, Tenant


@dataclass(frozen=True, slots=True)
class Groups:
    by_hand: tuple[str, ...] = ()
    from_provider: tuple[str, ...] = ()


NO_GROUPS = Groups()


def rule_of(row: Rule) -> rules.Rule:
    """The row need not be saved."""
    own = settings_for(rules.Rule, row, effect=rules.Effect(row.effect))
    return rules.Rule(id=row.pk or 0, all_tenants=row.all_tenants, **own)


def rules_of(tenant: Tenant) -> tuple[rules.Rule, ...]:
    """Its own, and those for all tenants."""
    return tuple(map(rule_of, Rule.objects.filter(Q(tenant=tenant) | Q(tenant=None))))


def groups_in(tenant: Tenant, users: Collection[int] | None = None) -> dict[int, Groups]:
    """By the user's id, for those who have any. Give `users` to read only theirs."""
    members = tenant.memberships.all() if users is None else tenant.memberships.filter(user__in=users)
    by_hand = {user: groups for user, groups in members.values_list("user", "groups") if groups}
    keepers = tenant.keys.values("secret_seen_by")
    everyone = Q(user__in=members.values("user")) | Q(user__in=keepers) | Q(user__is_superuser=True)
    identities = Identity.objects.filter(everyone if users is None else Q(user__in=users))
    provided = {user: groups for user, groups in identities.values_list("user", "groups") if groups}
    return {user: Groups(tuple(by_hand.get(user, ())), tuple(provided.get(user, ()))) for user in by_hand | provided}
