"""Gives earlier log rows the ids of their keys and users, and splits each tool's all-time usage into hours.

The history says who had a name at each time, and the audit log when each call was made.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from django.db import migrations
from django.db.models import Case, Count, Max, Min, Q, When
from django.db.models.functions import TruncHour

_NEVER = datetime(9999, 1, 1, tzinfo=UTC)
# Each statement reads a log once, and a database limits its parameters.
_NAMES_PER_STATEMENT = 100
_BY_A_USER = ("admin", "api", "web")
_REFUSED = ("denied", "invalid", "rate_limited", "needs_approval", "needs_account")
_NOT_ERRORS = ("running", "ok", "cancelled", "needs_approval", "needs_account")


@dataclass(frozen=True)
class Span:
    """The time for which a row had a name. A key's name counts only within its tenant and its owner."""

    pk: int
    name: str
    since: datetime
    revoked_at: datetime | None = None
    user_id: int | None = None
    tenant_id: int | None = None
    until: datetime = _NEVER


class Names:
    def __init__(self, present: Iterable[tuple[Any, ...]]) -> None:
        self._spans: defaultdict[tuple[Any, ...], list[Span]] = defaultdict(list)
        for row in present:
            self._add(Span(*row))

    def __iter__(self) -> Iterator[Span]:
        """The latest first, since a revoked key's name can be taken again."""
        every = [span for spans in self._spans.values() for span in spans]
        return iter(sorted(every, key=lambda span: span.since, reverse=True))

    def find(
        self, name: str, time: datetime, user_id: int | None = None, tenant_id: int | None = None, action: str = ""
    ) -> Span | None:
        spans = [span for span in self._spans[name, user_id, tenant_id] if span.since <= time < span.until]
        revoked = [span for span in spans if span.revoked_at and span.revoked_at <= time]
        if action == "revoke":
            return max(revoked, key=lambda span: span.revoked_at or _NEVER, default=None)
        return max(spans, key=lambda span: (span not in revoked, span.since), default=None)

    def undo_rename(self, span: Span, old: str, time: datetime) -> None:
        self._spans[span.name, span.user_id, span.tenant_id].remove(span)
        self._add(replace(span, since=time))
        self._add(replace(span, name=old, until=time))

    def _add(self, span: Span) -> None:
        self._spans[span.name, span.user_id, span.tenant_id].append(span)


def fill_ids(apps: Any, schema_editor: Any) -> None:
    def present(model: str, *fields: str) -> Names:
        return Names(apps.get_model(model).objects.values_list("pk", *fields))

    changes, calls, usage = (apps.get_model("tenants", name).objects for name in ("Change", "AuditRow", "ToolUsage"))
    users = present("auth.User", "username", "date_joined")
    keys = present("tenants.Key", "name", "created_at", "revoked_at", "user", "tenant")
    tokens = present("tenants.Token", "name", "created_at", "revoked_at", "user")
    entries = present("tenants.LibraryEntry", "name", "created_at")
    for kind, names in (("user", users), ("key", keys), ("token", tokens), ("library entry", entries)):
        _identify_changes(changes.filter(kind=kind), names, users)

    _fill(changes.filter(kind="member"), "object_id", list(users), "name", "time")
    _fill(changes.filter(via__in=_BY_A_USER), "actor_id", list(users), "actor", "time")
    keys_of = defaultdict(list)
    for span in keys:
        keys_of[span.tenant_id, bool(span.user_id)].append(span)
    for rows, time, nobody in ((calls, "time", Q(user=None)), (usage, "last_called_at", Q(user=""))):
        _fill(rows.exclude(nobody), "user_id", list(users), "user", time)
        for (tenant_id, is_personal), spans in keys_of.items():
            _fill(rows.filter(~nobody if is_personal else nobody, tenant=tenant_id), "key_pk", spans, "key", time)


