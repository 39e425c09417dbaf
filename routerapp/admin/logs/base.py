"""What the audit log and the history share: nobody edits them, and a page costs the same however long they are.

An index for every filter would slow every call. So a filter without one searches a batch of the log in each
request, and the browser asks for the next batch until its page is full.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from routerapp.admin.base import ControlAdmin
from routerapp.admin.display import moment
from routerapp.admin.lists import FilteredList, TenantFilterForm
from routerapp.admin.requester import requester_of
from routerapp.control.records.history import find_removed_tenants, removed_tenants
from routerapp.core.wire import Json
from tenants.models import Tenant
from tenants.models.logs import LogRow

# A batch is this many ids, or this many of a quiet tenant's rows if those go further back. Scattered rows cost more.
BATCH_IDS, BATCH_ROWS = 20_000, 2_000
MOST_COUNTED = 1_000

L = TypeVar("L", bound=LogRow)


@dataclass(frozen=True)
class LogPage:
    rows: list[Any]
    # The next page holds the rows below this id.
    next_before: int | None = None
    is_unfinished: bool = False
    # The matches on this page and after it, and whether there may be more than were counted.
    count: int = 0
    may_be_more: bool = False


class LogFilterForm(TenantFilterForm):
    before = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1, widget=forms.HiddenInput)

    indexed = {"tenant", "before"}

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        self._tenant_ids: list[int] = []

    def clean_tenant(self) -> str:
        slug: str = self.cleaned_data["tenant"]
        if slug:
            self._tenant_ids = list(self.tenants.filter(slug=slug).values_list("pk", flat=True))
            if not self._tenant_ids and self.requester.is_operator:
                self._tenant_ids = find_removed_tenants(slug)
        return slug

    def in_tenant(self, slug: str) -> Q:
        return Q(tenant__in=self._tenant_ids) if self._tenant_ids else Q(tenant_slug=slug)

    def page(self, log: QuerySet[Any], size: int) -> LogPage:
        log = self.within_bounds(log.order_by("-pk"))
        searched = log.filter(tenant__in=self._tenant_ids) if self._tenant_ids else log
        floor = end_of_batch(searched) if self.needs_search() else None
        matches = self.narrow(log.filter(pk__gte=floor) if floor else log)
        ids = list(matches.values_list("pk", flat=True)[: MOST_COUNTED + 1])
        is_last = len(ids) <= size
        return LogPage(
            rows=list(log.model.objects.filter(pk__in=ids[:size]).order_by("-pk")),
            next_before=floor if is_last else ids[size - 1],
            is_unfinished=is_last and floor is not None,
            count=min(len(ids), MOST_COUNTED),
            may_be_more=floor is not None or len(ids) > MOST_COUNTED,
        )

    def within_bounds(self, log: QuerySet[Any]) -> QuerySet[Any]:
        before = self.cleaned_data["before"]
        return log.filter(pk__lt=before) if before else log

    def needs_search(self) -> bool:
        """Whether no index leads straight to the rows."""
        searched = (value for name, value in self.cleaned_data.items() if name not in self.indexed)
        names_a_former_slug = bool(self.cleaned_data["tenant"]) and not self._tenant_ids
        return names_a_former_slug or any(searched)


class LogList(FilteredList):
    is_log = True

    def get_results(self, request: HttpRequest) -> None:
        form = self.filter_form
        self.page = form.page(self.root_queryset, self.list_per_page) if form.is_valid() else LogPage([])
        self.result_list = self.page.rows
        self.result_count = len(self.page.rows)
        self.show_admin_actions = False
        self.older_url = self.get_query_string({"before": self.page.next_before}) if self.page.next_before else ""
        self.newest_url = self.get_query_string(remove=["before"]) if "before" in self.params else ""


def end_of_batch(log: QuerySet[Any]) -> int | None:
    """The lowest id to search, or None if the batch reaches the start of the log."""
    ids = log.values_list("pk", flat=True)
    beyond: int | None = ids[BATCH_ROWS:].first()
    return min(beyond + 1, max(1, ids[0] - BATCH_IDS)) if beyond else None


class LogAdmin(ControlAdmin[L]):
    fields = ["time"]
    list_class = LogList
    list_per_page = 50
    sortable_by = ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[L]:
        return requester_of(request).readable(super().get_queryset(request))

    def panels(self, request: HttpRequest, row: L) -> Json:
        """The name that finds this row's tenant today."""
        tenant = Tenant.objects.filter(pk=row.tenant_id or 0).first()
        removed = (each.handle for each in removed_tenants() if each.id == row.tenant_id)
        return {"tenant_now": tenant.slug if tenant else next(removed, row.tenant_slug)}

    @admin.display(description="Time (UTC)")
    def when(self, row: L) -> str:
        return moment(row.time)
