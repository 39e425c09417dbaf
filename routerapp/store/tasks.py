"""The tasks that servers run for callers. They are rows, so that any worker can follow one, even after a restart."""

import hashlib
import secrets
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from django.db import transaction
from django.utils import timezone

from routerapp.core.statuses import CallStatus
from routerapp.core.wire import encode
from routerapp.store.audit import AuditEntry
from tenants.models import AuditRow, Task

_ABANDONED = "Its task expired before the caller fetched the outcome."


@dataclass(frozen=True)
class TaskCall:
    """What following a task must know of the call that made it."""

    server_id: int
    tool: str
    upstream_id: str
    began_at: float
    # The rules that deny, redact or label, and that did not apply to the call's arguments.
    spared_by: list[str]
    # Those in its arguments, which an error may repeat.
    secrets: list[str]


@dataclass(frozen=True)
class StoredTask:
    handle: str
    audit_row: int
    expires_at: float
    in_flight_until: float
    call: TaskCall


def keep(entry: AuditEntry, owner: str, account: str, call: TaskCall, expires_at: float, in_flight_until: float) -> str:
    """Returns the ID that its caller is given. The audit row then belongs to no worker, and outlives this one."""
    assert entry.id
    digest = hashlib.sha256(encode([call.server_id, account, call.upstream_id])).hexdigest()
    with transaction.atomic():
        # A server that counts its tasks starts again after a restart. An old ID would then fetch the new task's
        # result, for the old one's caller and under the old one's rules.
        for old in Task.objects.filter(digest=digest):
            if (old.owner, old.call["tool"], old.call["spared_by"]) != (owner, call.tool, call.spared_by):
                old.delete()
        AuditRow.objects.filter(pk=entry.id, status=CallStatus.RUNNING).update(worker=None)
        return Task.objects.create(
            handle=secrets.token_hex(16),
            tenant_id=entry.tenant_id,
            owner=owner,
            digest=digest,
            audit_row=entry.id,
            call=asdict(call),
            expires_at=datetime.fromtimestamp(expires_at, UTC),
            in_flight_until=datetime.fromtimestamp(in_flight_until, UTC),
        ).handle


def find(tenant_id: int, owner: str, handle: str) -> StoredTask | None:
    row = Task.objects.filter(handle=handle, tenant=tenant_id, owner=owner, expires_at__gt=timezone.now()).first()
    if row is None:
        return None
    in_flight_until = row.in_flight_until.timestamp() if row.in_flight_until else 0
    return StoredTask(row.handle, row.audit_row, row.expires_at.timestamp(), in_flight_until, TaskCall(**row.call))


def extend(handle: str, expires_at: float) -> None:
    Task.objects.filter(handle=handle).update(expires_at=datetime.fromtimestamp(expires_at, UTC))


def keep_in_flight(handle: str, until: float) -> None:
    Task.objects.filter(handle=handle, outcome="").update(in_flight_until=datetime.fromtimestamp(until, UTC))


def count_in_flight(tenant_id: int) -> int:
    now = timezone.now()
    return Task.objects.filter(tenant=tenant_id, outcome="", in_flight_until__gt=now, expires_at__gt=now).count()


def settle(handle: str, status: CallStatus) -> str | None:
    """The outcome that it had until now, which is empty at first. None if that stands: only `unknown` gives way."""
    open_to_it = Task.objects.filter(handle=handle, outcome__in=["", CallStatus.UNKNOWN]).exclude(outcome=status)
    before = open_to_it.values_list("outcome", flat=True).first()
    return before if before is not None and open_to_it.filter(outcome=before).update(outcome=status) else None


def sweep() -> None:
    # Reading first spares an idle SQLite database the write lock.
    if (expired := Task.objects.filter(expires_at__lte=timezone.now())).exists():
        expired.delete()
    waiting = AuditRow.objects.filter(status=CallStatus.RUNNING, worker=None)
    if (abandoned := waiting.exclude(pk__in=Task.objects.values("audit_row"))).exists():
        abandoned.update(status=CallStatus.UNKNOWN, error=_ABANDONED)
