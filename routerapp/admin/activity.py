"""Calls over time, from the hourly totals."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, QuerySet, Sum
from django.utils import timezone

from routerapp.core.statuses import REFUSED
from tenants.models import AuditRow, HourlyUsage, Tenant

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
_LATENCY_SAMPLE = 500
_LATEST_ROWS = 5_000


@dataclass(frozen=True)
class Bar:
    label: str
    calls: int
    errors: int


@dataclass(frozen=True)
class Activity:
    start: datetime
    bars: list[Bar]
    # Quantiles of the latest calls: totals can give only a mean, which one slow call would decide.
    durations: list[float]

    @property
    def calls(self) -> int:
        return sum(bar.calls for bar in self.bars)

    @property
    def errors(self) -> int:
        return sum(bar.errors for bar in self.bars)

    @property
    def peak(self) -> int:
        return max(bar.calls for bar in self.bars)

    @property
    def median_ms(self) -> float | None:
        return self._quantile(0.5)

    @property
    def slow_ms(self) -> float | None:
        return self._quantile(0.95)

    def _quantile(self, share: float) -> float | None:
        return sorted(self.durations)[int(len(self.durations) * share)] if self.durations else None


def activity_of(usage: QuerySet[HourlyUsage], rows: QuerySet[AuditRow], step: timedelta, steps: int) -> Activity:
    this_hour = timezone.now().replace(minute=0, second=0, microsecond=0)
    start = (this_hour.replace(hour=0) if step == DAY else this_hour) - step * (steps - 1)
    bars = bars_of(usage, start, step, steps)
    served = latest_of(rows).exclude(status__in=REFUSED)
    latest = served.values_list("time", "duration_ms")[:_LATENCY_SAMPLE]
    return Activity(start, bars, [duration for time, duration in latest if duration is not None and time >= start])


def bars_of(usage: QuerySet[HourlyUsage], start: datetime, step: timedelta, steps: int) -> list[Bar]:
    calls: Counter[int] = Counter()
    errors: Counter[int] = Counter()
    totals = usage.filter(hour__gte=start).values_list("hour").annotate(Sum("calls"), Sum("errors"))
    for hour, called, failed in totals:
        calls[(hour - start) // step] += called
        errors[(hour - start) // step] += failed
    label = "%b %d" if step >= DAY else "%H:%M UTC"
    return [Bar(f"{start + step * index:{label}}", calls[index], errors[index]) for index in range(steps)]


def latest_of(rows: QuerySet[AuditRow]) -> QuerySet[AuditRow]:
    """The newest of `rows` whose tenants still exist. Bounded, so that no filter reads a whole log."""
    has_tenant = Exists(Tenant.objects.filter(pk=OuterRef("tenant_id")))
    return AuditRow.objects.filter(has_tenant, pk__in=rows.values("pk")[:_LATEST_ROWS])
