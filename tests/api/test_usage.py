from tenants.models import AuditRow, Key
from tests.api.world import ACME
from tests.record.logs import call, seal


def test_the_api_pages_usage_under_present_names_and_keeps_to_the_tenant(world):
    AuditRow.objects.all().delete()
    key = Key.objects.filter(tenant=world.acme).first()
    for tool in ("=a", "=a", "b", "c"):
        call(tenant_id=world.acme.pk, tool=tool, key_pk=key.pk, key="former", result_bytes=40)
    call(tenant_id=world.rival.pk, tool="theirs")
    seal()

    for route, name in (("usage?", "tools"), ("usage/report?by=tool&", "rows")):
        first = world.viewer.get(f"{ACME}/{route}limit=2")
        rest = world.viewer.get(f"{ACME}/{route}cursor={first['next_cursor']}")
        assert [(row["tool"], row["calls"]) for row in first[name] + rest[name]] == [("=a", 2), ("b", 1), ("c", 1)]
        assert (first["totals"]["calls"], rest["next_cursor"]) == (4, None)
    [row] = world.viewer.get(f"{ACME}/usage/report?by=key")["rows"]
    assert (row["tenant"], row["key"], row["result_tokens"], "tool" in row) == ("acme", key.name, 40, False)