def _identify_changes(changes: Any, names: Names, users: Names) -> None:
    """Newest first, so that `names` learns each earlier name before the rows that bear it."""
    for change in changes.order_by("-pk"):
        owner = None
        if user := change.details.get("user"):
            change.owner = user["new"] or user["old"]
            owner = users.find(change.owner, change.time)
            # It was recorded with every change of a personal key, as if the owner had changed too.
            if change.kind == "key" and change.action != "add":
                del change.details["user"]
        span = names.find(change.name, change.time, owner.pk if owner else None, change.tenant_id, change.action)
        if span and (owner or not change.owner):
            change.object_id = span.pk
            rename = change.details.get("username" if change.kind == "user" else "name")
            if rename and change.action == "change":
                names.undo_rename(span, rename["old"], change.time)
        change.save(update_fields=["object_id", "owner", "details"])


def _fill(rows: Any, column: str, spans: list[Span], name: str, time: str) -> None:
    for start in range(0, len(spans), _NAMES_PER_STATEMENT):
        batch = spans[start : start + _NAMES_PER_STATEMENT]
        # Narrowed first, so that each statement tries its cases on few rows.
        named = rows.filter(**{column: None, f"{name}__in": {span.name for span in batch}})
        if owners := {span.user_id for span in batch if span.user_id}:
            named = named.filter(user_id__in=owners)
        cases = []
        for span in batch:
            during = Q((name, span.name), (f"{time}__gte", span.since), (f"{time}__lt", span.until))
            cases.append(When(during & Q(user_id=span.user_id) if span.user_id else during, then=span.pk))
        named.update(**{column: Case(*cases)})


def split_usage_into_hours(apps: Any, schema_editor: Any) -> None:
    """The sums stay as they were. Calls whose audit rows have been deleted count in the tenant's first hour."""
    model = apps.get_model("tenants", "ToolUsage")
    for tenant in apps.get_model("tenants", "Tenant").objects.annotate(first_hour=Min("hourly_usage__hour")):
        audited = _audited_hours(apps.get_model("tenants", "AuditRow").objects.filter(tenant=tenant))
        for total in list(model.objects.filter(tenant=tenant)):
            names = {name: getattr(total, name) for name in ("server_id", "server", "tool", "key", "user")}
            parts = [model(tenant=tenant, **names, **hour) for hour in _take(total, audited[tuple(names.values())])]
            if total.calls or not parts:
                total.hour = tenant.first_hour or total.hour
            else:
                latest = parts.pop(0)
                for name in ("hour", "calls", "errors", "refused"):
                    setattr(total, name, getattr(latest, name))
            total.save()
            model.objects.bulk_create(parts)


def _audited_hours(calls: Any) -> defaultdict[tuple[Any, ...], list[dict[str, Any]]]:
    names = ("server_id", "server", "tool", "key", "user")
    counted = calls.filter(method="tools/call").exclude(status__in=("running", "unknown"))
    groups = counted.values(*names, "key_pk", "user_id", hour=TruncHour("time", tzinfo=UTC)).annotate(
        calls=Count("pk"),
        errors=Count("pk", filter=~Q(status__in=_NOT_ERRORS)),
        refused=Count("pk", filter=Q(status__in=_REFUSED)),
        last_called_at=Max("time"),
    )
    hours = defaultdict(list)
    for group in groups.order_by("-last_called_at").iterator():
        group["user"] = group["user"] or ""
        hours[tuple(group.pop(name) for name in names)].append(group)
    return hours


def _take(total: Any, hours: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Takes each hour's share out of the total. The log also has calls to hidden tools, which were never counted."""
    for hour in hours:
        if calls := min(hour["calls"], total.calls):
            total.calls -= calls
            share = {"calls": calls}
            for name in ("errors", "refused"):
                # At least so many that the rest still fit among the calls that remain.
                share[name] = max(min(hour[name], getattr(total, name), calls), getattr(total, name) - total.calls)
                setattr(total, name, getattr(total, name) - share[name])
            yield hour | share


class Migration(migrations.Migration):
    dependencies = [("tenants", "0005_ids_in_logs")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop) for fill in (fill_ids, split_usage_into_hours)]
