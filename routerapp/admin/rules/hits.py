"""How often rules applied or watched. No index has them, so only the newest batch of the log is read."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q, QuerySet

from routerapp.admin.logs.base import end_of_batch
from tenants.models import AuditRow, Rule


@dataclass(frozen=True)
class Hits:
    applied: int
    watched: int
    # When the first call that was read was made. None if the whole log was read.
    since: datetime | None


class RecentHits:
    def __init__(self, log: QuerySet[AuditRow]) -> None:
        floor = end_of_batch(log.order_by("-pk"))
        batch = log.filter(pk__gte=floor or 0)
        self.since = batch.order_by("pk").values_list("time", flat=True).first() if floor else None
        # By the tenant's id and the rule's name. None stands for any tenant.
        self._applied: Counter[tuple[int | None, str]] = Counter()
        self._watched: Counter[tuple[int | None, str]] = Counter()
        with_rules = batch.filter(Q(rules__isnull=False) | Q(watched__isnull=False)).order_by()
        for tenant_id, calls, applied, watched in with_rules.values_list("tenant", "calls", "rules", "watched"):
            for counter, names in ((self._applied, applied), (self._watched, watched)):
                counter.update({(owner, name): calls for name in names or () for owner in (tenant_id, None)})

    def of(self, rule: Rule) -> Hits:
        key = (rule.tenant_id, rule.name)
        return Hits(self._applied[key], self._watched[key], self.since)
