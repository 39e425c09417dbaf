"""How much a tenant, or every tenant, has used."""

from typing import Literal

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from routerapp.api.access import ApiRequest, Slug, tenant_of
from routerapp.api.audit import Period
from routerapp.control.records.report import csv_response, report
from routerapp.control.records.usage import default_start, usage_of
from routerapp.core.wire import Json
from tenants.models import Tenant

router = Router(tags=["audit"])
all_tenants_router = Router(tags=["audit"])


class Pages(Period):
    limit: int = Field(1000, ge=1, le=1000)
    cursor: int = Field(0, ge=0, le=2**31, description="The previous page's `next_cursor`.")

    @property
    def next_cursor(self) -> str:
        return str(self.cursor + self.limit)


class ReportQuery(Pages):
    by: Literal["tenant", "user", "key", "server", "tool", "error"] = "tool"
    format: Literal["json", "csv"] = Field("json", description="CSV has every row.")


class Counted(BaseModel):
    calls: int
    errors: int
    refused: int
    duration_ms: float


class Totals(Counted):
    listings: int
    lookups: int
    lookup_characters: int


class Hour(Totals):
    hour: str


class ToolCalls(BaseModel):
    server: str
    tool: str
    key: str
    user: str | None
    calls: int
    errors: int
    refused: int
    last_called_at: str | None
    removed: bool = Field(description="Whether the server has been removed.")


class Usage(BaseModel):
    totals: Totals
    hours: list[Hour]
    tools: list[ToolCalls]
    next_cursor: str | None


class ReportTotals(Counted):
    result_bytes: int
    result_tokens: int = Field(description="An estimate: a token for every four bytes.")


class ReportRow(ReportTotals):
    """It has the names that its grouping needs."""

    tenant: str | None = None
    server: str | None = None
    tool: str | None = None
    key: str | None = None
    user: str | None = None
    error: str | None = None


class UnusedTool(BaseModel):
    tenant: str
    server: str
    tool: str


class UsageReport(BaseModel):
    totals: ReportTotals
    rows: list[ReportRow]
    unused: list[UnusedTool] = Field(description="On the first page by tool.")
    next_cursor: str | None


@router.get("/usage", response=Usage)
def get_usage(request: ApiRequest, slug: Slug, query: Query[Pages]) -> Json:
    """Of each hour that the period touches. Without `since`, for seven days."""
    page = slice(query.cursor, query.cursor + query.limit + 1)
    used = usage_of(tenant_of(request, slug), query.since or default_start(query.until), query.until, page)
    has_more = len(used["tools"]) > query.limit
    return used | {"tools": used["tools"][: query.limit], "next_cursor": query.next_cursor if has_more else None}


@router.get("/usage/report", response=UsageReport, exclude_unset=True)
def get_report(request: ApiRequest, slug: Slug, query: Query[ReportQuery]) -> Json | HttpResponse:
    """Of the exact period. Without `since`, for seven days."""
    tenant = tenant_of(request, slug)
    return _report(Q(tenant=tenant), Tenant.objects.filter(pk=tenant.pk), query)


@all_tenants_router.get("/report", response=UsageReport, exclude_unset=True)
def get_report_of_all_tenants(request: ApiRequest, query: Query[ReportQuery]) -> Json | HttpResponse:
    """For operators. It includes removed tenants."""
    request.auth.require_operator("read the usage of all tenants")
    return _report(Q(), Tenant.objects.all(), query)


def _report(scope: Q, tenants: QuerySet[Tenant], query: ReportQuery) -> Json | HttpResponse:
    used = report(scope, query.by, query.since or default_start(query.until), query.until)
    if query.format == "csv":
        return csv_response(used.csv(used.unused(tenants)))
    stop = query.cursor + query.limit
    return {
        "totals": used.totals,
        "rows": used.rows(query.cursor, stop),
        "unused": [] if query.cursor else used.unused(tenants),
        "next_cursor": query.next_cursor if stop < len(used.groups) else None,
    }
