"""Who used what, in a period."""

from datetime import UTC, datetime, time, timedelta

from django import forms
from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils import timezone

from routerapp.admin.activity import DAY, HOUR, Activity, bars_of
from routerapp.admin.base import ControlAdmin
from routerapp.admin.lists import TenantFilterForm
from routerapp.admin.requester import requester_of
from routerapp.control.records.report import GROUPINGS, csv_response, report
from routerapp.core.wire import Json
from tenants.models import HourlyUsage, ToolUsage

_DAYS = 30
_MOST_BARS = 90
_PAGE_ROWS = 100


class UsageForm(TenantFilterForm):
    by = forms.ChoiceField(choices=[(name, name) for name in GROUPINGS], required=False)
    since = forms.DateField(required=False, label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, label="Through", widget=forms.DateInput({"type": "date"}))

    def clean(self) -> Json:
        given, today = self.cleaned_data, timezone.now().date()
        last = min(given.get("until") or today, today)
        first = given.get("since") or last - min(timedelta(days=_DAYS - 1), last - last.min)
        if first > last:
            self.add_error("since", "It is after the period's end.")
        start, end = (datetime.combine(day, time.min, UTC) for day in (first, last + DAY))
        return given | {"since": start, "until": end, "by": given.get("by") or "tenant"}


@admin.register(ToolUsage)
class UsageAdmin(ControlAdmin[ToolUsage]):
    section = "Usage"

    def get_urls(self) -> list[URLPattern]:
        return [path("", self.admin_site.admin_view(self._page), name="tenants_toolusage_changelist")]

    def _page(self, request: HttpRequest) -> HttpResponse:
        form, template = UsageForm(request), "admin/tenants/toolusage/report.html"
        if not form.is_valid():
            return self.render(request, template, title=self.section, form=form)
        slug, by, since, until = (form.cleaned_data[name] for name in ("tenant", "by", "since", "until"))
        tenants = form.tenants.filter(Q(slug=slug) if slug else Q())
        ids = list(tenants.values_list("pk", flat=True))
        scope = Q() if requester_of(request).is_operator and not slug else Q(tenant__in=ids)
        used = report(scope, by, since, until)
        # Each tenant's catalog is loaded for this.
        unused = used.unused(tenants) if len(ids) == 1 else []
        if request.GET.get("format") == "csv":
            return csv_response(used.csv(unused))
        page = Paginator(range(len(used.groups)), _PAGE_ROWS).get_page(request.GET.get("page"))
        step = HOUR if until - since <= 2 * DAY else DAY * -((since - until) // (DAY * _MOST_BARS))
        bars = bars_of(HourlyUsage.objects.filter(scope, hour__lt=until), since, step, -((since - until) // step))
        return self.render(
            request,
            template,
            title=self.section,
            form=form,
            totals=used.totals,
            activity=Activity(since, bars, durations=[]),
            end=f"{until - DAY:%b %d}",
            last_day=until - DAY,
            headings=GROUPINGS[by],
            rows=[
                row | {"names": [row[column] for column in GROUPINGS[by]]}
                for row in used.rows(max(0, page.start_index() - 1), page.end_index())
            ],
            page=page,
            unused=unused,
        )
