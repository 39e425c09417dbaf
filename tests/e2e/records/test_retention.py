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


def test_a_running_gateway_deletes_the_rows_past_their_days(installation):
    installation.cli("manage", "shell", "--no-imports", "-c", ADD_ROWS)

    installation.serve(AUDIT_DAYS=30)

    eventually(lambda: [row["tool"] for row in installation.json("audit", "--limit", 2)] == ["29"])
    assert installation.json("audit", "--verify")["calls"] == 1
