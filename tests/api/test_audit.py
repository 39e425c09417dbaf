import csv
import io
import json
from datetime import timedelta

import pytest
from django.utils import timezone

from tests.api.world import ACME, PRIVATE, SECRET, add_calls, text_of

AUDIT = f"{ACME}/audit"


def ids(page):
    return [row["id"] for row in page["items"]]


def test_a_row_has_the_documented_fields(world):
    row = world.admin.get(f"{AUDIT}/{world.call.pk}")
    assert (
        " ".join(row) == "id time tenant key client method server tool arguments status error duration_ms result_bytes"
        " key_id user approval decided_by parent trace_id decision rules watched groups labels redactions address calls"
    )
    assert (row["tenant"], row["arguments"]) == ("acme", {"text": PRIVATE})
    assert world.admin.get(AUDIT) == {"items": [row], "next_cursor": None}


def test_pages_hold_every_row_once_while_calls_keep_arriving(world):
    expected = [row.pk for row in reversed([world.call, *add_calls(world.acme, *[{}] * 8)])]
    pages = [world.viewer.get(f"{AUDIT}?limit=3")]
    while cursor := pages[-1]["next_cursor"]:
        add_calls(world.acme, {})
        pages.append(world.viewer.get(f"{AUDIT}?limit=3&cursor={cursor}"))
    assert [ids(page) for page in pages] == [expected[:3], expected[3:6], expected[6:]]


def test_filters_pick_rows_in_the_list_and_in_the_export(world):
    old = timezone.now() - timedelta(days=3)
    differences = {
        "status=denied&status=failed": {"status": "denied"},
        "key=laptop": {"key": "laptop"},
        "client=cursor": {"client": "cursor"},
        "method=prompts/get": {"method": "prompts/get"},
        "server=docs": {"server": "docs"},
        "tool=add": {"tool": "add"},
        f"since=4d&until={(old + timedelta(hours=1)).isoformat()}": {"time": old},
    }
    for query, row in zip(differences, add_calls(world.acme, *differences.values()), strict=True):
        assert ids(world.viewer.get(f"{AUDIT}?{query}")) == [row.pk], query
        assert json.loads(text_of(world.viewer.send("GET", f"{AUDIT}/export?format=jsonl&{query}")))["id"] == row.pk


@pytest.mark.parametrize("query", ["status=fine", "stauts=ok", "since=soon", "limit=0", "limit=1001", "cursor=x"])
def test_a_bad_filter_is_named(world, query):
    (field,) = world.viewer.refused(422, "GET", f"{AUDIT}?{query}")["fields"]
    assert field.partition(".")[0] == query.partition("=")[0]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1+1", "\t=1+1", "\r=1+1", '=A1&",\n"'])
def test_a_csv_cell_that_would_be_a_formula_stays_text(world, text):
    columns = ["key", "client", "server", "tool", "error"]
    add_calls(world.acme, {**dict.fromkeys(columns, text), "arguments": -1, "duration_ms": 1.5})
    exported = text_of(world.admin.send("GET", f"{AUDIT}/export"))
    row, plain = csv.DictReader(io.StringIO(exported, newline=""))
    assert {row[name] for name in columns} == {f"'{text}"}
    assert (row["arguments"], row["duration_ms"]) == ("'-1", "1.5")
    assert (plain["tool"], json.loads(plain["arguments"])) == ("echo", {"text": PRIVATE})


def test_an_export_reads_the_log_as_it_is_sent_and_misses_no_row(world, django_assert_num_queries):
    expected = [row.pk for row in reversed([world.call, *add_calls(world.acme, *[{}] * 1100)])]
    chunks = iter(world.viewer.send("GET", f"{AUDIT}/export?format=jsonl").streaming_content)
    with django_assert_num_queries(1):
        first = next(chunks)
    assert first.count(b"\n") == 500
    assert [json.loads(line)["id"] for line in b"".join([first, *chunks]).splitlines()] == expected


def test_a_new_tenant_does_not_inherit_the_log_of_a_removed_one_with_its_slug(world):
    world.operator.ok("DELETE", ACME)
    world.operator.ok("POST", "/tenants", {"slug": "acme"})
    assert world.operator.get(AUDIT)["items"] == []
    assert [change["action"] for change in world.operator.get(f"{ACME}/history")["items"]] == ["add"]


def test_the_history_says_who_changed_what_and_through_which_door(world):
    world.admin.ok("PATCH", f"{ACME}/servers/wiki", {"headers": {"X-Key": f"new-{SECRET}"}, "enabled": False})
    page = world.viewer.get(f"{ACME}/history?limit=1")
    (change,) = page["items"]
    assert [change[name] for name in ("actor", "via", "action", "name")] == ["ada", "api", "change", "wiki"]
    assert change["details"] == {
        "enabled": {"old": True, "new": False},
        "headers.X-Key": {"old": "********", "new": "********"},
    }
    assert world.viewer.get(f"{ACME}/history?cursor={page['next_cursor']}")["items"][0]["via"] == "cli"


def test_usage_adds_up_the_hours_of_the_period(world):
    hour = timezone.now().replace(minute=0, second=0, microsecond=0)
    for days, calls in ((0, 1), (2, 10), (9, 100)):
        counted = {"hour": hour - timedelta(days=days), "calls": calls}
        world.acme.hourly_usage.create(**counted)
        world.acme.tool_usage.create(**counted, server="files", tool="echo", key="agent")
    world.rival.hourly_usage.create(hour=hour, calls=1000)
    for query, calls in (("", 11), ("since=30d", 111), ("since=30d&until=1d", 110), ("until=8d", 100)):
        used = world.viewer.get(f"{ACME}/usage?{query}")
        assert (used["totals"]["calls"], [tool["calls"] for tool in used["tools"]]) == (calls, [calls])
    assert world.viewer.get(f"{ACME}/usage?since=60d&until=30d")["tools"] == []


def test_any_error_and_a_keys_id_are_filters_that_can_be_counted(world):
    add_calls(world.acme, {"status": "timeout", "key_id": "tck_1"}, {"status": "denied"}, {"status": "cancelled"})

    assert [row["status"] for row in world.viewer.get(f"{ACME}/audit?status=error")["items"]] == ["denied", "timeout"]
    assert world.viewer.get(f"{ACME}/audit/count?status=error&key_id=tck_1") == {"count": 1}


def test_only_an_operator_reads_a_removed_tenants_logs(world):
    world.operator.refused(404, "GET", f"/removed-tenants/{world.acme.pk}/audit")
    world.operator.ok("DELETE", ACME)

    [removed] = world.operator.get("/removed-tenants")
    path = f"/removed-tenants/{removed['id']}"
    assert (removed["slug"], removed["removed_by"]) == ("acme", "olga")
    assert [row["id"] for row in world.operator.get(f"{path}/audit")["items"]] == [world.call.pk]
    assert world.operator.get(f"{path}/history")["items"][0]["action"] == "remove"
    for log in ("audit", "history"):
        world.admin.refused(403, "GET", f"{path}/{log}")
