"""Fills the new columns of earlier rows, mostly from the history, which says who had a name at each time."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from django.db import migrations
from django.db.models import Case, Count, F, Q, When
from django.db.models.functions import Least

_NEVER = datetime(9999, 1, 1, tzinfo=UTC)
# Each statement reads a tenant's log once, and a database limits its parameters.
_NAMES_PER_STATEMENT = 200
# Not "denied": most such calls named a hidden tool, which the totals never counted.
_COUNTED_REFUSALS = ("invalid", "rate_limited", "needs_approval")


def _past_names(apps: Any, tenant: Any) -> Iterator[tuple[int, str, datetime, datetime]]:
    """Each server's id with each name that it has had, from when and until when."""
    holders = {server.name: (server, _NEVER) for server in tenant.servers.only("name", "created_at", "tenant")}
    edits = apps.get_model("tenants", "Change").objects.filter(tenant=tenant, kind="server", action="change")
    for time, details in edits.order_by("-pk").values_list("time", "details").iterator():
        rename = details.get("name")
        if rename and rename["new"] in holders and holders[rename["new"]][0].created_at <= time:
            server, until = holders.pop(rename["new"])
            yield server.pk, rename["new"], time, until
            holders[rename["old"]] = server, time
    for name, (server, until) in holders.items():
        yield server.pk, name, server.created_at, until


def fill_server_ids(apps: Any, schema_editor: Any) -> None:
    logs = [
        (apps.get_model("tenants", "AuditRow").objects.all(), "server", "time"),
        (apps.get_model("tenants", "Change").objects.filter(kind="server"), "name", "time"),
        (apps.get_model("tenants", "ToolUsage").objects.all(), "server", "last_called_at"),
    ]
    for tenant in apps.get_model("tenants", "Tenant").objects.all():
        names = list(_past_names(apps, tenant))
        for start in range(0, len(names), _NAMES_PER_STATEMENT):
            for rows, name_column, time_column in logs:
                cases = [
                    When(Q((name_column, name), (f"{time_column}__gte", since), (f"{time_column}__lt", until)), then=pk)
                    for pk, name, since, until in names[start : start + _NAMES_PER_STATEMENT]
                ]
                rows.filter(tenant=tenant, server_id=None).update(server_id=Case(*cases))


def fill_refusals(apps: Any, schema_editor: Any) -> None:
    refused = apps.get_model("tenants", "AuditRow").objects.filter(status__in=_COUNTED_REFUSALS)
    groups = refused.order_by().values_list("tenant", "server", "tool", "key").annotate(Count("pk"))
    counts = {tuple(called): count for *called, count in groups}
    totals = apps.get_model("tenants", "ToolUsage").objects
    for pk, *called in totals.values_list("pk", "tenant", "server", "tool", "key"):
        if count := counts.get(tuple(called)):
            totals.filter(pk=pk).update(refused=Least("calls", count))


def fill_listings(apps: Any, schema_editor: Any) -> None:
    """A listing's view was not stored. It is taken to be the tenant's, unless a key has another."""
    for view in ("router", "groups"):
        others = apps.get_model("tenants", "Key").objects.exclude(view__in=["", view])
        totals = apps.get_model("tenants", "HourlyUsage").objects.filter(tenant__view=view)
        totals.exclude(tenant__in=others.values("tenant")).update(**{f"{view}_listings": F("listings")})


def fill_creators(apps: Any, schema_editor: Any) -> None:
    users = apps.get_model("auth", "User").objects
    additions = apps.get_model("tenants", "Change").objects.filter(kind="key", action="add").order_by("pk")
    for key in apps.get_model("tenants", "Key").objects.filter(created_by=None, revoked_at=None):
        # By time, since the key may have been renamed. The two were stored in one transaction, the key first.
        added = additions.filter(tenant=key.tenant_id, time__gte=key.created_at).first()
        if added and added.via != "cli":
            key.created_by = users.filter(username=added.actor, date_joined__lte=added.time).first()
            key.save(update_fields=["created_by"])


def fill_askers(apps: Any, schema_editor: Any) -> None:
    approvals = apps.get_model("tenants", "Approval").objects.filter(key=None, user=None)
    for caller in set(approvals.filter(key_name__startswith="admin/").values_list("key_name", flat=True)):
        name = caller.removeprefix("admin/")
        user = apps.get_model("auth", "User").objects.filter(username=name).first()
        approvals.filter(key_name=caller).update(user=user, user_name=name)


def keep_history_out_of_the_log(apps: Any, schema_editor: Any) -> None:
    apps.get_model("tenants", "Change").objects.update(awaits_logging=False)


class Migration(migrations.Migration):
    dependencies = [("tenants", "0002_people_accounts_and_library")]

    operations = [
        migrations.RunPython(fill, migrations.RunPython.noop)
        for fill in (
            fill_server_ids,
            fill_refusals,
            fill_listings,
            fill_creators,
            fill_askers,
            keep_history_out_of_the_log,
        )
    ]
