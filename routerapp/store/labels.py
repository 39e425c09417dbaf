"""Labels are in the database, so that a call on any worker sees what an earlier result has left."""

from collections.abc import Collection
from datetime import timedelta

from django.db.models import DurationField, ExpressionWrapper, IntegerField, QuerySet
from django.db.models.functions import Cast
from django.utils import timezone

from routerapp.store.audit import AuditEntry
from tenants.models import Label

# A caller's last call is noted no more often than this, and so a label may last that much longer.
_PRECISION = timedelta(seconds=5)
_LEFT_BY = ["key_name", "user", "audit_row", "server", "tool", "left_at", "last_call_at"]


def in_force(labels: QuerySet[Label]) -> QuerySet[Label]:
    """Those that have not lapsed."""
    # On SQLite, Django multiplies a duration only by a plain IntegerField.
    minutes = Cast("tenant__label_minutes", IntegerField())
    lasts = ExpressionWrapper(minutes * timedelta(minutes=1), DurationField())
    return labels.filter(last_call_at__gt=timezone.now() - _PRECISION - lasts)


def carry(tenant_id: int, principal_id: str, minutes: int) -> tuple[str, ...]:
    """The names of the principal's labels, which this call keeps from lapsing."""
    now = timezone.now()
    own = Label.objects.filter(tenant=tenant_id, principal_id=principal_id)
    live = own.filter(last_call_at__gt=now - _PRECISION - timedelta(minutes=minutes))
    last_calls = dict(live.values_list("name", "last_call_at"))
    if any(moment < now - _PRECISION for moment in last_calls.values()):
        live.update(last_call_at=now)
    return tuple(last_calls)


def leave(principal_id: str, names: Collection[str], entry: AuditEntry) -> None:
    now = timezone.now()
    labels = [
        Label(
            tenant_id=entry.tenant_id,
            principal_id=principal_id,
            name=name,
            key_name=entry.key,
            user_id=entry.user_id,
            audit_row=entry.id,
            server=entry.server,
            tool=entry.tool,
            left_at=now,
            last_call_at=now,
        )
        for name in sorted(names)
    ]
    unique = ["tenant", "principal_id", "name"]
    Label.objects.bulk_create(labels, update_conflicts=True, unique_fields=unique, update_fields=_LEFT_BY)


def sweep() -> None:
    # Reading first spares an idle SQLite database the write lock.
    if (lapsed := Label.objects.exclude(pk__in=in_force(Label.objects.all()))).exists():
        lapsed.delete()
