"""Fills an empty installation with tenants and a month of their calls. Import it once Django has started."""

import json
import random
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import Model
from django.urls import resolve
from django.utils import timezone

from routerapp.control.access.users import add_user
from routerapp.core.wire import Json
from routerapp.store.chain.sealing import seal_waiting
from tenants.models import AuditRow
from tenants.signatures import recent_signer
from tests.admin.teams import OPERATOR, Team, add_team, logged_in
from tests.admin.walk import urls_about

_MONTH = timedelta(days=30)
_AUDIT = "/admin/tenants/auditrow/"


def fill(tenants: int, rows: int) -> Json:
    """Returns each role's cookies, and the name and URL of each page about the busiest tenant."""
    with transaction.atomic():
        teams = [add_team(f"team-{number}") for number in range(tenants)]
        _add_calls(teams, rows)
    while seal_waiting():  # which also adds the calls to the usage totals
        pass
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # as autovacuum would have, over a month
    users = {"Operator": add_user(OPERATOR, {"username": "root", "is_superuser": True}), "Tenant admin": teams[0].admin}
    cookies = {role: {name: c.value for name, c in logged_in(user).cookies.items()} for role, user in users.items()}
    return {"cookies": cookies, "pages": _pages(teams[0], teams[-1])}


def _pages(busy: Team, quiet: Team) -> dict[str, str]:
    routes = {resolve(url.partition("?")[0]).view_name.removeprefix("admin:"): url for url in urls_about(busy)}
    del routes["tenants_auditrow_export"]  # a download of every row
    old_day = f"{timezone.now() - _MONTH * 0.8:%Y-%m-%d}"
    filters = {
        "busy tenant": f"tenant={busy.slug}",
        "quiet tenant": f"tenant={quiet.slug}",
        "key": f"key={busy.key}",
        "server": f"server={busy.local}",
        "tool never called": "tool=never",
        "status": "status=timeout",
        "old day": f"since={old_day}&until={old_day}",
        "tenant and rare status": f"tenant={busy.slug}&status=cancelled",
    }
    return routes | {f"audit by {name}": f"{_AUDIT}?{query}" for name, query in filters.items()}


def _add_calls(teams: list[Team], count: int) -> None:
    chance, start, signer = random.Random(1), timezone.now() - _MONTH, recent_signer()
    # The nth tenant makes 1/n as many calls as the first.
    callers = chance.choices(teams, [1 / rank for rank in range(1, len(teams) + 1)], k=count)
    statuses = chance.choices(["ok", "tool_error", "denied", "timeout"], [95, 3, 1, 1], k=count)
    arguments = json.dumps({"text": "x" * 100})

    def rows() -> Iterator[tuple[Any, ...]]:
        for number, (team, status) in enumerate(zip(callers, statuses, strict=True)):
            time = start + _MONTH * number / count
            names = team.tenant.pk, team.slug, team.key.name, team.local.name, team.local.pk, f"{team.slug}_read"
            outcome = status, chance.expovariate(0.01)
            yield _stored(time), signer.stamp(time), *names, *outcome, arguments, "tools/call", "", ""

    AuditRow.objects.all().delete()
    names = "tenant_id, tenant_slug, key, server, server_id, tool"
    _insert(AuditRow, f"time, stamp, {names}, status, duration_ms, arguments, method, client, error", rows())


def _stored(time: datetime) -> Any:
    return connection.ops.adapt_datetimefield_value(time)


def _insert(model: type[Model], columns: str, rows: Iterable[tuple[Any, ...]]) -> None:
    """Several times as fast as `bulk_create`."""
    marks = ", ".join("%s" for _ in columns.split(","))
    connection.cursor().executemany(f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({marks})", rows)
