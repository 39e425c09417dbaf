"""The audit log: a filtered list, a page for each call, and export."""

from datetime import UTC, date, datetime, time
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Aggregate, Max, Min, QuerySet
from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase
from django.urls import URLPattern, re_path
from django.utils.html import format_html

from routerapp.admin.display import badge, clipped, duration
from routerapp.admin.lists import menu
from routerapp.admin.logs.base import LogAdmin, LogFilterForm
from routerapp.control.records.audit import Format, export_response, filtered, steps_of
from routerapp.core.statuses import ANY_ERROR, CallStatus
from routerapp.core.wire import Json
from tenants.models import AuditRow
from tenants.models.base import choices

# Workers commit rows almost in order of time. A row may be this many places out of it.
_DISORDER = 5_000


class AuditFilterForm(LogFilterForm):
    key = forms.CharField(required=False, label="Key name or ID")
    person = forms.CharField(required=False, label="User")
    server = forms.CharField(required=False)
    tool = forms.CharField(required=False)
    status = menu([(ANY_ERROR, "any error"), *choices(CallStatus)])
    since = forms.DateField(required=False, label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, label="Through", widget=forms.DateInput({"type": "date"}))

    lookups = {"key": ["key", "key_id"], "person": ["user"], "tool": ["tool"]}
    indexed = {*LogFilterForm.indexed, "since", "until"}

    def clean_since(self) -> datetime | None:
        return _on(self.cleaned_data["since"], time.min)

    def clean_until(self) -> datetime | None:
        return _on(self.cleaned_data["until"], time.max)

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        given = self.cleaned_data
        status = [given["status"]] if given["status"] else []
        rows = filtered(rows, status=status, since=given["since"], until=given["until"], server=given["server"])
        return super().narrow(rows)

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
        by_status_alone = self.user.is_superuser and not {*self.changed_data} - {"status", "since", "until", "before"}
        # The index has each status in order, but not several together.
        return super().needs_search() and not (by_status_alone and self.cleaned_data["status"] != ANY_ERROR)


@admin.register(AuditRow)
class AuditAdmin(LogAdmin[AuditRow]):
    section = "Audit"
    lead = "Every call, refused ones included. A row is written before the server hears of the call."
    filter_form = AuditFilterForm
    list_display = ["when", "call", "outcome", "tenant_slug", "caller", "took"]

    def get_urls(self) -> list[URLPattern]:
        export = self.admin_site.admin_view(self._export)
        route = re_path(r"^export\.(?P<format>csv|jsonl)$", export, name="tenants_auditrow_export")
        return [route, *super().get_urls()]

    def panels(self, request: HttpRequest, row: AuditRow) -> Json:
        log = self.get_queryset(request).filter(tenant=row.tenant_id)
        script = log.filter(pk=row.parent).first() if row.parent else row if row.is_script else None
        return super().panels(request, row) | {"script": script, "steps": steps_of(script, log) if script else []}

    @admin.display(description="Tool")
    def call(self, row: AuditRow) -> str:
        if row.parent:
            return format_html('<span class="step" title="Called by a script">{}</span>', clipped(str(row)))
        return clipped(str(row))

    @admin.display(description="Status")
    def outcome(self, row: AuditRow) -> str:
        return badge(row.status)

    @admin.display(description="Caller")
    def caller(self, row: AuditRow) -> str:
        return clipped(row.caller)

    def took(self, row: AuditRow) -> str:
        return duration(row.duration_ms)

    def _export(self, request: HttpRequest, format: Format) -> HttpResponseBase:
        form = AuditFilterForm(request)
        if not form.is_valid():
            return HttpResponseBadRequest(form.errors.as_text(), content_type="text/plain")
        return export_response(request, form.narrow(self.get_queryset(request)), format)


def _on(day: date | None, moment: time) -> datetime | None:
    return datetime.combine(day, moment, UTC) if day else None


def _outermost(rows: QuerySet[AuditRow], extreme: type[Aggregate]) -> int | None:
    found: int | None = rows.values("id")[:_DISORDER].aggregate(found=extreme("id"))["found"]
    return found
