import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from routerapp.admin.base import page_url
from routerapp.admin.logs import base
from routerapp.admin.logs.audit import AuditAdmin
from routerapp.control.tenants import remove_tenant
from tenants.models import AuditRow, Change
from tests.admin.forms import submit
from tests.admin.teams import OPERATOR, logged_in
from tests.admin.walk import text_of

AUDIT = "/admin/tenants/auditrow/"


@pytest.fixture
def rows(ours, theirs, monkeypatch):
    """Ten days of calls, committed a little out of order, in a log many pages and batches long."""
    monkeypatch.setattr(base, "BATCH_IDS", 30)
    monkeypatch.setattr(base, "BATCH_ROWS", 10)
    monkeypatch.setattr(AuditAdmin, "list_per_page", 15)
    chance = random.Random(1)
    AuditRow.objects.all().delete()
    return AuditRow.objects.bulk_create(
        AuditRow(
            time=datetime(2030, 1, 1, tzinfo=UTC) + timedelta(hours=2 * number + chance.randrange(9)),
            tenant=(team := chance.choice([ours, theirs, theirs])).tenant,
            tenant_slug=team.slug,
            status=chance.choice(["ok", "denied"]),
            **{name: chance.choice("aaaab") for name in ("key", "server", "tool")},
        )
        for number in range(120)
    )


def listed(client, query):
    page = client.get(AUDIT, query).context["cl"]
    ids = [row.pk for row in page.result_list]
    while page.older_url:
        page = client.get(AUDIT + page.older_url).context["cl"]
        ids += [row.pk for row in page.result_list]
    return ids


def fits(row, name, value):
    day = f"{row.time:%Y-%m-%d}"
    special = {"since": day >= value, "until": day <= value, "tenant": row.tenant_slug == value}
    return special[name] if name in special else getattr(row, name) == value


@pytest.mark.parametrize("role", ["operator", "viewer"])
def test_the_pages_and_the_export_hold_each_matching_row_once(operator, ours, rows, role):
    client = operator if role == "operator" else logged_in(ours.viewer)
    visible = [row for row in reversed(rows) if role == "operator" or row.tenant == ours.tenant]
    filters = [
        *[("tenant", "heron"), ("key", "b"), ("server", "a"), ("tool", "b"), ("status", "denied")],
        *[("since", "2030-01-03"), ("until", "2030-01-08"), ("since", "2031-01-01"), ("until", "2029-01-01")],
    ]
    chance = random.Random(2)
    for query in [{}, *(dict([one]) for one in filters), *(dict(chance.sample(filters[:7], 3)) for _ in range(12))]:
        expected = [row.pk for row in visible if all(fits(row, *condition) for condition in query.items())]
        exported = text_of(client.get(f"{AUDIT}export.jsonl", query)).splitlines()
        assert listed(client, query) == expected, query
        assert [json.loads(line)["id"] for line in exported if line.startswith("{")] == expected, query


def test_an_unfinished_search_does_not_claim_that_nothing_matches(operator, rows):
    page = operator.get(AUDIT, {"tool": "never"}).text
    assert "Search further back" in page
    assert "Nothing matches" not in page


def test_a_bad_filter_is_explained_and_exports_nothing(operator, ours):
    assert "Enter a valid date" in operator.get(AUDIT, {"since": "soon"}).text
    assert operator.get(f"{AUDIT}export.csv", {"since": "soon"}).status_code == 400


def test_an_operator_still_reads_the_calls_of_a_removed_tenant(operator, ours, theirs):
    row = AuditRow.objects.get(tenant=theirs.tenant)
    remove_tenant(OPERATOR, theirs.tenant)
    assert listed(operator, {"tenant": "zebra"}) == [row.pk]
    assert "zebra-key" in operator.get(page_url(row)).text


def test_not_even_an_operator_edits_or_deletes_a_log_row(operator, ours):
    for row in (AuditRow.objects.first(), Change.objects.first()):
        for page in ("change", "delete"):
            assert operator.post(page_url(row, page), {"post": "yes"}).status_code == 403


def test_the_history_says_who_changed_what_without_the_secret(ours):
    client = logged_in(ours.admin)
    submit(client, ours.remote, {"headers-0-value": "brand-new"}, description="Tickets")
    latest = client.get(page_url(ours.remote, "history"), follow=True).context["cl"].result_list[0]
    page = client.get(page_url(latest)).text
    assert all(text in page for text in ("heron-admin (admin)", "Tickets", "headers.X-heron-remote"))
    assert "brand-new" not in page


def test_a_scripts_calls_are_shown_as_its_tree(ours, theirs):
    def row(team, tool, **more):
        made = {"time": timezone.now(), "tenant": team.tenant, "status": "ok", "duration_ms": 5}
        return AuditRow.objects.create(tool=tool, **made, **more)

    script = row(ours, "run_code", arguments={"code": "print('<b>')"})
    steps = [row(ours, tool, server="wiki", parent=script.pk) for tool in ("first", "second")]
    row(theirs, "foreign", server="wiki", parent=script.pk)
    row(ours, "unrelated", server="wiki")
    client = logged_in(ours.admin)

    for opened in (script, steps[1]):
        page = client.get(page_url(opened))
        assert (page.context["script"], page.context["steps"]) == (script, steps)
    assert "print(&#x27;&lt;b&gt;&#x27;)" in client.get(page_url(script)).text
    assert client.get("/admin/tenants/auditrow/").text.count('class="step"') == 2
