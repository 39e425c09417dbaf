"""The groups that a tenant's callers have, and those that its rules name."""

from dataclasses import dataclass, field

from django.contrib.auth.models import User

from routerapp.control.rules.changes import rules_in
from routerapp.store.rules import groups_in
from tenants.models import Identity, Tenant


@dataclass
class Group:
    name: str
    # Usernames, by where the group comes from. A person may be in both.
    by_hand: list[str] = field(default_factory=list)
    from_provider: list[str] = field(default_factory=list)
    # The names of service keys, and of rules.
    keys: list[str] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)

    @property
    def users(self) -> list[str]:
        return sorted({*self.by_hand, *self.from_provider})

    @property
    def is_empty(self) -> bool:
        return not (self.by_hand or self.from_provider or self.keys)


def groups_of(tenant: Tenant) -> list[Group]:
    """By name. One that a rule names is listed even if nobody has it."""
    groups: dict[str, Group] = {}

    def named(name: str) -> Group:
        return groups.setdefault(name, Group(name))

    members = User.objects.filter(memberships__tenant=tenant).order_by("username")
    held = groups_in(tenant)
    for user_id, username in members.values_list("pk", "username"):
        if own := held.get(user_id):
            for name in set(own.by_hand):
                named(name).by_hand.append(username)
            for name in set(own.from_provider):
                named(name).from_provider.append(username)
    for key, names in tenant.keys.filter(user=None, revoked_at=None).order_by("name").values_list("name", "groups"):
        for name in set(names):
            named(name).keys.append(key)
    for rule in rules_in(tenant):
        for name in {*rule.groups, *rule.unless_groups}:
            named(name).rules.append(rule.name)
    return [groups[name] for name in sorted(groups)]


def group_names(tenant: Tenant | None) -> set[str]:
    """Those that a rule of the tenant can meet. A rule for all tenants sees only the provider's."""
    if tenant is None:
        return {name for names in Identity.objects.values_list("groups", flat=True) for name in names}
    return {group.name for group in groups_of(tenant) if not group.is_empty} | set(tenant.sso_groups)
