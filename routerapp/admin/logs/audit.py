"""The audit log: a filtered list, a page for each call, and export."""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, date, datetime, time
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import Aggregate, Max, Min, QuerySet
from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase
from django.urls import URLPattern, re_path
from django.utils.html import format_html

from routerapp.admin.base import page_url
from routerapp.admin.display import call_badges, clipped, duration
from routerapp.admin.lists import Menu
from routerapp.admin.logs.base import LogAdmin, LogFilterForm, LogPage
from routerapp.admin.requester import requester_of
from routerapp.control.records.audit import Format, export_response, filtered, steps_of
from routerapp.control.records.reading import Reader
from routerapp.core.statuses import ANY_ERROR, CallStatus
from routerapp.core.wire import Json
from tenants.models import AuditRow, Key, Server
from tenants.models.base import choices

# Workers commit rows almost in order of time. A row may be this many places out of it.
_DISORDER = 5_000


class AuditFilterForm(LogFilterForm):
    key = forms.CharField(required=False, label="Key name or ID")
    person = forms.CharField(required=False, label="User")
    server = forms.CharField(required=False)
    tool = forms.CharField(required=False)
    rule = forms.CharField(required=False)
    status = Menu([(ANY_ERROR, "any error"), *choices(CallStatus)])
    since = forms.DateField(required=False, label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, label="Through", widget=forms.DateInput({"type": "date"}))

    indexed = {*LogFilterForm.indexed, "since", "until"}

    def clean_since(self) -> datetime | None:
        return _on(self.cleaned_data["since"], time.min)

    def clean_until(self) -> datetime | None:
        return _on(self.cleaned_data["until"], time.max)

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        given = self.cleaned_data
        status = [given["status"]] if given["status"] else []
        same = {name: given[name] for name in ("since", "until", "key", "server", "tool", "rule")}
        if given["tool"]:
            rows = Reader(self.requester.actor).searchable(rows, given["tool"])
        return super().narrow(filtered(rows, status=status, user=given["person"], **same))

    def page(self, log: QuerySet[Any], size: int) -> LogPage:
        page = super().page(log, size)
        return replace(page, rows=_under_their_scripts(page.rows))

    def within_bounds(self, log: QuerySet[Any]) -> QuerySet[Any]:
        """Dates become ids, so that the tenant's index leads straight to an old day."""
        if since := self.cleaned_data["since"]:
            earliest = AuditRow.objects.filter(time__gte=since).order_by("time")
            log = log.filter(pk__gte=first) if (first := _outermost(earliest, Min)) else log.none()
        if until := self.cleaned_data["until"]:
            latest = AuditRow.objects.filter(time__lte=until).order_by("-time")
            last = _outermost(latest, Max) or 0
            return log.filter(pk__lt=min(last + 1, self.cleaned_data["before"] or last + 1))
        return super().within_bounds(log)

    def needs_search(self) -> bool:
        others = set(self.changed_data) - {"status", "since", "until", "before"}
        by_status_alone = self.requester.user.is_superuser and not others
        # The index has each status in order, but not several together.
        return super().needs_search() and not (by_status_alone and self.cleaned_data["status"] != ANY_ERROR)


@admin.register(AuditRow)
class AuditAdmin(LogAdmin[AuditRow]):
    section = "Audit"
    lead = "Every call, refused ones included. A row is written before the server hears of the call."
    filter_form = AuditFilterForm
    list_display = ["when", "call", "outcome", "its_rules", "tenant_slug", "caller", "took"]

    def get_urls(self) -> list[URLPattern]:
        export = self.admin_site.admin_view(self._export)
        route = re_path(r"^export\.(?P<format>csv|jsonl)$", export, name="tenants_auditrow_export")
        return [route, *super().get_urls()]

    def panels(self, request: HttpRequest, row: AuditRow) -> Json:
        log = self.get_queryset(request).filter(tenant=row.tenant_id)
        script = log.filter(pk=row.parent).first() if row.parent else row if row.is_script else None
        reader = Reader(requester_of(request).actor)
        return super().panels(request, row) | {
            "entry": reader.read(row),
            "sees_content": reader.sees_content(row),
            "script": script,
            "steps": steps_of(script, log) if script else [],
            "server_now": Server.objects.filter(pk=row.server_id or 0).values_list("name", flat=True).first(),
            "key_now": Key.objects.filter(pk=row.key_pk or 0).first(),
            "user_now": User.objects.filter(pk=row.user_id or 0).values_list("username", flat=True).first(),
        }

    @admin.display(description="Tool")
    def call(self, row: AuditRow) -> str:
        if not row.parent:
            return clipped(str(row))
        if vars(row).get("is_under_script"):
            return format_html('<span class="step" title="Called by the script above">{}</span>', clipped(str(row)))
        script = page_url(AuditRow(pk=row.parent))
        return format_html('{} <a class="quiet" href="{}">in script {}</a>', clipped(str(row)), script, row.parent)

    @admin.display(description="Status")
    def outcome(self, row: AuditRow) -> str:
        return call_badges(row)

    @admin.display(description="Rules")
    def its_rules(self, row: AuditRow) -> str:
        return clipped(", ".join([*(row.rules or ()), *(f"{name} (watching)" for name in row.watched or ())]))

    @admin.display(description="Caller")
    def caller(self, row: AuditRow) -> str:
        return clipped(row.caller)

    def took(self, row: AuditRow) -> str:
        return duration(row.duration_ms)

    def _export(self, request: HttpRequest, format: Format) -> HttpResponseBase:
        form = AuditFilterForm(request)
        if not form.is_valid():
            return HttpResponseBadRequest(form.errors.as_text(), content_type="text/plain")
        reader = Reader(requester_of(request).actor)
        return export_response(request, reader, form.narrow(self.get_queryset(request)), format)


def _under_their_scripts(newest_first: list[AuditRow]) -> list[AuditRow]:
    """A script's calls follow it, in the order that it made them, if it is among the rows."""
    listed = {row.pk for row in newest_first}
    steps: defaultdict[int, list[AuditRow]] = defaultdict(list)
    for row in reversed(newest_first):
        if row.parent and row.parent in listed:
            vars(row)["is_under_script"] = True
            steps[row.parent].append(row)
    return [each for row in newest_first if row.parent not in listed for each in (row, *steps[row.pk])]


def _on(day: date | None, moment: time) -> datetime | None:
    return datetime.combine(day, moment, UTC) if day else None


def _outermost(rows: QuerySet[AuditRow], extreme: type[Aggregate]) -> int | None:
    found: int | None = rows.values("id")[:_DISORDER].aggregate(found=extreme("id"))["found"]
    return found
