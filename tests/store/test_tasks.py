"""A task's audit row outlives its worker, and ends when the task expires."""

import time

from routerapp.core.statuses import CallStatus
from routerapp.store import audit, tasks
from tenants.models import AuditRow, Tenant


def test_only_an_expired_tasks_row_is_given_up(db):
    tenant, handles = Tenant.objects.create(slug="jobs"), []
    for tool, lifetime in (("live", 600), ("expired", -1)):
        entry = audit.AuditEntry(time.time(), tenant.pk, "jobs", "key", "", "tools/call", "s", tool, "{}", worker=7)
        audit.commit([entry], [])
        call = tasks.TaskCall(1, tool, tool, entry.time, [], [])
        handles.append(tasks.keep(entry, "owner", "", call, time.time() + lifetime, time.time() + 600))

    assert tasks.count_in_flight(tenant.pk) == 1
    tasks.keep_in_flight(handles[0], time.time() - 1)
    assert tasks.count_in_flight(tenant.pk) == 0

    audit.leave(7)
    tasks.sweep()

    assert dict(AuditRow.objects.values_list("tool", "status")) == {"live": "running", "expired": "unknown"}
    assert [bool(tasks.find(tenant.pk, "owner", handle)) for handle in handles] == [True, False]
    outcomes = [CallStatus.UNKNOWN, CallStatus.UNKNOWN, CallStatus.OK, CallStatus.FAILED]
    assert [tasks.settle(handles[0], status) for status in outcomes] == ["", None, "unknown", None]
