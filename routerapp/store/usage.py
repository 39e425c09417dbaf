"""Listings and look-ups leave no audit row. They are counted in memory, and stored now and then."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from django.db import models, transaction
from django.db.models import F
from django.utils import timezone

from tenants.models import App, HourlyUsage, Key, Tenant


@dataclass
class Counts:
    """Each counter is keyed by the names of its model's columns."""

    by_tenant: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    used_keys: set[int] = field(default_factory=set)
    used_apps: set[int] = field(default_factory=set)

    def add(self, other: "Counts") -> None:
        for tenant_id, amounts in other.by_tenant.items():
            self.by_tenant[tenant_id].update(amounts)
        self.used_keys |= other.used_keys
        self.used_apps |= other.used_apps

    def __bool__(self) -> bool:
        return bool(self.by_tenant or self.used_keys or self.used_apps)


@transaction.atomic
def add_usage(counts: Counts) -> None:
    now = timezone.now()
    hour = now.replace(minute=0, second=0, microsecond=0)
    tenants = lock_tenants(counts.by_tenant)
    _mark_used(Key, counts.used_keys, now)
    _mark_used(App, counts.used_apps, now)
    for tenant_id in tenants:
        add_to_hour(tenant_id, hour, counts.by_tenant[tenant_id])


def lock_tenants(ids: Iterable[int]) -> set[int]:
    """Returns those that remain. It comes first and in order, or it would deadlock with a removal or another worker."""
    tenants = Tenant.objects.select_for_update(no_key=True).filter(pk__in=list(ids)).order_by("pk")
    return set(tenants.values_list("pk", flat=True))


def add_to_hour(tenant_id: int, hour: datetime, amounts: Counter[str]) -> None:
    sums = {name: F(name) + amount for name, amount in amounts.items()}
    if not HourlyUsage.objects.filter(tenant=tenant_id, hour=hour).update(**sums):
        HourlyUsage.objects.create(tenant_id=tenant_id, hour=hour, **amounts)


def _mark_used(model: type[models.Model], pks: set[int], now: datetime) -> None:
    # An edit locks a key and then its tenant, so waiting for a locked row here could deadlock.
    free = model._default_manager.select_for_update(no_key=True, skip_locked=True).filter(pk__in=pks)
    model._default_manager.filter(pk__in=list(free.values_list("pk", flat=True))).update(last_used_at=now)
