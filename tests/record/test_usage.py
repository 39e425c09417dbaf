import random
from datetime import timedelta

import pytest
from django.db.models import Q, Sum
from django.utils import timezone

from routerapp.control.records.audit import calls_in, filtered
from routerapp.control.records.report import GROUPINGS, report
from routerapp.core.statuses import CallStatus
from routerapp.store.audit import leave
from routerapp.store.chain.retention import delete_usage
from tenants.models import AuditRow, HourlyUsage, ToolUsage
from tests.admin.teams import logged_in
from tests.record.logs import DAY, call, end, expire, seal

pytestmark = pytest.mark.django_db


def ago(**span):
    return timezone.now() - timedelta(**span)


def test_usage_for_any_period_equals_the_audit_logs_count():
    chance = random.Random(29)

    def some_calls(hours, count):
        return [
            call(
                ago=chance.uniform(0, hours * 3600),
                status=chance.choice(list(CallStatus)),
                tenant_id=chance.choice([1, 2]),
                tool=chance.choice("abc"),
                user=chance.choice([None, "ann", "bob"]),
                no_tool=chance.choice([None, None, True]),
                result_bytes=chance.randrange(100),
                calls=chance.choice([1, 1, 7]),
                worker=chance.choice([1, None]),
            )
            for _ in range(count)
        ]

    def check():
        for by in GROUPINGS:
            since, until = ago(hours=chance.uniform(2, 9)), chance.choice([None, ago(hours=chance.uniform(0, 3))])
            scope = chance.choice([Q(), Q(tenant=1)])
            log = filtered(AuditRow.objects.filter(scope), since=since, until=until)
            used = report(scope, by, since, until)
            assert sum(row["calls"] for row in used.rows()) == used.totals["calls"] == calls_in(log) > 0
            assert used.totals["errors"] == calls_in(filtered(log, status=["error"]))
            assert used.totals["result_tokens"] == log.aggregate(sum=Sum("result_bytes"))["sum"] // 4

    entries = some_calls(8, 120)
    check()
    leave(1)
    seal()
    entries += some_calls(8, 30)
    check()
    for entry in entries:
        if entry.status == "running":
            end(entry, "failed")
    check()
    seal()
    check()
    assert ToolUsage.objects.aggregate(sum=Sum("calls"))["sum"] == sum(entry.calls for entry in entries)
    everything = {by: report(Q(), by, ago(days=1)).rows() for by in GROUPINGS}
    AuditRow.objects.all().delete()
    assert {by: report(Q(), by, ago(days=1)).rows() for by in GROUPINGS} == everything


def test_rows_of_an_earlier_version_count_once():
    call(ago=DAY)
    AuditRow.objects.update(stamp=None)
    ToolUsage.objects.create(tenant_id=1, hour=ago(days=1).replace(minute=0, second=0, microsecond=0), calls=1)
    ToolUsage.objects.create(tenant_id=1, hour=ago(days=3).replace(minute=0, second=0, microsecond=0), calls=10)
    call()
    seal()
    assert report(Q(), "tool", ago(days=9)).totals["calls"] == 12


def test_usage_outlives_the_rows_and_has_a_retention_of_its_own(ours):
    for model in (AuditRow, HourlyUsage, ToolUsage):
        model.objects.all().delete()
    for days in (50, 40, 20, 0):
        call(ago=days * DAY, tenant_id=ours.tenant.pk)
    seal()
    expire(30)
    assert report(Q(), "tenant", ago(days=99)).totals["calls"] == 4

    for days, calls, hours in ((45, 3, 3), (10, 2, 1)):
        while delete_usage(int(ago(days=days).timestamp())):
            pass
        assert (report(Q(), "tenant", ago(days=99)).totals["calls"], HourlyUsage.objects.count()) == (calls, hours)


def test_the_page_has_a_chart_a_table_the_unused_tools_and_csv(ours, theirs):
    AuditRow.objects.all().delete()
    for team, tool in ((ours, "heron_write"), (ours, "=1+1"), (theirs, "zebra_write")):
        call(tenant_id=team.tenant.pk, server=team.local.name, server_id=team.local.pk, tool=tool, result_bytes=400)
    ToolUsage.objects.all().delete()
    seal()
    client, url = logged_in(ours.viewer), "/admin/tenants/toolusage/?by=tool"

    page, lines = client.get(url), client.get(f"{url}&format=csv").text.splitlines()

    assert 'class="bar"' in page.text
    assert "zebra" not in page.text + client.get(f"{url}&tenant={theirs.slug}&format=csv").text
    unused = [(tool["server"], tool["tool"]) for tool in page.context["unused"]]
    assert (ours.local.name, "heron_read") in unused
    assert (ours.local.name, "heron_write") not in unused
    assert lines[:2] == [
        "tenant,server,tool,calls,errors,refused,duration_ms,result_bytes,result_tokens",
        f"heron,{ours.local.name},'=1+1,1,0,0,1.25,400,100",
    ]
    assert len(lines) == 3 + len(unused)
    for query in ("since=0001-01-01", "until=0001-01-01", "since=9999-12-31", "until=9999-12-31", "since=x&page=x"):
        assert client.get(f"{url}&{query}").status_code == 200
