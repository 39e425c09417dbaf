import time
from datetime import timedelta

from django.utils import timezone

from routerapp.store.audit import BATCH, delete_batch
from tenants.models import AuditRow
from tests.harness.waiting import eventually

ADD_ROWS = """
from datetime import timedelta
from django.utils import timezone
from tenants.models import AuditRow, Tenant
tenant = Tenant.objects.get(slug="default")
AuditRow.objects.bulk_create(
    AuditRow(time=timezone.now() - timedelta(days=days), tenant=tenant, tool=str(days), status="ok")
    for days in [29] + [31] * 1200
)
"""


def test_a_batch_takes_only_so_many_of_the_oldest_rows(db):
    now = timezone.now()
    AuditRow.objects.bulk_create(AuditRow(time=now - timedelta(days=day), tool=str(day)) for day in range(BATCH + 3))

    assert delete_batch(time.time() - 60) == BATCH
    assert sorted(AuditRow.objects.values_list("tool", flat=True)) == ["0", "1", "2"]
    assert [delete_batch(time.time() - 3600) for _ in range(2)] == [2, 0]


def test_a_running_gateway_deletes_the_rows_past_their_days(installation):
    installation.cli("manage", "shell", "--no-imports", "-c", ADD_ROWS)

    installation.serve(AUDIT_DAYS=30)

    eventually(lambda: [row["tool"] for row in installation.json("audit", "--limit", 2)] == ["29"])
