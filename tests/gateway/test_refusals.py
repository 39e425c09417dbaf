"""However many calls are refused, they take few rows, and each is counted."""

import asyncio
import random
import time
from collections import Counter
from datetime import UTC, datetime

import pytest
from asgiref.sync import async_to_sync
from django.db.models import Sum

from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import Background
from routerapp.gateway.calls.audit import AuditLog
from routerapp.gateway.calls.refusals import OWN_ROWS, Refusals
from routerapp.store.audit import AuditEntry
from tenants.models import AuditRow, Tenant


@pytest.fixture
def refuse(transactional_db, monkeypatch):
    # The calls are dated in the past, so the log would take any that waits for its commit to be overdue.
    monkeypatch.setattr("routerapp.gateway.calls.audit._PATIENCE_SECONDS", 3600)
    tenant = Tenant.objects.create(slug="acme")

    @async_to_sync
    async def run(calls):
        background = Background()
        log = AuditLog(background)
        refusals = Refusals(log)
        for start in range(0, len(calls), 25):
            await asyncio.gather(*(store(refusals, *call) for call in calls[start : start + 25]))
        await background.stop_repeating()
        await log.close()

    async def store(refusals, moment, key, tool):
        names = {"key": key, "client": "", "method": "tools/call", "server": "crm", "tool": tool}
        entry = AuditEntry(moment, tenant.pk, "acme", **names, arguments="{}", status=CallStatus.DENIED)
        await refusals.store(entry, key)
        assert entry.id

    return run


def counts(*columns):
    return {row[:-1]: row[-1] for row in AuditRow.objects.order_by().values_list(*columns).annotate(Sum("calls"))}


@pytest.mark.parametrize("minutes_ago", [-1, 10], ids=["while the rows are open", "late"])
def test_a_flood_is_counted_by_tool_and_by_minute_and_spares_other_callers(refuse, minutes_ago):
    start, chance = (time.time() // 60 - minutes_ago) * 60, random.Random(0)
    calls = [(start + each / 5, "flood", chance.choice(["read", "write"])) for each in range(900)]
    refuse([*calls, (start + 179, "calm", "read")])

    assert counts("key", "tool") == Counter(call[1:] for call in calls) + Counter([("calm", "read")])
    flood = AuditRow.objects.filter(key="flood")
    assert flood.filter(time__lt=datetime.fromtimestamp(start + 60, UTC)).aggregate(n=Sum("calls")) == {"n": 300}
    assert (flood.filter(open_until=None).count(), flood.exclude(open_until=None).count()) == (OWN_ROWS + 2, 6)
    assert AuditRow.objects.get(key="calm").arguments == {}


def test_a_flood_that_names_a_new_tool_each_time_is_bounded_too(refuse):
    refuse([(time.time() // 60 * 60, "flood", f"tool_{each}") for each in range(500)])

    assert (counts("key"), AuditRow.objects.count()) == ({("flood",): 500}, OWN_ROWS + 11)
