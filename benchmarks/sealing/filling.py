"""Writes and seals six days of calls by 10,000 people, in runs of ten, and prints what that and reading them took."""

import json
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from routerapp.cli.bootstrap import start_django

_PEOPLE = 10_000
_SPAN = timedelta(days=6).total_seconds()
# About what one worker under load seals at a time.
_BATCH = 1000


def fill(rows: int) -> dict[str, float]:
    from django.db.models import Q

    from routerapp.control.records.report import report
    from routerapp.control.records.usage import default_start, usage_of
    from routerapp.core.statuses import CallStatus
    from routerapp.store.audit import AuditEntry, commit
    from routerapp.store.chain.sealing import seal_waiting
    from tenants.models import Tenant
    from tenants.signatures import recent_signer

    tenant, start = Tenant.objects.get(), time.time() - _SPAN

    def entry(number: int) -> AuditEntry:
        person = number // 10 % _PEOPLE + 1
        return AuditEntry(
            *(start + _SPAN * number / rows, tenant.pk, tenant.slug, "laptop", "editor 1.0", "tools/call"),
            *("files", f"tool{number // 10 % 7}", f'{{"text":"This is call {number}."}}'),
            server_id=1,
            key_pk=person,
            user=f"person{person}",
            user_id=person,
            address="127.0.0.1",
            status=CallStatus.OK,
            duration_ms=1.5,
            result_bytes=200,
        )

    sealing = 0.0
    for first in range(0, rows, _BATCH):
        entries = [*map(entry, range(first, min(rows, first + _BATCH)))]
        commit(entries, [])
        began, signer = time.process_time(), recent_signer()
        for each in entries:  # again, to time it apart from the commit
            signer.stamp(datetime.fromtimestamp(each.time, UTC))
        seal_waiting()
        sealing += time.process_time() - began
    since = default_start(None)
    return {
        "sealing_ms": sealing * 1000 / rows,
        "A page of /usage": _seconds(lambda: usage_of(tenant, since, None, slice(1000))),
        "A page of usage by person": _seconds(lambda: report(Q(tenant=tenant), "user", since).rows(0, 1000)),
    }


def _seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


if __name__ == "__main__":
    start_django()
    print(json.dumps(fill(int(sys.argv[1]))))
