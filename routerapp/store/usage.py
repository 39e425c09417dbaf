"""Usage is counted in memory, and added to the stored totals now and then."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db import models, transaction
from django.db.models import F
from django.utils import timezone

from tenants.models import App, HourlyUsage, Key, Tenant, ToolUsage


class CalledTool(NamedTuple):
    tenant_id: int
    server_id: int | None
    server: str
    tool: str
    key: str
    user: str = ""


@dataclass
class Counts:
    """Each counter is keyed by the names of its model's columns."""

    by_tenant: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    by_tool: defaultdict[CalledTool, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    used_keys: set[int] = field(default_factory=set)
    used_apps: set[int] = field(default_factory=set)

    def add(self, other: "Counts") -> None:
        for tenant_id, amounts in other.by_tenant.items():
            self.by_tenant[tenant_id].update(amounts)
        for called, amounts in other.by_tool.items():
            self.by_tool[called].update(amounts)
        self.used_keys |= other.used_keys
        self.used_apps |= other.used_apps

    def __bool__(self) -> bool:
        return bool(self.by_tenant or self.used_keys or self.used_apps)


@transaction.atomic
def add_usage(counts: Counts) -> None:
    now = timezone.now()
    hour = now.replace(minute=0, second=0, microsecond=0)
    # Tenants are locked first and in order, or this would deadlock with a removal or with another worker.
    counted = Tenant.objects.select_for_update(no_key=True).filter(pk__in=counts.by_tenant).order_by("pk")
    tenants = set(counted.values_list("pk", flat=True))
    _mark_used(Key, counts.used_keys, now)
    _mark_used(App, counts.used_apps, now)
    for tenant_id in tenants:
        _add(HourlyUsage, {"tenant_id": tenant_id, "hour": hour}, counts.by_tenant[tenant_id])
    for called, amounts in counts.by_tool.items():
        if called.tenant_id in tenants:
            _add(ToolUsage, called._asdict(), amounts, last_called_at=now)


def _mark_used(model: type[models.Model], pks: set[int], now: datetime) -> None:
    # An edit locks a key and then its tenant, so waiting for a locked row here could deadlock.
    free = model._default_manager.select_for_update(no_key=True, skip_locked=True).filter(pk__in=pks)
    model._default_manager.filter(pk__in=list(free.values_list("pk", flat=True))).update(last_used_at=now)


def _add(model: type[models.Model], row: dict[str, Any], amounts: Counter[str], **values: object) -> None:
    changes = {name: F(name) + amount for name, amount in amounts.items()} | values
    if not model._default_manager.filter(**row).update(**changes):
        model._default_manager.get_or_create(**row)
        model._default_manager.filter(**row).update(**changes)
