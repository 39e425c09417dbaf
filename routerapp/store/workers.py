"""Knows which gateway processes are alive, and so which `running` calls will never get an outcome."""

import os
import socket
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from django.db.models.functions import Now

from routerapp.core.statuses import CallStatus
from tenants.models import AuditRow, Worker

_SILENCE = timedelta(seconds=30)


def beat(worker: int) -> None:
    """Record that this worker is alive, and mark the running calls of dead workers `unknown`."""
    Worker.objects.update_or_create(
        pk=worker, defaults={"host": socket.gethostname(), "pid": os.getpid(), "seen_at": Now()}
    )
    neighbours = Worker.objects.filter(host=socket.gethostname()).values_list("pk", "pid")
    dead = [pk for pk, pid in neighbours if not is_alive(pid)]
    (Worker.objects.filter(pk__in=dead) | Worker.objects.filter(seen_at__lt=Now() - _SILENCE)).delete()
    _settle_orphans()


def leave(worker: int) -> None:
    Worker.objects.filter(pk=worker).delete()
    _settle_orphans()


def settle_refused(worker: int, times: Collection[float]) -> None:
    """A commit can succeed and its acknowledgement be lost. The calls that began at these times were then refused."""
    moments = [datetime.fromtimestamp(time, UTC) for time in times]
    rows = AuditRow.objects.filter(status=CallStatus.RUNNING, worker=worker, time__in=moments)
    rows.update(status=CallStatus.FAILED, error="The call was not made, because the database did not confirm this row.")


def _settle_orphans() -> None:
    # A worker that was only slow overwrites this with the real outcome.
    orphans = AuditRow.objects.filter(status=CallStatus.RUNNING).exclude(worker__in=Worker.objects.values("pk"))
    orphans.update(status=CallStatus.UNKNOWN, error="The gateway stopped before it could record the outcome.")


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
